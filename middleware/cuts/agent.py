"""The policy for tool loops: the working set stays, other old output becomes stubs, and the oldest steps are dropped.

A cut is made at the message that passes a limit, and knows nothing that came later. It fills the room in order of need:
required content, the working set, the latest steps whole, then stubs. What it leaves stands until the next cut.

Runs are often over before a broken cache is repaid, so below the overall budget a cut waits until it should pay for
itself. Under `auto` it waits until it is paid for already, since any step may be the last.

A cut also comes early to bring back the read of a file that is now being edited, or what one very large result pushed
out. A result that points back at something removed gets that text in place, which costs no cut.
"""

from bisect import bisect_left, bisect_right
from itertools import accumulate
from typing import NamedTuple

from middleware.cuts import stubs
from middleware.cuts.costs import LABEL_TOKENS, PASTED_TOKENS
from middleware.cuts.layout import Layout
from middleware.cuts.pins import request_at
from middleware.cuts.policy import AT_BUDGET, Cut, Policy, Step
from middleware.cuts.window import Head, Window
from middleware.cuts.working_set import Item, Kind, WorkingSet, working_set
from middleware.history.conversation import Conversation
from middleware.wire.message import Message

_AT_LIMIT = "older than a cut made at the mode's history limit"
_TO_RESTORE = "older than a cut made to bring back the working set"
_REPEATED = "given the removed output that it points back to"
_STEPS_BETWEEN_RESTORES = 8
# Of the room. Recent steps and stubs fill it no further, so that the next cut is far off.
_FULLEST = 0.6
# Left free for recall, which would otherwise shrink, and move the prefix, as the room fills.
_SPARED = 0.05
_STUB_SHARE = 0.15
# An item that the latest exchange relies on may take nearly all of it.
_RELIED_ON_SHARE = 0.95
_ROOMY_SPAN = 32_000
# Around a turn in the record: its number, and perhaps a chapter's delimiters or the heading.
_RECORD_FRAMING, _RECORD_HEADING = 20, 50


class _Declined(NamedTuple):
    """How far the cuts that might follow one have been weighed and found wanting. It only saves time."""

    after: Head | None
    limit: int = 0
    position: int = 0


