"""Holds what the gateway's own calls read, in each hour, to a share of what the tenant's clients send.

Each call adds to one counter in the database before it is sent, so jobs that run at once in many processes cannot pass
the ceiling together. The traffic is summed from the log, and only for a tenant that has used up its allowance.
"""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

from gateway.background import Tasks, compute, logger
from gateway.call import Call
from gateway.store.database import STORE_ERRORS, Database
from gateway.store.spending import add_tokens_read, tokens_read, tokens_sent
from gateway.upstream.catalog import Profile
from gateway.upstream.model_calls import Models, Question
from gateway.upstream.own_client import CallFailed
from middleware.cache import MIB, ByteCache

T = TypeVar("T")

PERIOD_SECONDS = 3600
# A short request counts as this long, since a task state's instruction may be many times its size.
_LEAST_A_REQUEST = 8000
_STORE_WAIT = 0.2
# Summing a busy hour is slow, so it may take only one part in this many of the time.
_SUMMING_PAUSE = 20
_HEAVY_CHARACTERS = 20_000


class PastTheCeiling(CallFailed):
    was_billed = False


@dataclass(slots=True)
class _Traffic:
    """One tenant's in one period. It only grows, so an old sum is good until the ceiling is reached."""

    tokens: int | None = None
    summing: asyncio.Task[None] | None = None
    stale_at: float = 0
    is_reported: bool = False


class Ceiling(Models):
    """Fails open: while the database is away, calls are made."""

    def __init__(self, models: Models, database: Database, tasks: Tasks) -> None:
        self._models = models
        self._database = database
        self._tasks = tasks
        self._traffic: ByteCache[tuple[str, int], _Traffic] = ByteCache(MIB)

    async def profile(self, call: Call, model: str | None) -> Profile:
        return await self._models.profile(call, model)

    def may_ask(self, call: Call, model: str | None) -> bool:
        return self._models.may_ask(call, model)

    async def is_reached(self, call: Call) -> bool:
        period = _period()
        with suppress(*STORE_ERRORS):
            return await self._is_past(call, period, await tokens_read(self._database, call.tenant, period))
        return False

    async def ask(self, call: Call, question: Question, parse: Callable[[str], T]) -> T:
        count, period = (await self.profile(call, question.model)).tokenizer.count, _period()
        tokens = await compute(len(question.material) > _HEAVY_CHARACTERS, question.tokens, count)
        total = await self._add(call, period, tokens)
        try:
            if total is not None and await self._is_past(call, period, total - tokens):
                raise PastTheCeiling("the gateway's own calls have reached their ceiling")
            return await self._models.ask(call, question, parse)
        except CallFailed as error:
            if total is not None and not error.was_billed:
                await self._add(call, period, -tokens)
            raise

    async def _add(self, call: Call, period: int, tokens: int) -> int | None:
        with suppress(*STORE_ERRORS):
            return await self._tasks.within(_STORE_WAIT, add_tokens_read(self._database, call.tenant, period, tokens))
        return None

    async def _is_past(self, call: Call, period: int, read: int) -> bool:
        settings = call.config.settings.own_calls
        if read < settings.allowance:
            return False
        if (traffic := self._traffic.get((call.tenant, period))) is None:
            self._traffic.put((call.tenant, period), traffic := _Traffic())

        def is_past() -> bool:
            sent = (traffic.tokens or 0) + _LEAST_A_REQUEST  # this request is not in the log yet
            return read >= settings.allowance + settings.share * sent

        if settings.share and is_past():
            if time.monotonic() >= traffic.stale_at:
                traffic.stale_at, traffic.summing = float("inf"), self._tasks.spawn(self._sum(call, period, traffic))
            if traffic.summing and not (await asyncio.wait([traffic.summing], timeout=_STORE_WAIT))[0]:
                return traffic.is_reported  # an old sum alone does not stop the calls
            if traffic.tokens is None:
                return False
        if is_past() and not traffic.is_reported:
            traffic.is_reported = True
            logger.warning("The gateway's own calls for tenant %s have reached the ceiling in `own_calls`", call.tenant)
        return is_past()

    async def _sum(self, call: Call, period: int, traffic: _Traffic) -> None:
        started = time.monotonic()
        try:
            sent = await tokens_sent(self._database, call.tenant, period, _LEAST_A_REQUEST)
            traffic.tokens = max(sent, traffic.tokens or 0)
        finally:
            traffic.stale_at = started + _SUMMING_PAUSE * (time.monotonic() - started)


def _period() -> int:
    return int(time.time()) // PERIOD_SECONDS * PERIOD_SECONDS
