"""Finds the summary for a cut, and has the next one written before it is needed."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, NamedTuple

import msgspec

from gateway.background import compute
from gateway.call import Call
from gateway.memory.jobs import Jobs
from gateway.memory.parts import resuming
from gateway.memory.permit import Permit
from gateway.memory.riding import can_ride, repeated
from gateway.memory.summariser import Summariser
from gateway.store.memos import SUMMARY, Address
from gateway.upstream.model_calls import Models
from gateway.upstream.own_client import CallFailed, TooSlow, UpstreamDown
from middleware.codec import fingerprint
from middleware.history.request import Request
from middleware.layers.decisions import SummaryLookup
from middleware.layers.needs import Stretch, Summary, SummaryNeed
from middleware.memory.stated_facts import stated_facts, strongest
from middleware.rewrite.prompt import Prompt

_FRAME_TOKENS = 40
# Lengths go in steps, so that a slightly different budget finds the same summaries.
_LENGTH_STEP = 100
_CHECKPOINTS_SEARCHED = 400
_USUAL_LENGTH = 0.8
NOT_WORTH_IT = "not worth its price"

#: The prompt that was forwarded before the cut at some position, given the summary that it held.
Opening = Callable[[int, Summary | None], Prompt | None]


class StoredSummary(msgspec.Struct, frozen=True):
    text: str
    #: The messages that this step added to the previous summary, as positions in the request that caused it.
    start: int
    end: int
    #: How many exact facts those messages hold, and how many of them the model's text kept by itself.
    facts: int
    facts_kept: int
    skipped_chunks: int = 0
    #: Of the turns before this position the model saw only the record, or an older summary.
    since: int = 0
    #: What the app or the operator did to it. A discarded one has no text, and `again` awaits its rewriting.
    edit: Literal["", "corrected", "discarded", "again"] = ""


decode_summary = msgspec.json.Decoder(StoredSummary).decode


class _Found(NamedTuple):
    end: int
    stored: StoredSummary
    address: Address
    value: str

    @property
    def summary(self) -> Summary:
        return Summary(self.stored.text, self.end, self.stored.since)


async def find_summary(
    jobs: Jobs, models: Models, permit: Permit, need: SummaryNeed, opening: Opening
) -> tuple[Summary | None, SummaryLookup]:
    """The best summary there is, and what the log should say about it."""
    call = permit.call
    series = _Series(jobs, models, permit, call, permit.request, opening, need.origin, _length(need.tokens))
    may_write = need.tokens >= _LENGTH_STEP and not call.calls_nothing
    may_write = may_write and models.may_ask(call, call.config.settings.summary.model)
    found, lookup, end = None, SummaryLookup(), need.cut.end
    if end > need.origin and need.cut.funds is not None:
        found = await series.standing_in(need)
    if end > need.origin and not (found and found.end >= end):
        if await series.affords(need.cut, found):
            found, lookup = await _for_the_cut(series, need.cut, found, may_write)
        else:
            lookup = SummaryLookup(state=NOT_WORTH_IT)
    if found and found.stored.edit == "again" and may_write and await permit.to_call():
        found = await series.written_again(found)
    if found and found.end == end and found.stored.facts:
        lookup = SummaryLookup(facts_kept=round(found.stored.facts_kept / found.stored.facts, 2))
    if may_write and (upcoming := need.upcoming) and await series.affords(upcoming, found):
        if not await series.latest([upcoming.end]):
            await series.start(upcoming)
    return found and found.summary, lookup


async def _for_the_cut(
    series: "_Series", cut: Stretch, standing_in: _Found | None, may_write: bool
) -> tuple[_Found | None, SummaryLookup]:
    call, jobs = series.call, series.jobs
    if found := await series.latest([cut.end]):
        return found, SummaryLookup()
    if may_write := may_write and await series.start(cut):
        await jobs.wait(call, series.address(cut.end), call.config.settings.summary.wait)
    found = await series.latest([cut.end, *series.before(cut.end)]) or standing_in
    if found and found.end == cut.end:
        return found, SummaryLookup()
    failure = jobs.last_failure(call, series.address(cut.end))
    state = f"failed ({failure})" if failure else "not ready"
    if may_write:
        instead = "excerpts stand in" if cut.funds is None else "the record stands in"
        call.warn(f"the summary {'has' if failure else 'is'} {state}; {instead}")
    return found, SummaryLookup(state=state)


@dataclass(slots=True)
class _Series:
    """The summaries of one branch, each of which builds on the one before."""

    jobs: Jobs
    models: Models
    permit: Permit
    call: Call
    request: Request
    opening: Opening
    origin: int
    limit: int

    def variant(self, limit: int) -> str:
        settings, chain = self.call.config.settings.summary, self.request.conversation.chain
        return _variant(settings.model or self.call.model, settings.prompt, limit, chain[self.origin])

    def address(self, end: int) -> Address:
        return Address(SUMMARY, self.variant(self.limit), self.request.conversation.chain[end])

    def before(self, position: int) -> list[int]:
        """Where an earlier summary could end, latest first."""
        cuts = self.request.conversation.cuts
        found = bisect_left(cuts, position)
        return cuts[max(found - _CHECKPOINTS_SEARCHED, bisect_right(cuts, self.origin)) : found][::-1]

    async def latest(self, positions: list[int], limit: int | None = None) -> _Found | None:
        variant = self.variant(limit or self.limit)
        found = await self.jobs.find_at(self.call, variant, self.request.conversation, positions)
        if found is None:
            return None
        address = Address(SUMMARY, variant, self.request.conversation.chain[found[0]])
        return _Found(found[0], decode_summary(found[1]), address, found[1])

    async def written_again(self, asked: _Found) -> _Found | None:
        """Whatever it costs, and from the turns themselves: the mistake may have come down from an earlier summary."""
        call, stretch = self.call, Stretch(self.origin, asked.end, float("inf"))
        address = self.address(asked.end)

        async def write() -> str:
            try:
                return await self._write(stretch, afresh=True)
            except Exception:
                await self.jobs.put(call, asked.address, asked.value)
                raise

        # The stored edit is the only trace of the request: it stays while no job can start, and returns if one fails.
        if self.jobs.is_due(call, address) or self.jobs.is_running(address):
            await self.jobs.withdraw(asked.address, asked.value)
        self.jobs.start(call, address, write)
        await self.jobs.wait(call, address, call.config.settings.summary.wait)
        if (found := await self.latest([asked.end])) is None or found.stored.edit == "again":
            call.warn(f"the summary is not written again yet ({self.jobs.last_failure(call, address) or 'not ready'})")
        return found

    async def standing_in(self, need: SummaryNeed) -> _Found | None:
        """Any summary of this branch: one made for other cuts or another budget is already paid for."""
        end, cuts = need.cut.end, self.request.conversation.cuts

        async def search() -> _Found | None:
            beyond = bisect_right(cuts, end)
            later = cuts[beyond : beyond + _CHECKPOINTS_SEARCHED // 4]
            # The one that is written for the next cut must wait for it, or it would move the prefix.
            if need.upcoming and need.upcoming.end in later and await self.affords(need.upcoming, None):
                later.remove(need.upcoming.end)
            positions = [end, *self.before(end), *later]
            for limit in range(self.limit, max(_length(need.longest), self.limit) + 1, _LENGTH_STEP):
                if found := await self.latest(positions, limit):
                    return found
            return None

        return await self.jobs.settled(self.call, self.address(end), search)

    async def affords(self, stretch: Stretch, base: _Found | None) -> bool:
        if stretch.funds is None:
            return True
        return stretch.funds > self.limit and min(await self._prices(stretch, base)) <= stretch.funds

    async def _prices(self, stretch: Stretch, base: _Found | None) -> tuple[float, float]:
        """Of a call that repeats the cached prompt, and of one that reads the dropped turns afresh."""
        own = (await self.models.profile(self.call, None)).prices
        other = (await self.models.profile(self.call, self.call.config.settings.summary.model)).prices
        rate = other.dollars / own.dollars if own.dollars and other.dollars is not None else 1
        length, start = self.limit * _USUAL_LENGTH, min(base.end, stretch.end) if base else self.origin
        fresh = rate * (self.request.conversation.tokens(start, stretch.end) + length * (other.output + bool(base)))
        # A summary that is written whatever it costs has to cover every turn, which the cached prompt may not.
        rides = (stretch.funds is not None or start >= stretch.start) and can_ride(self.call, self.request)
        riding = stretch.repeating + length * own.output if rides else float("inf")
        return riding + length * own.write, fresh + length * own.write

    async def start(self, stretch: Stretch) -> bool:
        """False if it is not permitted."""
        address = self.address(stretch.end)
        if self.jobs.is_due(self.call, address):
            if not await self.permit.to_read_history():
                return False
            self.jobs.start(self.call, address, lambda: self._write(stretch))
        return True

    async def _write(self, stretch: Stretch, afresh: bool = False) -> str:
        earlier, chain = self.before(stretch.end), self.request.conversation.chain
        await self.jobs.after_others(SUMMARY, self.variant(self.limit), [chain[at] for at in earlier])
        base = await self._base(earlier, afresh)
        while True:
            written = await self._built_on(base, stretch)
            latest = await self._base(earlier, afresh)
            if latest == base or not any(found and found.stored.edit for found in (base, latest)):
                return written
            base = latest  # it was corrected meanwhile

    async def _base(self, earlier: list[int], afresh: bool) -> _Found | None:
        base = await self.latest(earlier)
        return None if base and (base.stored.edit == "again" or (afresh and not base.stored.edit)) else base

    async def _built_on(self, base: _Found | None, stretch: Stretch) -> str:
        conversation, end = self.request.conversation, stretch.end
        start, since = (base.end, base.stored.since) if base else (self.origin, 0)
        skipped = 0
        async with resuming(self.jobs, self.models, self.call) as models:
            summariser = Summariser(models, self.call, conversation, self.limit, conversation.language(end))
            if (text := await self._riding(summariser, stretch, base)) is None:
                text, skipped = await summariser.write(base.stored.text if base else "", start, end)
            elif start < stretch.start:
                start = since = stretch.start
        facts = await compute(self.call.heavy, lambda: strongest(stated_facts(conversation, start, end)))
        values = [stated.fact.value for stated in facts if stated.fact.is_literal]
        kept = sum(value in text for value in values)
        return msgspec.json.encode(StoredSummary(text, start, end, len(values), kept, skipped, since)).decode()

    async def _riding(self, summariser: Summariser, stretch: Stretch, base: _Found | None) -> str | None:
        """None where a fresh call is cheaper, or is the way out after this one has failed."""
        riding, fresh = await self._prices(stretch, base)
        if fresh <= riding:
            return None
        prompt = await compute(self.call.heavy, self.opening, stretch.end, base and base.summary)
        start = prompt and repeated(prompt, stretch.end, await self.models.profile(self.call, None))
        try:
            if not start:
                raise CallFailed("the cut falls inside a turn, where the cached prompt cannot be repeated")
            return await summariser.continuing(start)
        except CallFailed as error:
            if isinstance(error, UpstreamDown | TooSlow) or (stretch.funds is not None and fresh > stretch.funds):
                raise
            return None


def _length(tokens: int) -> int:
    return max((tokens - _FRAME_TOKENS) // _LENGTH_STEP, 1) * _LENGTH_STEP


@lru_cache(maxsize=1024)
def _variant(model: str, prompt: str | None, limit: int, origin: bytes) -> str:
    return fingerprint(repr((SUMMARY, model, prompt, limit)).encode(), origin)[:8].hex()
