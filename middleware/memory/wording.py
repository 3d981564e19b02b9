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
_ASKS_OF_THE_PAST = Phrases("did (?:i|we|you|my|our)", *each("have|had|was|were", " (?:i|we)"), then=r"\b")


class Manner(Enum):
    """Each with its words for the log, and the part of the purse that such a turn draws."""

    COURTESY = "thanks or greets", 1 / 100
    PLAIN = "says something", 1 / 14
    ASKS = "asks for something", 1 / 10
    REFERS_BACK = "refers back", 1 / 3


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

    @property
    def reason(self) -> str:
        return str(self.manner.value[0])

    @property
    def draws(self) -> float:
        return float(self.manner.value[1])

    def sentences(self) -> list[Sentence]:
        """Those that hold a term. Of many, the first few and the last few."""
        if self._sentences is None:
            found = [Sentence(own, asks) for text, asks in self._said if (own := tuple(dict.fromkeys(roots(text))))]
            half = _MAX_SENTENCES // 2
            self._sentences = found if len(found) <= _MAX_SENTENCES else [*found[:half], *found[-half:]]
        return self._sentences


def wording_of(conversation: Conversation, turn: int) -> Wording:
    message = conversation.messages[turn]
    if conversation.messages[turn - 1].role != "assistant" and conversation.request_at(turn) < turn:
        return _read(conversation.request(turn))
    if "wording" not in message.derived:
        message.derived["wording"] = _read(message.text)
    wording: Wording = message.derived["wording"]
    return wording


def _read(whole: str) -> Wording:
    text = edges(whole).strip()
    if is_small_talk(text):
        return Wording(Manner.COURTESY, text)
    said = [(sentence, asks(sentence)) for sentence in map(str.strip, sentences(text))]
    asking = " ".join([sentence for sentence, is_asking in said if is_asking]).lower()
    if refers_back(text) or (asking and _ASKS_OF_THE_PAST.search(asking)):
        return Wording(Manner.REFERS_BACK, text, said)
    return Wording(Manner.ASKS if asking else Manner.PLAIN, text, said)
