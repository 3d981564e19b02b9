"""Makes each memo once, in the background: one job per prefix, across requests and across processes."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar

from gateway.background import Tasks, describe, logger
from gateway.call import Call
from gateway.memory.backoff import Backoff
from gateway.store.database import STORE_ERRORS, StoreUnavailable
from gateway.store.erasures import Erased
from gateway.store.memos import EDITION_SECONDS, Address, MemoStore
from gateway.upstream.own_client import CallFailed, UpstreamDown
from middleware.cache import DEFAULT_SIZES, MIB, ByteCache
from middleware.history.conversation import Conversation

T = TypeVar("T")

_MAX_JOBS = 500
_STORE_WAIT = 0.3
# Renewed while the job runs, so that a process that died holds up the others only this long.
_LEASE_SECONDS = 20
_CACHED_SECONDS = 60
_CACHED_SECONDS_WHILE_BUSY = 1
_UNSTORED_SECONDS = 3600
_BACKOFF, _BACKOFF_WHEN_BILLED = (2, 300), (4, 3600)
_PUBLISH_PAUSES = (1, 2, 4, 8, 16, 32, 64)
#: How many times `forget` had been called when the running job began.
_forgotten_at_start: ContextVar[int] = ContextVar("forgotten_at_start")


@dataclass(slots=True)
class _Job:
    task: asyncio.Task[None]
    started: float


class Jobs:
    def __init__(self, store: MemoStore, tasks: Tasks, cache_bytes: int = DEFAULT_SIZES.summaries) -> None:
        self._store = store
        self._tasks = tasks
        self._running: dict[tuple[str, str, bytes], _Job] = {}
        self._values: ByteCache[tuple[str, bytes], tuple[float, str]] = ByteCache(cache_bytes // 2)
        self._searches: ByteCache[Address, tuple[float, Any]] = ByteCache(cache_bytes // 2)
        self._failures = Backoff(*_BACKOFF)
        #: Of single calls that were billed and gave nothing usable.
        self.wasted = Backoff(*_BACKOFF_WHEN_BILLED, forgiven=1)
        self._slow: ByteCache[tuple[str, str], bool] = ByteCache(MIB)
        self._times_forgotten = 0
        self._edition, self._edition_read_at = "", 0.0

    async def find(self, call: Call, variant: str, keys: Sequence[bytes]) -> tuple[int, str] | None:
        """The first of `keys` that has a value: its place among them, and the value."""
        if not keys:
            return None
        await self._notice_edits()
        if (held := self._values.get((variant, keys[0]))) and time.monotonic() < held[0]:
            return 0, held[1]
        times_forgotten = self._times_forgotten
        try:
            stored = await self._store.find(variant, keys)
            usable_after = time.monotonic()
        except StoreUnavailable as error:
            call.warn(f"stored memory could not be read: {error}")
            stored, usable_after = {}, 0
        for place, key in enumerate(keys):
            if key in stored:
                if times_forgotten == self._times_forgotten:  # or it may be the very text that was deleted
                    self._keep(variant, key, stored[key])
                return place, stored[key]
            if (held := self._values.get((variant, key))) and held[0] > usable_after:
                return place, held[1]
        return None

    async def find_at(
        self, call: Call, variant: str, conversation: Conversation, positions: Sequence[int]
    ) -> tuple[int, str] | None:
        """The first of `positions` whose history has a value: the position, and the value."""
        chains = conversation.chains()
        found = await self.find(call, variant, [chain[position] for position in positions for chain in chains])
        return found and (positions[found[0] // len(chains)], found[1])

    async def settled(self, call: Call, address: Address, search: Callable[[], Awaitable[T]]) -> T:
        """The result of a wide `search`, kept for a while even if it is nothing, so that turns do not repeat it."""
        await self._notice_edits()
        if (held := self._searches.get(address)) and time.monotonic() < held[0]:
            kept: T = held[1]
            return kept
        warnings, busy = len(call.warnings), any(running[:2] == address[:2] for running in self._running)
        times_forgotten, found = self._times_forgotten, await search()
        if len(call.warnings) == warnings and times_forgotten == self._times_forgotten:
            seconds = _CACHED_SECONDS_WHILE_BUSY if busy else _CACHED_SECONDS
            self._searches.put(address, (time.monotonic() + seconds, found), 4000 if found else 0)
        return found

    def is_due(self, call: Call, address: Address) -> bool:
        """Whether `start` would start a job."""
        backing_off = any(map(self._failures.is_pausing, (address, (call.tenant, address.variant))))
        return not (call.calls_nothing or backing_off or address in self._running or len(self._running) >= _MAX_JOBS)

    def start(self, call: Call, address: Address, make: Callable[[], Awaitable[str]]) -> None:
        if self.is_due(call, address):
            task = self._tasks.spawn(self._run(call, address, make))
            self._running[address] = _Job(task, time.perf_counter())

    async def wait(self, call: Call, address: Address, seconds: float) -> None:
        """A job gets `seconds` from its own start, so a hanging model delays one turn and not every turn."""
        job = self._running.get(address)
        if job and self.last_failure(call, address) is None:
            left = min(call.seconds_left(seconds), job.started + seconds - time.perf_counter())
            if left > 0:
                await asyncio.wait([job.task], timeout=left)

    async def put(self, call: Call, address: Address, value: str) -> None:
        """Keeps what a job has made, unless its request has been deleted meanwhile."""
        if call.config.settings.log.derived:
            await self._publish(call, address, call.redact(value))
        elif self._times_forgotten == _forgotten_at_start.get():
            self._keep(address.variant, address.key, call.redact(value), _UNSTORED_SECONDS)

    async def discard(self, variant: str, keys: Sequence[bytes]) -> None:
        if keys:
            for key in keys:
                self._values.discard((variant, key))
            with suppress(*STORE_ERRORS):
                await self._tasks.within(_STORE_WAIT, self._store.discard(variant, keys))

    def is_running(self, address: Address) -> bool:
        return address in self._running

    def is_slow(self, call: Call, variant: str) -> bool:
        return bool(self._slow.get((call.tenant, variant)))

    def note_pace(self, call: Call, variant: str, slow: bool) -> None:
        self._slow.put((call.tenant, variant), slow)

    async def withdraw(self, address: Address, value: str) -> None:
        """Makes way for the value to be made again."""
        await self._tasks.within(_STORE_WAIT, self._store.withdraw(address, value))
        self.forget()

    async def after_others(self, kind: str, variant: str, keys: Sequence[bytes]) -> None:
        """Lets a job build on one that is still running for an earlier part of the same history."""
        for key in keys:
            if job := self._running.get((kind, variant, key)):
                await asyncio.wait([job.task])
                return

    def last_failure(self, call: Call, address: Address) -> str | None:
        return self._failures.cause(address) or self._failures.cause((call.tenant, address.variant))

    def retry_now(self) -> None:
        """Ends every back-off."""
        self._failures.clear()
        self.wasted.clear()

    def forget(self) -> None:
        self._times_forgotten += 1
        self._values.clear()
        self._searches.clear()

    async def idle(self) -> None:
        while self._running:
            await asyncio.wait([job.task for job in self._running.values()])

    async def _notice_edits(self) -> None:
        """Another process may have corrected or deleted what this one holds."""
        if (now := time.monotonic()) > self._edition_read_at + EDITION_SECONDS:
            with suppress(StoreUnavailable):
                if (edition := await self._store.edition()) != self._edition:
                    self._edition = edition
                    self.forget()
            self._edition_read_at = now

    async def _run(self, call: Call, address: Address, make: Callable[[], Awaitable[str]]) -> None:
        _forgotten_at_start.set(self._times_forgotten)
        try:
            if not call.config.settings.log.derived or await self._claim_or_receive(call, address):
                value = await self._holding_lease(address, make)
                self._failures.succeeded(address)
                self._failures.succeeded((call.tenant, address.variant))
                await self.put(call, address, value)
        except Erased:
            await self._release(address)
        except (Exception, asyncio.CancelledError) as error:
            if not isinstance(error, CallFailed | asyncio.CancelledError):
                logger.exception("Making a %s failed", address.kind)
            scope = (call.tenant, address.variant) if isinstance(error, UpstreamDown) else address
            self._failures.failed(scope, call.redact(describe(error)))
            await self._release(address)
        finally:
            del self._running[address]

    async def _release(self, address: Address) -> None:
        with suppress(*STORE_ERRORS):
            await self._tasks.within(_STORE_WAIT, self._store.release(address))

    async def _claim_or_receive(self, call: Call, address: Address) -> bool:
        """True if this process is to make the value; otherwise returns once another has."""
        delay = 0.02
        while True:
            try:
                if await self._tasks.within(_STORE_WAIT, self._store.claim(call, address, _LEASE_SECONDS)):
                    return True
            except STORE_ERRORS:
                return True  # paying twice is better than going without
            if await self.find(call, address.variant, [address.key]):
                return False
            await asyncio.sleep(delay := min(delay * 1.3, 1))

    async def _holding_lease(self, address: Address, make: Callable[[], Awaitable[str]]) -> str:
        work = asyncio.ensure_future(make())
        try:
            while not (await asyncio.wait([work], timeout=_LEASE_SECONDS / 2))[0]:
                self._tasks.spawn(self._store.renew(address, _LEASE_SECONDS))
            return work.result()
        finally:
            work.cancel()

    async def _publish(self, call: Call, address: Address, value: str) -> None:
        async def attempt() -> None:
            try:
                self._keep(address.variant, address.key, await self._store.publish(call, address, value))
            except Erased:
                self._values.discard((address.variant, address.key))

        async def store() -> None:
            for seconds in _PUBLISH_PAUSES:
                with suppress(*STORE_ERRORS):
                    return await attempt()
                await asyncio.sleep(seconds)
            return await attempt()  # `Tasks` logs its failure

        try:
            await self._tasks.within(_STORE_WAIT, store())
        except TimeoutError:
            self._keep(address.variant, address.key, value, seconds=600)

    def _keep(self, variant: str, key: bytes, value: str, seconds: float = _CACHED_SECONDS) -> None:
        self._values.put((variant, key), (time.monotonic() + seconds, value), 2 * len(value))
