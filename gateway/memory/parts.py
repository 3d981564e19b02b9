"""Keeps the replies that a job of several calls has paid for, so that a retry in any process goes on from there.

A reading that is paid for in vain comes up again in the next turn's job, so such calls have a back-off of their own.
"""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import TypeVar

from gateway.background import describe
from gateway.call import Call
from gateway.memory.jobs import Jobs
from gateway.store.memos import Address
from gateway.upstream.catalog import Profile
from gateway.upstream.model_calls import Models, Question
from gateway.upstream.own_client import CallFailed
from middleware.codec import fingerprint

T = TypeVar("T")
PART = "part"
#: In characters. A reading grows at its end, so it is known by this much of its start.
_OPENING = 2000


@asynccontextmanager
async def resuming(jobs: Jobs, models: Models, call: Call) -> AsyncIterator[Models]:
    """The parts go once the whole is made."""
    parts = _Parts(jobs, models)
    try:
        yield parts
    except CallFailed:
        await parts.save(call)
        raise
    await jobs.discard(PART, parts.saved)


@dataclass
class _Parts(Models):
    jobs: Jobs
    models: Models
    saved: list[bytes] = field(default_factory=list)
    #: A reply is saved only when another call follows it, so a job of one call writes nothing.
    unsaved: dict[bytes, str] = field(default_factory=dict)

    async def profile(self, call: Call, model: str | None) -> Profile:
        return await self.models.profile(call, model)

    async def ask(self, call: Call, question: Question, parse: Callable[[str], T]) -> T:
        asked = (question.model or call.model, question.instruction, question.material, repr(question.repeats))
        key = fingerprint(*(text.encode("utf-8", "replace") for text in (call.tenant, *asked)))
        await self.save(call)
        if found := await self.jobs.find(call, PART, [key]):
            self.saved.append(key)
            return parse(found[1])
        text, result = await self._paying(call, question, lambda text: (text, parse(text)))
        self.unsaved[key] = text
        return result

    async def _paying(self, call: Call, question: Question, parse: Callable[[str], T]) -> T:
        if len(question.material) < _OPENING:
            return await self.models.ask(call, question, parse)
        opening = (call.tenant, question.model or call.model, question.instruction, question.material[:_OPENING])
        wasted, reading = self.jobs.wasted, hash(opening)
        if wasted.is_pausing(reading):
            raise CallFailed(wasted.cause(reading) or "")
        try:
            result = await self.models.ask(call, question, parse)
        except CallFailed as error:
            if error.was_billed:
                wasted.failed(reading, call.redact(describe(error)))
            raise
        wasted.succeeded(reading)
        return result

    async def save(self, call: Call) -> None:
        unsaved, self.unsaved = self.unsaved, {}
        self.saved += unsaved
        for key, text in unsaved.items():
            await self.jobs.put(call, Address(PART, PART, key), text)
