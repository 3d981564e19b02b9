"""Finds the summary for a cut, and has the next one written before it is needed."""

from bisect import bisect_left
from functools import lru_cache

import msgspec

from gateway.background import compute
from gateway.call import Call
from gateway.memory.jobs import Jobs
from gateway.memory.model_calls import Models
from gateway.memory.summariser import Summariser
from gateway.store.memos import Address
from middleware.codec import fingerprint
from middleware.conversation import Conversation
from middleware.layers.facts import stated_facts, strongest
from middleware.scene import Summary
from middleware.window import Window

KIND = "summary"
_FRAME_TOKENS = 40
_CHECKPOINTS_SEARCHED = 400


class StoredSummary(msgspec.Struct, frozen=True):
    text: str
    #: The messages that this step added to the previous summary, as positions in the request that caused it.
    start: int
    end: int
    #: How many exact facts those messages hold, and how many of them the model's text kept by itself.
    facts: int
    facts_kept: int
    skipped_chunks: int = 0


decode_summary = msgspec.json.Decoder(StoredSummary).decode


class Summaries:
    def __init__(self, jobs: Jobs, models: Models) -> None:
        self._jobs = jobs
        self._models = models

    async def gather(
        self, call: Call, conversation: Conversation, window: Window, room: int, may_write: bool
    ) -> tuple[Summary | None, dict[str, object]]:
        """The best summary there is for `window`, and what the log should say about it."""
        # In steps of 100, so that a slightly different budget finds the same summaries.
        limit = max((room - _FRAME_TOKENS) // 100 * 100, 100)
        settings, jobs, start = call.config.settings.summary, self._jobs, window.start
        variant = _variant(settings.model or call.model, settings.prompt, limit)
        may_write = may_write and room >= 100
        found = None
        notes: dict[str, object] = {}
        if start > conversation.lead:
            address = Address(KIND, variant, conversation.chain[start])
            if (found := await self._latest(call, conversation, variant, [start])) is None:
                if may_write:
                    jobs.start(call, address, lambda: self._write(call, conversation, variant, start, limit))
                    await jobs.wait(call, address, settings.wait)
                found = await self._latest(call, conversation, variant, [start, *_before(conversation, start)])
            if found is None or found[0] < start:
                failure = jobs.last_failure(call, variant)
                notes["state"] = f"failed ({failure})" if failure else "not ready"
                if may_write and not call.calls_nothing:
                    call.warn(f"the summary {'has' if failure else 'is'} {notes['state']}; excerpts stand in")
            elif found[1].facts:
                notes["facts_kept"] = round(found[1].facts_kept / found[1].facts, 2)
        upcoming = window.upcoming
        if upcoming and may_write and not await self._latest(call, conversation, variant, [upcoming]):
            address = Address(KIND, variant, conversation.chain[upcoming])
            jobs.start(call, address, lambda: self._write(call, conversation, variant, upcoming, limit))
        return (Summary(found[1].text, found[0]) if found else None), notes

    async def _latest(
        self, call: Call, conversation: Conversation, variant: str, positions: list[int]
    ) -> tuple[int, StoredSummary] | None:
        found = await self._jobs.find(call, variant, [conversation.chain[position] for position in positions])
        return (positions[found[0]], decode_summary(found[1])) if found else None

    async def _write(self, call: Call, conversation: Conversation, variant: str, end: int, limit: int) -> str:
        earlier = _before(conversation, end)
        await self._jobs.after_others(KIND, variant, [conversation.chain[position] for position in earlier])
        base = await self._latest(call, conversation, variant, earlier)
        start, previous = (base[0], base[1].text) if base else (conversation.lead, "")
        summariser = Summariser(self._models, call, conversation, limit, conversation.language(end))
        text, skipped = await summariser.write(previous, start, end)
        facts = await compute(call.heavy, lambda: strongest(stated_facts(conversation, start, end)))
        values = [stated.fact.value for stated in facts if stated.fact.kind not in ("rule", "identity")]
        kept = sum(value in text for value in values)
        return msgspec.json.encode(StoredSummary(text, start, end, len(values), kept, skipped)).decode()


def _before(conversation: Conversation, position: int) -> list[int]:
    """Where an earlier summary of this branch could end, latest first."""
    found = bisect_left(conversation.cuts, position)
    return conversation.cuts[max(found - _CHECKPOINTS_SEARCHED, 0) : found][::-1]


@lru_cache(maxsize=128)
def _variant(model: str, prompt: str | None, limit: int) -> str:
    return fingerprint(repr((KIND, model, prompt, limit)).encode())[:8].hex()
