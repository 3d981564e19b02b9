"""Where history is cut.

A cut forfeits the provider's prefix cache, so cuts are rare and deep. Each one is a function of the cut
before it and the messages that follow, never of when requests arrived. So every worker finds the same cuts,
and the next one is known before it is due, which gives the summariser time.
"""

import math
from bisect import bisect_left, bisect_right
from itertools import accumulate
from typing import NamedTuple

from middleware.cuts import reduce
from middleware.cuts.pins import Pinned, openers_before
from middleware.cuts.window import Recent, Window
from middleware.history.conversation import Conversation
from middleware.prices import Prices
from middleware.wire.message import Message

# Stubs and shortened messages may fill this share of the history's room before the oldest are dropped.
_REDUCED_SHARE = 0.4
_CUTS_REMEMBERED = 8
_FEWEST_TURNS = 8
_AT_BUDGET = "older than a cut made at the budget"


class Room(NamedTuple):
    #: Tokens for history after the first cut.
    recent: int
    #: How far that may stretch when turns are long.
    most: int
    #: Tokens that history may reach before the first cut.
    whole: int
    #: What the overall budget leaves for history, before and after the first cut.
    hard_whole: int
    hard: int
    turns: int | None


class Cut(NamedTuple):
    #: Messages before `start` are dropped, and those from there to `edge` are stubbed or shortened.
    start: int
    edge: int
    cause: str = ""


class _Step(NamedTuple):
    position: int | None
    cause: str
    due: bool
    near: bool = False


