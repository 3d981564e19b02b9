"""Work that must not run in, or hold up, a request's own task."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")

logger = logging.getLogger("context_gateway")
_heavy_work = ThreadPoolExecutor(2, "heavy")
# A database that is away fails every task alike, and once in a while is enough to say so.
_REPEAT_SECONDS = 10


async def compute(heavy: bool, work: Callable[..., T], *arguments: Any) -> T:
    """Small work stays on the loop, where it costs less than the trip to a thread."""
    if heavy:
        return await asyncio.get_running_loop().run_in_executor(_heavy_work, work, *arguments)
    return work(*arguments)


async def all_of(work: Iterable[Awaitable[T]]) -> list[T]:
    """The results in order. The first failure is raised only once all have ended, so nothing is left running."""
    results = []
    for outcome in await asyncio.gather(*work, return_exceptions=True):
        if isinstance(outcome, BaseException):
            raise outcome
        results.append(outcome)
    return results


class Tasks:
    """Keeps tasks alive when the request that began them is cancelled."""

    def __init__(self) -> None:
        self._running: set[asyncio.Task[Any]] = set()
        self._last_cause, self._repeat_after = "", 0.0

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._finished)
        return task

    async def within(self, seconds: float, work: Coroutine[Any, Any, T]) -> T:
        """Raises TimeoutError after `seconds`, but lets the work finish."""
        task = self.spawn(work)
        await asyncio.wait([task], timeout=seconds)
        if not task.done():
            raise TimeoutError(f"no answer in {seconds:g} s")
        return task.result()

    async def finish(self, grace: float) -> None:
        if self._running:
            await asyncio.wait(self._running, timeout=grace)
        for task in self._running:
            task.cancel()
        if self._running:
            await asyncio.wait(self._running, timeout=1)

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        if not task.cancelled() and (error := task.exception()):
            cause, now = describe(error), time.monotonic()
            if cause != self._last_cause or now > self._repeat_after:
                self._last_cause, self._repeat_after = cause, now + _REPEAT_SECONDS
                logger.warning("Background work failed: %s", cause)


def describe(error: BaseException) -> str:
    """One line. A database error's own text also holds the statement's parameters, so its cause is used."""
    cause = getattr(error, "orig", None) or error
    text = " ".join(str(cause).split())[:300]
    return text or type(cause).__name__


async def pause(stopping: asyncio.Event, seconds: float) -> None:
    """Sleep, but not past shutdown. Loops that touch the database end this way, never by cancellation."""
    waiter = asyncio.ensure_future(stopping.wait())
    await asyncio.wait([waiter], timeout=seconds)
    waiter.cancel()
