"""Collects the answer on the side of a response. Nothing here can hurt what the client receives."""

import time
from dataclasses import dataclass, field

from middleware.cache import MIB
from middleware.wire import Wire
from middleware.wire.answer import Answer

_BATCH_BYTES = 128 * 1024
_MAX_EVENT_BYTES = 8 * MIB


@dataclass(slots=True)
class AnswerReader:
    """Chunks are only collected as they pass, and parsed in batches."""

    wire: Wire
    streamed: bool
    #: A reading of `time.perf_counter`.
    first_token_at: float | None = None
    _answer: Answer = field(default_factory=Answer)
    _pending: list[bytes] = field(default_factory=list)
    _size: int = 0
    _parse_at: int = _BATCH_BYTES

    def feed(self, chunk: bytes) -> None:
        self._pending.append(chunk)
        self._size += len(chunk)
        if self.first_token_at is None:
            if not self.streamed or self.wire.shows_output(b"".join(self._pending[-3:])):
                self.first_token_at = time.perf_counter()
        if self._size > self._parse_at:
            self._make_room()

    @property
    def size(self) -> int:
        return self._size + len(self._answer.text)

    def _make_room(self) -> None:
        if self.streamed:
            complete, _, rest = b"".join(self._pending).rpartition(b"\n")
            self._pending, self._size, self._parse_at = [rest], len(rest), max(2 * len(rest), _BATCH_BYTES)
            self.wire.read_into(self._answer, complete, streamed=True)
        if self._size > _MAX_EVENT_BYTES:
            self._pending, self._size, self._parse_at = [], 0, _BATCH_BYTES

    def finish(self) -> Answer:
        data, self._pending = b"".join(self._pending), []
        self.wire.read_into(self._answer, data, self.streamed)
        return self._answer