class Planner:
    def __init__(self, conversation: Conversation, recent: Recent, room: Room, pinned: Pinned, prices: Prices) -> None:
        self._conversation = conversation
        self._recent = recent
        self._room = room
        self.pinned = pinned
        self._prices = prices
        self._reduced_totals: list[int] | None = None

    def plan(self, hold: int | None = None) -> Window:
        """`hold` keeps the messages from that position on, as far as the overall budget allows."""
        lead = self._conversation.lead
        cuts, step = self._exact() if self._recent.exact else self._replay()
        last = self._last_position()
        if hold is not None:
            held = [cut for cut in cuts if cut.start <= hold] or [Cut(lead, lead)]
            candidates = (held[-1], *(cut for cut in cuts if cut.start > hold))
            chosen = next((cut for cut in candidates if self._fits(cut)), cuts[-1])
        else:
            chosen = cuts[-1]
        cut = Cut(min(chosen.start, last), min(chosen.edge, last), chosen.cause)
        if cut.start < cut.edge and not self._fits(cut):
            cut = Cut(cut.edge, cut.edge, cut.cause)
        earlier = tuple([item.start for item in reversed(cuts) if lead < item.start < cut.start])
        upcoming = self._advance(cuts[-1], step).start if step.near and step.position else None
        return Window(*cut, earlier, upcoming if upcoming != cut.start else None)

    def reduced(self, index: int) -> Message:
        recent = self._recent
        if index in self.pinned.reasons:
            return self._conversation.messages[index]
        if recent.truncation == "stub":
            return reduce.stub(self._conversation, index, recent.exempt_tools)
        return reduce.shorten(self._conversation, index, recent.shorten_to, recent.keep)

    def _replay(self) -> tuple[tuple[Cut, ...], _Step]:
        conversation = self._conversation
        key = (self._recent, self._room, self._prices)
        origin = (Cut(conversation.lead, conversation.lead),)
        cuts, pinned_then = conversation.notes.get(key, (origin, []))
        if pinned_then != self._pins_before(cuts[-1]):
            cuts = origin
        while (step := self._next(cuts[-1])).due and step.position is not None:
            cuts = (*cuts[-_CUTS_REMEMBERED:], self._advance(cuts[-1], step))
        if cuts is not origin:
            conversation.remember(key, (cuts, self._pins_before(cuts[-1])))
        return cuts, step

    def _pins_before(self, cut: Cut) -> list[int]:
        return self.pinned.indexes[: bisect_left(self.pinned.indexes, cut.edge)]

    def _exact(self) -> tuple[tuple[Cut, ...], _Step]:
        conversation, room = self._conversation, self._room
        lead, turns, turn = conversation.lead, conversation.turns, conversation.current_turn
        first = turns[-room.turns] if room.turns and len(turns) > room.turns else lead
        cause = f"outside the last {room.turns} turns"
        positions = [position for position in conversation.cuts if position >= first]
        cut = Cut(lead, lead)
        for position in positions if first > lead else [lead, *positions]:
            cut = Cut(position, position, cause)
            limit = room.whole if position == lead else room.recent
            within = position >= turn or conversation.tokens(position, turn + 1) <= limit
            if within and self._fits(cut):
                break
            cause = "outside the token limit of the exact window"
        return (cut,), _Step(None, "", False)

    def _next(self, cut: Cut) -> _Step:
        conversation, room, edge = self._conversation, self._room, cut.edge
        end, turns, uncut = len(conversation), conversation.turns, edge == conversation.lead
        hard = (room.hard_whole if uncut else room.hard) - self._carried(cut)
        limit = self._limit(edge)
        soft = room.whole if uncut else limit - self._reduced_tokens(cut) - self._anchor(cut.start)
        soft = min(soft, hard)
        cause = _AT_BUDGET if soft == hard else "older than a cut made at the mode's history limit"
        keep = (1 - self._recent.drop) * min(limit, room.hard - self._carried(cut))
        if self._recent.truncation == "stub":
            return self._agent_step(cut, soft, hard, keep, cause)

        over, over_hard = self._overflow(edge, soft), self._overflow(edge, hard)
        turn = conversation.current_turn
        if room.turns is not None:
            first = bisect_left(turns, edge)
            spare = first + room.turns - len(turns)
            reached = spare < 0 and turns[first + room.turns] <= over
            if reached or (spare == 0 and over == end):
                target = first + math.ceil(room.turns * self._recent.drop)
                position = self._legal_from(turns[target]) if target < len(turns) else None
                return _Step(position, f"older than a cut made at {room.turns} turns", reached, True)

        # The current turn's tool chain gives way only to the overall budget.
        due = over_hard < end or (over <= turn and edge < turn)
        following = bisect_right(turns, edge)
        next_turn = turns[following] if following < len(turns) else end
        if next_turn < end and next_turn <= over:
            position = self._position(turns, edge, soft - keep, over)
            position = None if position is None else self._legal_from(position)
        elif over_hard < next_turn or next_turn == end:
            soft, cause = hard, _AT_BUDGET
            position = self._position(conversation.cuts, edge, hard * self._recent.drop, over_hard)
        else:
            position = self._position(conversation.cuts, edge, soft - keep, over)
        return _Step(position, cause, due, self._near(edge, soft))

    def _agent_step(self, cut: Cut, soft: int, hard: int, keep: float, cause: str) -> _Step:
        """Below the overall budget, a cut waits until it pays for the cache that it breaks."""
        conversation = self._conversation
        while True:
            over = self._overflow(cut.edge, soft)
            position = self._position(conversation.cuts, cut.edge, soft - keep, over)
            step = _Step(position, cause, over < len(conversation), self._near(cut.edge, soft))
            if not step.due or position is None or soft >= hard or self._pays(cut, step, over):
                return step
            soft = min(max(soft, 1000) * 5 // 4, hard)

    def _pays(self, cut: Cut, step: _Step, over: int) -> bool:
        conversation, prices, after = self._conversation, self._prices, self._advance(cut, step)
        now = self._reduced_tokens(cut) + conversation.tokens(cut.edge, over + 1)
        then = self._reduced_tokens(after) + conversation.tokens(min(after.edge, over + 1), over + 1)
        # A run is expected to go on for half as many steps as it has taken.
        steps_left = bisect_right(conversation.results, over) / 2 + bisect_right(conversation.turns, over) / 2
        return (now - then) * prices.read * steps_left >= then * (prices.write - prices.read)

    def _advance(self, cut: Cut, step: _Step) -> Cut:
        assert step.position is not None
        edge, start = step.position, cut.start
        if self._recent.truncation == "drop":
            return Cut(edge, edge, step.cause)
        allowed = _REDUCED_SHARE * min(self._room.recent, self._room.hard - self.pinned.tokens_before(edge))
        if self._reduced_tokens(Cut(start, edge)) > allowed:
            positions = self._conversation.cuts
            low, high = bisect_right(positions, start), bisect_left(positions, edge)
            found = bisect_left(
                positions, True, low, high, key=lambda p: self._reduced_tokens(Cut(p, edge)) <= allowed / 2
            )
            start = positions[found]
        return Cut(start, edge, step.cause)

    def _position(self, positions: list[int], edge: int, step: float, over: int) -> int | None:
        """The first of `positions` that lies `step` tokens on, but not past the message that overflows."""
        totals = self._conversation.totals
        first, beyond = bisect_right(positions, edge), bisect_right(positions, over)
        if first >= beyond:
            return positions[first] if first < len(positions) else None
        found = bisect_left(positions, totals[edge] + step, first, beyond, key=totals.__getitem__)
        if over == len(self._conversation):
            return positions[found] if found < beyond else None
        found = min(found, beyond - 1)
        # Keep what came just before the overflowing message, when there is a choice.
        return positions[found - 1 if positions[found] == over and found > first else found]

    def _legal_from(self, position: int) -> int | None:
        cuts = self._conversation.cuts
        found = bisect_left(cuts, position)
        return cuts[found] if found < len(cuts) else None

    def _overflow(self, edge: int, limit: int) -> int:
        """The first message from `edge` that ends past `limit` tokens, or the conversation's length."""
        totals = self._conversation.totals
        return max(bisect_right(totals, totals[edge] + limit) - 1, edge)

    def _near(self, edge: int, limit: int) -> bool:
        conversation = self._conversation
        end, cuts = len(conversation), conversation.cuts
        lately = conversation.tokens(cuts[-3] if len(cuts) > 2 else conversation.lead, end)
        return conversation.tokens(edge, end) + max(lately, limit // 25) > limit

    def _anchor(self, start: int) -> int:
        conversation = self._conversation
        openers = openers_before(conversation, start) if conversation.results else ()
        return sum(conversation.messages[index].tokens for index in openers if index not in self.pinned.reasons)

    def _limit(self, edge: int) -> int:
        """A window of only a turn or two would be cut on every turn, so long turns borrow recall's room."""
        conversation, room = self._conversation, self._room
        if room.most == room.recent or not (turns := bisect_left(conversation.turns, edge)):
            return room.recent
        return min(max(room.recent, _FEWEST_TURNS * conversation.tokens(conversation.lead, edge) // turns), room.most)

    def _carried(self, cut: Cut) -> int:
        return self.pinned.tokens_before(cut.start) + self._anchor(cut.start) + self._reduced_tokens(cut)

    def _fits(self, cut: Cut) -> bool:
        conversation = self._conversation
        hard = self._room.hard_whole if cut.edge == conversation.lead else self._room.hard
        return self._carried(cut) + conversation.tokens(cut.edge, len(conversation)) <= hard

    def _reduced_tokens(self, cut: Cut) -> int:
        if cut.start == cut.edge:
            return 0
        if self._reduced_totals is None:
            key = ("reduced", self._recent, tuple(self.pinned.indexes))
            self._reduced_totals = self._conversation.fold(key, [0], self._total_reduced)
        return self._reduced_totals[cut.edge] - self._reduced_totals[cut.start]

    def _total_reduced(self, known: list[int], start: int) -> list[int]:
        sizes = (self.reduced(index).tokens for index in range(start, len(self._conversation)))
        return [*known[:-1], *accumulate(sizes, initial=known[-1])]

    def _last_position(self) -> int:
        """The latest user message and the latest tool exchange are never cut."""
        conversation = self._conversation
        latest = max(conversation.current_turn, conversation.results[-1] if conversation.results else 0)
        found = bisect_right(conversation.cuts, latest)
        return conversation.cuts[found - 1] if found else conversation.lead