class Agent(Policy):
    def after(self, cut: Cut) -> Step:
        conversation, end = self.conversation, len(self.conversation)
        if cut.head and cut.head.seen < end and self._pins_fill_the_room(cut.edge):
            # Every later cut keeps only what is required, so only the last counts.
            last = self._cut(cut, end, AT_BUDGET)
            return Step(last.edge, last.cause, due=True, laid_out=last)
        hard = self._hard(cut) - (cut.head.tokens if cut.head else 0)
        forced = self._passes(cut, hard)
        restoring = self._restoring(cut, min(forced + 1, end))
        limit = self._recent(cut.edge) - cut.head.tokens if cut.head else self.room.whole
        chosen = self._chosen(cut, limit, restoring.head.seen - 1 if restoring and restoring.head else forced)
        if (made := chosen or restoring) is None and forced < end:
            made = self._cut(cut, forced + 1, AT_BUDGET)
        if made is not None:
            return Step(made.edge, made.cause, due=True, laid_out=made)
        near = self._near(cut.edge, min(limit, hard)) and bool(conversation.cuts)
        return Step(self._last_edge(cut, end) if near else None, AT_BUDGET, due=False, near=near)

    def advance(self, cut: Cut, step: Step) -> Cut:
        """A cut that is not due yet is only a forecast, since it depends on what comes before then."""
        return step.laid_out or self._cut(cut, len(self.conversation), step.cause)

    def fits(self, cut: Cut) -> bool:
        return self._sent(cut, len(self.conversation)) <= self._hard(cut)

    def forms(self, window: Window) -> dict[int, tuple[Message, str]]:
        if window.head is None:
            return super().forms(window)
        repeats = self._repeats(Cut(window.start, window.edge, window.cause, head=window.head))
        return window.head.forms | {index: (form, _REPEATED) for index, form in repeats.items()}

    @property
    def _known(self) -> WorkingSet:
        return working_set(self.conversation, self.recent.tools)

    def _hard(self, cut: Cut) -> int:
        return cut.head.room if cut.head else self.room.hard_whole

    def _unrecorded(self, position: int) -> int:
        """The part of the record's room that the messages before `position` leave free. In most runs that is all."""
        conversation = self.conversation

        def advance(known: list[int], start: int) -> list[int]:
            sizes = (_in_the_record(conversation, index) for index in range(start, len(conversation)))
            return [*known[:-1], *accumulate(sizes, initial=known[-1])]

        recorded = conversation.fold("recorded by an agent", [0], advance)[position]
        return max(self.room.memory.growing - recorded, 0)

    def _pins_fill_the_room(self, edge: int) -> bool:
        return self.pinned.tokens_before(edge) > self.room.hard + self._unrecorded(edge)

    def _sent(self, cut: Cut, end: int) -> int:
        added = sum(tokens for index, tokens in self._added(cut) if index < end)
        return (cut.head.tokens if cut.head else 0) + self.conversation.tokens(cut.edge, end) + added

    def _passes(self, cut: Cut, limit: int) -> int:
        """The first message that the cut has not seen and that ends past `limit`, or the conversation's length."""
        over = self._overflow(cut.edge, limit)
        for index, tokens in self._added(cut):
            if index < over:
                limit -= tokens
                over = max(self._overflow(cut.edge, limit), index)
        return max(over, cut.head.seen if cut.head else 0)

    def _chosen(self, cut: Cut, limit: int, before: int) -> Cut | None:
        """The first cut at or past the mode's limit that is worth its price."""
        limit = self._declined(cut).limit or limit
        while (over := self._passes(cut, limit)) < before:
            made = self._cut(cut, over + 1, _AT_LIMIT)
            if made.edge > cut.edge and self._pays(cut, made, over + 1):
                return made
            limit = max(limit, self.conversation.tokens(cut.edge, over + 1), 1000) * 21 // 20
            self._decline(self._declined(cut)._replace(limit=limit))
        return None

    def _restoring(self, cut: Cut, end: int) -> Cut | None:
        """The first cut before `end` that brings back something missing."""
        if (head := cut.head) is None:
            return None
        conversation, results = self.conversation, self.conversation.results
        relief = _at(conversation.cuts, bisect_left(conversation.cuts, head.seen), end) if head.crowded else end
        if relief < end and not conversation.opens_turn(relief):
            relief = _at(results, bisect_left(results, relief), end)
        # Cuts for an edit keep their distance, or a run of edits would break the cache on every step.
        waited = bisect_left(results, head.seen) + _STEPS_BETWEEN_RESTORES * (cut.cause == _TO_RESTORE)
        for item in self._known.relied_on_between(max(head.seen, self._declined(cut).position), end):
            over = max(item.since, _at(results, waited, end))
            if item.kind is Kind.FILE and _lacks(cut, item) and over < min(relief, end):
                made = self._cut(cut, over + 1, _TO_RESTORE)
                if not _lacks(made, item) and (_saved(made) >= 0 or not self.room.cautious):
                    return made
                self._decline(self._declined(cut)._replace(position=item.since))
        return self._cut(cut, relief + 1, _TO_RESTORE) if relief < end else None

    def _repeats(self, cut: Cut) -> dict[int, Message]:
        """Results since the cut that point at something it removed, each with that text put back."""
        conversation, given = self.conversation, set()
        forms: dict[int, Message] = {}
        for item in self._known.relied_on_between(cut.head.seen, len(conversation)) if cut.head else ():
            if item.pointer and item.key not in given and _lacks(cut, item):
                given.add(item.key)
                message = forms.get(item.since) or conversation.messages[item.since]
                forms[item.since] = stubs.with_target(conversation, message, item.pointer.number, item.places[0])
        return forms

    def _added(self, cut: Cut) -> list[tuple[int, int]]:
        messages = self.conversation.messages
        return [(index, form.tokens - messages[index].tokens) for index, form in self._repeats(cut).items()]

    def _declined(self, cut: Cut) -> _Declined:
        known: _Declined | None = self.conversation.notes.get((_Declined, self.recent, self.room, self.prices))
        return known if known and known.after is cut.head else _Declined(cut.head)

    def _decline(self, declined: _Declined) -> None:
        self.conversation.remember((_Declined, self.recent, self.room, self.prices), declined)

    def _recent(self, position: int) -> int:
        return min(self.room.recent + self._unrecorded(position), self._own)

    @property
    def _own(self) -> int:
        return (self.room.cautious and self.recent.roomy) or self.recent.limit or self.room.hard_whole

    def _last_edge(self, cut: Cut, seen: int) -> int:
        """The latest request and the latest tool exchange are never cut."""
        conversation = self.conversation
        results, cuts = conversation.results, conversation.cuts
        answered = bisect_left(results, seen)
        latest = max(conversation.turn_of(seen - 1), results[answered - 1] if answered else 0)
        if conversation.opens_turn(latest):
            latest = request_at(conversation, latest)[0]
        found = bisect_right(cuts, latest)
        return max(cuts[found - 1] if found else 0, cut.edge)

    def _cut(self, cut: Cut, seen: int, cause: str) -> Cut:
        conversation, known, edge = self.conversation, self._known, self._last_edge(cut, seen)
        hard = self.room.hard + self._unrecorded(edge)
        layout = Layout(conversation, self.recent, self.pinned, known, edge, seen)
        if self._pins_fill_the_room(edge):
            return Cut(edge, edge, AT_BUDGET, seen - 1, layout.head(hard, crowded=False))
        latest = conversation.tokens(edge, seen)
        required = layout.tokens - latest
        span, crowded = min(hard, max(self._own, _ROOMY_SPAN)) - required, False
        relied_on = known.relied_on_between(edge, seen)
        for item in known.at(seen):
            share = item.kind.share
            if any(item.places == other.places for other in relied_on):
                share = _RELIED_ON_SHARE
            limit = required + latest + share * span
            if not layout.hold(item, min(limit, hard)) and share > _FULLEST:
                crowded = crowded or (limit > hard and latest > (1 - _FULLEST) / 2 * span > 0)

        fullest = min(required + latest + _FULLEST * span, hard)
        if cause == _AT_LIMIT and self.room.cautious:
            fullest = min(fullest, self._affordable(cut, seen))
        room = min(self._recent(edge), span)
        layout.keep_whole(cut.edge, min(layout.tokens + (1 - self.recent.drop) * room, fullest))
        allowed = _STUB_SHARE * room
        # While the stubs fit, the start stays, and the digest and the older stubs stay cached.
        stay = layout.stubs_fit(cut.start, min(layout.tokens + allowed, fullest))
        layout.keep_stubs(cut.start, min(layout.tokens + (allowed if stay else allowed / 2), fullest))
        spared = int(_SPARED * hard)
        head = layout.head(hard - spared if layout.tokens < hard - 2 * spared else hard, crowded)
        made = Cut(layout.start, layout.edge, cause, seen - 1, head)
        saved = self._savings(cut, seen) + self._untouched(seen) - self._price(made, seen)
        return made._replace(head=head._replace(saved=saved))

    def _pays(self, cut: Cut, made: Cut, seen: int) -> bool:
        conversation, prices = self.conversation, self.prices
        now, then = self._sent(cut, seen), self._sent(made, seen)
        # A run is expected to go on for half as many steps as it has taken.
        steps_left = (bisect_left(conversation.results, seen) + bisect_left(conversation.turns, seen)) / 2
        if not prices.cut_repays(now, then, steps_left):
            return False
        return not self.room.cautious or _saved(made) >= 0

    def _savings(self, cut: Cut, seen: int) -> float:
        """What the earlier cuts have saved by the time of the request that ends at `seen`."""
        if cut.head is None:
            return 0
        conversation, cuts = self.conversation, self.conversation.cuts
        requests = max(bisect_left(cuts, seen) - bisect_left(cuts, cut.head.seen) - 1, 0)
        removed = conversation.tokens(conversation.lead, cut.edge) - cut.head.tokens - self._memory(cut.start)
        return cut.head.saved + requests * removed * self.prices.read

    def _untouched(self, seen: int) -> float:
        """The price of that request's history with no gateway."""
        conversation, new = self.conversation, self._new_from(seen)
        prices = self.prices.at(conversation.tokens(conversation.lead, seen))
        return conversation.tokens(conversation.lead, new) * prices.read + conversation.tokens(new, seen) * prices.write

    def _price(self, made: Cut, seen: int) -> float:
        """The same after a cut, which leaves only the opening message cached."""
        size = self._sent(made, seen) + self._memory(made.start)
        return size * self.prices.at(size).write - self._discount()

    def _affordable(self, cut: Cut, seen: int) -> float:
        """The most tokens of history that a cut at `seen` can leave and lose nothing."""
        funds = self._savings(cut, seen) + self._untouched(seen) + self._discount()
        return funds / self.prices.write - self._memory(seen)

    def _discount(self) -> float:
        conversation, prices = self.conversation, self.prices
        opening = conversation.totals[conversation.lead + 1]
        shared = prices.cacheable(opening) - conversation.totals[conversation.lead]
        return shared * (prices.write - prices.read)

    def _new_from(self, seen: int) -> int:
        cuts = self.conversation.cuts
        found = bisect_left(cuts, seen)
        return cuts[found - 1] if found else self.conversation.lead

    def _memory(self, start: int) -> int:
        """At most what the layers add for the messages before `start`."""
        return 0 if start == self.conversation.lead else self.room.hard_whole - self.room.hard - self._unrecorded(start)


def _in_the_record(conversation: Conversation, index: int) -> int:
    """A generous guess for a turn's request and the label of the reply before it."""
    if not conversation.opens_turn(index) or index == conversation.turns[0]:  # the first is pinned
        return 0
    words = min(conversation.messages[index].tokens, 2 * PASTED_TOKENS)
    return words + LABEL_TOKENS + _RECORD_FRAMING + _RECORD_HEADING * (index == conversation.turns[1])


def _at(indexes: list[int], number: int, default: int) -> int:
    return indexes[number] if number < len(indexes) else default


def _lacks(cut: Cut, item: Item) -> bool:
    return cut.head is not None and any(p.message < cut.edge and p not in cut.head.whole for p in item.places)


def _saved(cut: Cut) -> float:
    return cut.head.saved if cut.head else 0
