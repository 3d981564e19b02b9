"""What a request's wording says of its need for the past. It moves the allowance; the search is made regardless."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from middleware.history.conversation import Conversation
from middleware.text.intent import asks, edges, is_small_talk, refers_back
from middleware.text.phrases import Phrases, each
from middleware.text.sentences import sentences
from middleware.text.terms import roots

_MAX_SENTENCES = 8
_TURNS_KEPT = 5
_ASKS_OF_THE_PAST = Phrases("did (?:i|we|you|my|our)", *each("have|had|was|were", " (?:i|we)"), then=r"\b")


class Manner(Enum):
    """Each with its words for the log, and the part of the purse that such a turn draws."""

    COURTESY = "thanks or greets", 1 / 100
    PLAIN = "says something", 1 / 14
    ASKS = "asks for something", 1 / 10
    REFERS_BACK = "refers back", 1 / 3

    def __init__(self, reason: str, draws: float) -> None:
        self.reason, self.draws = reason, draws


class Sentence(NamedTuple):
    terms: tuple[str, ...]
    asks: bool


@dataclass(slots=True)
class Wording:
    manner: Manner
    text: str
    #: Each sentence, and whether it asks.
    _said: Sequence[tuple[str, bool]] = ()
    _sentences: list[Sentence] | None = None

    def sentences(self) -> list[Sentence]:
        """Those that hold a term. Of many, the first few and the last few."""
        if self._sentences is None:
            found = [Sentence(own, asks) for text, asks in self._said if (own := tuple(dict.fromkeys(roots(text))))]
            half = _MAX_SENTENCES // 2
            self._sentences = found if len(found) <= _MAX_SENTENCES else [*found[:half], *found[-half:]]
        return self._sentences


def wording_of(conversation: Conversation, turn: int) -> Wording:
    """Kept on the message for a few turns, while later requests may look back at it."""
    message, turns = conversation.messages[turn], conversation.turns
    if _continues_a_request(conversation, turn):
        return _read(conversation.request(turn))
    wording: Wording | None = message.derived.get(Wording)
    if wording is None:
        wording = _read(message.text)
        if len(turns) < _TURNS_KEPT or turn >= turns[-_TURNS_KEPT]:
            message.derived[Wording] = wording
        if len(turns) > _TURNS_KEPT:
            conversation.messages[turns[-_TURNS_KEPT - 1]].derived.pop(Wording, None)
        message.derived[Manner] = wording.manner
    return wording


def manner_of(conversation: Conversation, turn: int) -> Manner:
    manner: Manner | None = conversation.messages[turn].derived.get(Manner)
    return wording_of(conversation, turn).manner if not manner or _continues_a_request(conversation, turn) else manner


def _continues_a_request(conversation: Conversation, turn: int) -> bool:
    return conversation.messages[turn - 1].role != "assistant" and conversation.request_at(turn) < turn


def _read(whole: str) -> Wording:
    text = edges(whole).strip()
    if is_small_talk(text):
        return Wording(Manner.COURTESY, text)
    said = [(sentence, asks(sentence)) for sentence in map(str.strip, sentences(text))]
    asking = " ".join([sentence for sentence, is_asking in said if is_asking]).lower()
    if refers_back(text) or (asking and _ASKS_OF_THE_PAST.search(asking)):
        return Wording(Manner.REFERS_BACK, text, said)
    return Wording(Manner.ASKS if asking else Manner.PLAIN, text, said)
