"""What has failed lately, and when it may be tried again."""

import time
from collections.abc import Hashable
from typing import NamedTuple

from middleware.cache import MIB, ByteCache

_MOST_STEPS = 10


class _Failure(NamedTuple):
    times: int
    retry_at: float
    cause: str


class Backoff:
    def __init__(self, factor: float, longest: float, forgiven: int = 0) -> None:
        """After the `forgiven` ones, each failure in a row makes the pause `factor` times as many seconds."""
        self._factor, self._longest, self._forgiven = factor, longest, forgiven
        self._failures: ByteCache[Hashable, _Failure] = ByteCache(MIB)

    def failed(self, scope: Hashable, cause: str) -> None:
        earlier = self._failures.get(scope)
        times = earlier.times + 1 if earlier else 1
        steps = min(times - self._forgiven, _MOST_STEPS)
        pause = min(self._factor**steps, self._longest) if steps > 0 else 0
        self._failures.put(scope, _Failure(times, time.monotonic() + pause, cause), 500)

    def succeeded(self, scope: Hashable) -> None:
        self._failures.discard(scope)

    def is_pausing(self, scope: Hashable) -> bool:
        failure = self._failures.get(scope)
        return failure is not None and time.monotonic() < failure.retry_at

    def cause(self, scope: Hashable) -> str | None:
        failure = self._failures.get(scope)
        return failure.cause if failure else None

    def clear(self) -> None:
        self._failures.clear()
