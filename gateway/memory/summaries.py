"""Finds the summary for a cut, and has the next one written before it is needed."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from functools import lru_cache

import msgspec

from gateway.background import compute
from gateway.call import Call
from gateway.memory.jobs import Jobs
from gateway.memory.summariser import Summariser
from gateway.store.memos import SUMMARY, Address
from gateway.upstream.model_calls import Models
from middleware.codec import fingerprint
from middleware.history.conversation import Conversation
from middleware.layers.decisions import SummaryLookup
from middleware.layers.needs import Summary, SummaryNeed
from middleware.memory.stated_facts import stated_facts, strongest

_FRAME_TOKENS = 40
# Lengths go in steps, so that a slightly different budget finds the same summaries.
_LENGTH_STEP = 100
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


async def find_summary(
    jobs: Jobs, models: Models, call: Call, conversation: Conversation, need: SummaryNeed
) -> tuple[Summary | None, SummaryLookup]:
    """The best summary there is, and what the log should say about it."""
    settings = call.config.settings.summary
    limit = max((need.tokens - _FRAME_TOKENS) // _LENGTH_STEP, 1) * _LENGTH_STEP
    variant = _variant(settings.model or call.model, settings.prompt, limit, conversation.chain[need.origin])
    series = _Series(jobs, models, call, conversation, need.origin, limit, variant)
    may_write = need.may_write and need.tokens >= _LENGTH_STEP and not call.calls_nothing
    may_write = may_write and models.may_ask(call, settings.model)
    found, lookup = None, SummaryLookup()
    if need.end > need.origin:
        found = await series.latest([need.end])
        if found is None:
            if may_write:
                await jobs.wait(call, series.start(need.end), settings.wait)
            found = await series.latest([need.end, *series.before(need.end)])
        if found is None or found[0] < need.end:
            failure = jobs.last_failure(call, Address(SUMMARY, variant, conversation.chain[need.end]))
            lookup = SummaryLookup(state=f"failed ({failure})" if failure else "not ready")
            if may_write:
                call.warn(f"the summary {'has' if failure else 'is'} {lookup.state}; excerpts stand in")
        elif found[1].facts:
            lookup = SummaryLookup(facts_kept=round(found[1].facts_kept / found[1].facts, 2))
    if may_write and need.upcoming and not await series.latest([need.upcoming]):
        series.start(need.upcoming)
    return found and Summary(found[1].text, found[0]), lookup


@dataclass(slots=True)
class _Series:
    """The summaries of one branch, each of which builds on the one before."""

    jobs: Jobs
    models: Models
    call: Call
    conversation: Conversation
    origin: int
    limit: int
    variant: str

    def before(self, position: int) -> list[int]:
        """Where an earlier summary could end, latest first."""
        cuts = self.conversation.cuts
        found = bisect_left(cuts, position)
        return cuts[max(found - _CHECKPOINTS_SEARCHED, bisect_right(cuts, self.origin)) : found][::-1]

    async def latest(self, positions: list[int]) -> tuple[int, StoredSummary] | None:
        found = await self.jobs.find(self.call, self.variant, self._keys(positions))
        return (positions[found[0]], decode_summary(found[1])) if found else None

    def start(self, end: int) -> Address:
        address = Address(SUMMARY, self.variant, self.conversation.chain[end])
        self.jobs.start(self.call, address, lambda: self._write(end))
        return address

    def _keys(self, positions: list[int]) -> list[bytes]:
        return [self.conversation.chain[position] for position in positions]

    async def _write(self, end: int) -> str:
        conversation, earlier = self.conversation, self.before(end)
        await self.jobs.after_others(SUMMARY, self.variant, self._keys(earlier))
        base = await self.latest(earlier)
        start, previous = (base[0], base[1].text) if base else (self.origin, "")
        summariser = Summariser(self.models, self.call, conversation, self.limit, conversation.language(end))
        text, skipped = await summariser.write(previous, start, end)
        facts = await compute(self.call.heavy, lambda: strongest(stated_facts(conversation, start, end)))
        values = [stated.fact.value for stated in facts if stated.fact.is_literal]
        kept = sum(value in text for value in values)
        return msgspec.json.encode(StoredSummary(text, start, end, len(values), kept, skipped)).decode()


@lru_cache(maxsize=1024)
def _variant(model: str, prompt: str | None, limit: int, origin: bytes) -> str:
    return fingerprint(repr((SUMMARY, model, prompt, limit)).encode(), origin)[:8].hex()
