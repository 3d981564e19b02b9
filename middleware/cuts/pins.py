"""Messages that stay in the prompt however old they are."""

import re
from bisect import bisect_left
from dataclasses import dataclass, field
from itertools import accumulate

from middleware.cuts import reduce
from middleware.history.conversation import Conversation
from middleware.schema import Count, Section, check_patterns
from middleware.text.intent import says_go_on
from middleware.wire.message import Message

REPLY = "the reply that shows a kept message was answered"
#: Stands in for that reply when the budget has no room for it.
ANSWERED = "[The request above was answered earlier. The reply is left out.]"
_CLOSES_EXCHANGE = "closes a turn with a pinned tool exchange"
_SHORTENED_REPLY = 120
_MOST_SENT_TOGETHER = 8


class Pins(Section, frozen=True):
    #: The first N messages, system messages aside.
    first: Count = 0
    patterns: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        check_patterns(*self.patterns)

    def plus(self, other: "Pins") -> "Pins":
        if not (other.first or other.patterns):
            return self
        return Pins(first=max(self.first, other.first), patterns=self.patterns + other.patterns)


@dataclass(frozen=True, slots=True)
class Pinned:
    reasons: dict[int, str] = field(default_factory=dict)
    indexes: list[int] = field(default_factory=list)
    #: Running tokens along `indexes`. A repeated system message counts once.
    totals: list[int] = field(default_factory=lambda: [0])
    #: The shorter form in which a long closing reply is carried.
    replies: dict[int, Message] = field(default_factory=dict)

    def tokens_before(self, position: int) -> int:
        return self.totals[bisect_left(self.indexes, position)]

    def before(self, conversation: Conversation, position: int, whole: bool = False) -> dict[int, str]:
        """What is carried over a cut. Of repeated system messages that is the last before the cut, so that
        a new repeat leaves the prefix alone; `whole` saves room by looking past the cut too."""
        if not self.indexes:
            return {}
        messages, found = conversation.messages, bisect_left(self.indexes, position)
        later = self.indexes[found:] if whole else []
        seen = {messages[index].digest for index in (*range(conversation.lead), *later)}
        carried = []
        for index in reversed(self.indexes[:found]):
            if messages[index].role != "system" or messages[index].digest not in seen:
                carried.append(index)
            seen.add(messages[index].digest)
        return {index: self.reasons[index] for index in reversed(carried)}


_NONE = Pinned()


def find_pinned(conversation: Conversation, pins: Pins) -> Pinned:
    if not (pins.first or pins.patterns or conversation.essential or conversation.results):
        return _NONE

    def advance(known: Pinned, start: int) -> Pinned:
        reasons = dict(known.reasons)
        for index in range(max(start, conversation.lead), len(conversation)):
            _consider(conversation, pins, index, reasons)
        return known if len(reasons) == len(known.reasons) else _tally(conversation, reasons)

    return conversation.fold(pins, _NONE, advance)


def openers_before(conversation: Conversation, start: int) -> dict[int, str]:
    """The user messages that a cut at `start` needs: its turn's own, and the task that a bare "continue" means."""
    turn = task = conversation.turn_of(start)
    if not conversation.opens_turn(turn):
        return {}
    openers = {turn: "opens the turn that the cut falls in"} if turn < start else {}
    while conversation.results and task > conversation.turns[0] and says_go_on(conversation.messages[task].text):
        task = conversation.turn_of(task - 1)
    if task < turn and bisect_left(conversation.results, task) < bisect_left(conversation.results, turn):
        openers[task] = "the agent's task statement"
    for last, reason in list(openers.items()):
        openers |= dict.fromkeys(request_at(conversation, last)[:-1], reason)
    return openers


def request_at(conversation: Conversation, turn: int) -> list[int]:
    """The user message at `turn` and those sent just before it: Codex puts a skill after the task."""
    first = max(conversation.request_at(turn), turn - _MOST_SENT_TOGETHER)
    return [*filter(conversation.opens_turn, range(first, turn)), turn]


def _consider(conversation: Conversation, pins: Pins, index: int, reasons: dict[int, str]) -> None:
    messages, message = conversation.messages, conversation.messages[index]
    if message.role == "system":
        reasons[index] = "system message"
        return
    turn = conversation.turn_of(index)
    if index == turn and index > conversation.lead:
        _close_turn(conversation, index - 1, reasons)
    if conversation.results and index == conversation.results[0]:
        while turn >= conversation.lead and messages[turn].role == "user":
            reasons.setdefault(turn, "the agent's task statement")
            turn -= 1
        turn = conversation.turn_of(index)
    start = conversation.unit_of(index).start
    if message.content.essential:
        reason = message.content.why_essential
    elif index - conversation.lead < pins.first:
        reason = f"pinned as one of the first {pins.first}"
    elif pattern := next((pattern for pattern in pins.patterns if re.search(pattern, message.text)), None):
        reason = f"pinned by the pattern {pattern}"
    elif start < index and start in reasons and messages[start].role != "system":
        reason = "in one exchange with a pinned message"
    else:
        return
    reasons[index] = reason
    if start not in reasons:
        for partner in range(start, index):
            reasons.setdefault(partner, "in one exchange with a pinned message")
    reasons.setdefault(turn, "opens the turn of a pinned message")


def closing_reply(conversation: Conversation, last: int) -> range:
    """The reply with which a turn ends at message `last`. It is empty if the turn was broken off."""
    while last > conversation.lead and conversation.messages[last].role == "system":
        last -= 1
    start = conversation.unit_of(last).start if conversation.speaker(last) == "assistant" else last + 1
    return range(start, last + 1)


def _close_turn(conversation: Conversation, last: int, reasons: dict[int, str]) -> None:
    """A kept request with no reply looks open, and some templates refuse a user message after a tool's."""
    turn = conversation.turn_of(last)
    if turn not in reasons:
        return
    reply = closing_reply(conversation, last)
    needed = any(index in reasons and conversation.is_result(index) for index in range(turn, reply.start))
    for index in reply:
        reasons.setdefault(index, _CLOSES_EXCHANGE if needed else REPLY)


def _tally(conversation: Conversation, reasons: dict[int, str]) -> Pinned:
    indexes = sorted(reasons)
    seen = {message.digest for message in conversation.messages[: conversation.lead]}
    costs, replies = [], {}
    for index in indexes:
        message = conversation.messages[index]
        if reasons[index] in (REPLY, _CLOSES_EXCHANGE):
            if (shorter := reduce.shorten(conversation, index, _SHORTENED_REPLY, None)) is not message:
                message = replies[index] = shorter
        costs.append(0 if message.role == "system" and message.digest in seen else message.tokens)
        seen.add(message.digest)
    return Pinned(reasons, indexes, list(accumulate(costs, initial=0)), replies)
