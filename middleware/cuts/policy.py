"""What a cut policy is, and the measuring that the policies share.

A history has two limits. The *hard* one is what the overall budget leaves, and binds every message. The *soft* one is
the mode's own, and is never more than that. A cut is due when the messages after the last cut pass a limit, and it
goes deep enough that only *keep* tokens stay, so that the next one is far off.
"""

from abc import ABC, abstractmethod
from bisect import bisect_left, bisect_right
from itertools import accumulate
from typing import ClassVar, NamedTuple

from middleware.cuts.costs import Memory
from middleware.cuts.pins import Pinned, openers_before
from middleware.cuts.window import Cut as Cut
from middleware.cuts.window import Recent, Window
from middleware.history.conversation import Conversation
from middleware.prices import Prices
from middleware.wire.message import Message

# Shortened messages may fill this share of the history's room before the oldest are dropped.
_REDUCED_SHARE = 0.4
_FEWEST_TURNS = 8
SHORTENED = "shortened with age"
AT_BUDGET = "older than a cut made at the budget"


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
    #: Nobody asked for cuts, so one that the budget does not force has to be worth its price.
    cautious: bool = False
    memory: Memory = Memory()


class Step(NamedTuple):
    """The next cut. Its position is None while the history offers no legal place for it."""

    position: int | None
    cause: str
    due: bool
    near: bool = False
    #: The message whose arrival makes it due.
    at: int = 0
    #: The cut itself, where the policy had to lay it out in order to decide.
    laid_out: Cut | None = None


class Limits(NamedTuple):
    soft: int
    hard: int
    keep: float
    cause: str


class Policy(ABC):
    #: Whether a cut stays where it is when messages are added, so that the next request can resume from it.
    stable: ClassVar[bool] = True

    def __init__(self, conversation: Conversation, recent: Recent, room: Room, pinned: Pinned, prices: Prices) -> None:
        self.conversation = conversation
        self.recent = recent
        self.room = room
        self.pinned = pinned
        self.prices = prices
        self._reduced_totals: list[int] | None = None

    @abstractmethod
    def after(self, cut: Cut) -> Step:
        """The cut that follows `cut`."""

    def forms(self, window: Window) -> dict[int, tuple[Message, str]]:
        """The messages before the window's edge that go in a shorter form if they go at all, with the reason."""
        messages, turn = self.conversation.messages, self.conversation.current_turn
        forms = {i: (reply, SHORTENED) for i, reply in self.pinned.replies.items() if i < window.start}
        for index in range(window.start, window.edge):
            if index != turn and (message := self.reduced(index)) is not messages[index]:
                forms[index] = (message, SHORTENED)
        return forms

    def reduced(self, index: int) -> Message:
        """The form of a message that lies between a cut's start and its edge."""
        message = self.conversation.messages[index]
        return message if index in self.pinned.reasons else self._reduce(index)

    def _reduce(self, index: int) -> Message:
        return self.conversation.messages[index]

    def advance(self, cut: Cut, step: Step) -> Cut:
        assert step.position is not None
        edge, start, at = step.position, cut.start, max(step.at, step.position, cut.at)
        if self.recent.truncation == "drop":
            return Cut(edge, edge, step.cause, at)
        allowed = _REDUCED_SHARE * min(self.room.recent, self.room.hard - self.pinned.tokens_before(edge))
        if self._reduced_tokens(Cut(start, edge)) > allowed:
            positions = self.conversation.cuts
            low, high = bisect_right(positions, start), bisect_left(positions, edge)
            found = bisect_left(
                positions, True, low, high, key=lambda p: self._reduced_tokens(Cut(p, edge)) <= allowed / 2
            )
            start = positions[found]
        return Cut(start, edge, step.cause, at)

    def fits(self, cut: Cut) -> bool:
        conversation = self.conversation
        hard = self.room.hard_whole if cut.edge == conversation.lead else self.room.hard
        return self._carried(cut) + conversation.tokens(cut.edge, len(conversation)) <= hard

    def _limits(self, cut: Cut) -> Limits:
        room, uncut, limit = self.room, cut.edge == self.conversation.lead, self._limit(cut.edge)
        hard = (room.hard_whole if uncut else room.hard) - self._carried(cut)
        soft = min(room.whole if uncut else limit - self._reduced_tokens(cut) - self._anchor(cut.start), hard)
        keep = (1 - self.recent.drop) * min(limit, room.hard - self._carried(cut))
        cause = AT_BUDGET if soft == hard else "older than a cut made at the mode's history limit"
        return Limits(soft, hard, keep, cause)

    def _position(self, positions: list[int], edge: int, step: float, over: int) -> int | None:
        """The first of `positions` that lies `step` tokens on, but not past the message that overflows."""
        totals = self.conversation.totals
        first, beyond = bisect_right(positions, edge), bisect_right(positions, over)
        if first >= beyond:
            return positions[first] if first < len(positions) else None
        found = bisect_left(positions, totals[edge] + step, first, beyond, key=totals.__getitem__)
        if over == len(self.conversation):
            return positions[found] if found < beyond else None
        found = min(found, beyond - 1)
        # Keep what came just before the overflowing message, when there is a choice.
        position = positions[found - 1 if positions[found] == over and found > first else found]
        opening = self.conversation.request_at(position)
        return opening if opening > edge and opening in positions[first:found] else position

    def _overflow(self, edge: int, limit: int) -> int:
        """The first message from `edge` that ends past `limit` tokens, or the conversation's length."""
        totals = self.conversation.totals
        return max(bisect_right(totals, totals[edge] + limit) - 1, edge)

    def _near(self, edge: int, limit: int) -> bool:
        conversation = self.conversation
        end, cuts = len(conversation), conversation.cuts
        lately = conversation.tokens(cuts[-3] if len(cuts) > 2 else conversation.lead, end)
        return conversation.tokens(edge, end) + max(lately, limit // 25) > limit

    def _anchor(self, start: int) -> int:
        conversation = self.conversation
        openers = openers_before(conversation, start) if conversation.results else ()
        return sum(conversation.messages[index].tokens for index in openers if index not in self.pinned.reasons)

    def _limit(self, edge: int) -> int:
        """A window of only a turn or two would be cut on every turn, so long turns borrow recall's room."""
        conversation, room = self.conversation, self.room
        if room.most == room.recent or not (turns := bisect_left(conversation.turns, edge)):
            return room.recent
        return min(max(room.recent, _FEWEST_TURNS * conversation.tokens(conversation.lead, edge) // turns), room.most)

    def _carried(self, cut: Cut) -> int:
        return self.pinned.tokens_before(cut.start) + self._anchor(cut.start) + self._reduced_tokens(cut)

    def _reduced_tokens(self, cut: Cut) -> int:
        if cut.start == cut.edge:
            return 0
        if self._reduced_totals is None:
            key = ("reduced", self.recent, tuple(self.pinned.indexes))
            self._reduced_totals = self.conversation.fold(key, [0], self._total_reduced)
        return self._reduced_totals[cut.edge] - self._reduced_totals[cut.start]

    def _total_reduced(self, known: list[int], start: int) -> list[int]:
        sizes = (self.reduced(index).tokens for index in range(start, len(self.conversation)))
        return [*known[:-1], *accumulate(sizes, initial=known[-1])]
