"""How much recall a turn deserves. Recalled tokens are never cached, so each one costs full price."""

from enum import StrEnum
from typing import NamedTuple

from middleware.history.conversation import Conversation
from middleware.prices import Prices
from middleware.text.intent import asking_sentences, edges, is_small_talk, points_at_the_known, refers_back
from middleware.text.terms import terms
from middleware.wire.message import Message

# A message that is this much question is a request for information, not chat that ends in a question.
_MOSTLY = 0.5
_SHORT_TOKENS = 18
_VAGUE_TERMS = 1
_TURNS_CONSIDERED = 30
_A_FEW_TURNS, _LEAST_USEFUL = 300, 500
# What cuts and summaries cost per turn, in uncached tokens, as measured on long chats.
_UPKEEP = 350
# The share of a question that one dropped turn must hold to earn its whole allowance, and to earn any in passing.
_FULL_MATCH, _PASSING_MATCH = 0.2, 0.75


class Reason(StrEnum):
    REFERS_BACK = "refers back"
    POINTS = "asks about something known"
    QUESTION = "asks a question"
    IN_PASSING = "asks or mentions in passing"
    #: The two below come from the mode and the window, not from the message.
    ALWAYS = "the mode always recalls"
    NO_CONTEXT = "the previous turn was dropped"


# The share of what dropping history saves that each kind of turn may spend.
_SPEND = {Reason.POINTS: 0.5, Reason.QUESTION: 0.6, Reason.IN_PASSING: 0.3, Reason.NO_CONTEXT: 1.0}


class Cue(NamedTuple):
    reason: Reason
    #: The words that ask.
    focus: str


def need_of(message: Message) -> Cue | None:
    if "need" not in message.derived:
        message.derived["need"] = _need(message)
    need: Cue | None = message.derived["need"]
    return need


def _need(message: Message) -> Cue | None:
    text = edges(message.text).strip()
    if is_small_talk(text):
        return None
    if sentences := asking_sentences(text):
        # After some rambling, the last question is the one that is meant.
        last, asking = sentences[-1], " ".join(sentences)
        focus = last if len(terms(last)) > 1 else asking
        if refers_back(asking) or (len(sentences) == 1 and len(asking) * 3 > len(text) and refers_back(text)):
            return Cue(Reason.REFERS_BACK, focus)
        if points_at_the_known(last):
            return Cue(Reason.POINTS, focus)
        share = len(asking) / len(text)
        mostly = share >= _MOSTLY or (share > 0.3 and len(terms(asking)) >= _MOSTLY * len(terms(text)) > 0)
        if mostly:
            return Cue(Reason.QUESTION, asking)
        # "How about you?" or "How did it go?" is about the turn before, whatever else it may match.
        return Cue(Reason.IN_PASSING, focus) if len(terms(focus)) > _VAGUE_TERMS else None
    # A short turn may be a request or a search in words that no rule knows. It needs a strong match.
    return Cue(Reason.IN_PASSING, text) if message.tokens <= _SHORT_TOKENS or refers_back(text) else None


def allowance(conversation: Conversation, need: Cue, dropped_tokens: int, prices: Prices) -> int | None:
    """Tokens that this turn may recall while the conversation still costs less than it would untouched.

    The more often a conversation has turns of this kind, the less each gets. None means no cap.
    """
    if need.reason not in _SPEND:
        return None
    spare = (dropped_tokens * prices.read - _UPKEEP) * _SPEND[need.reason]
    if need.reason is Reason.IN_PASSING:
        return max(int(spare), _A_FEW_TURNS)
    earlier = [need_of(conversation.messages[turn]) for turn in conversation.turns[-_TURNS_CONSIDERED - 1 : -1]]
    alike = sum(other is not None and other.reason is need.reason for other in earlier)
    return max(
        int(spare * (len(earlier) + 1) / (alike + 1)), _LEAST_USEFUL * (1 + (need.reason is not Reason.QUESTION))
    )


def earned(need: Cue, allowed: int, match: float, by_meaning: bool) -> int:
    """The part of its allowance that a turn gets, given how well the history matches its words."""
    if need.reason is Reason.IN_PASSING:
        return allowed if match >= _PASSING_MATCH else 0
    if by_meaning or need.reason not in (Reason.POINTS, Reason.QUESTION):
        return allowed  # words are not the only way to its answer
    return min(max(int(allowed * (match / _FULL_MATCH) ** 2), _A_FEW_TURNS), allowed)
