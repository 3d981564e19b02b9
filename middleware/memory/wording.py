"""What a request's wording says of its need for the past. It moves the allowance; the search is made regardless."""

import re
from enum import Enum
from typing import NamedTuple

from middleware.history.conversation import Conversation
from middleware.text.intent import asking_sentences, edges, is_small_talk, refers_back
from middleware.text.sentences import sentences
from middleware.text.terms import roots

_MAX_SENTENCES = 8
_ASKS_OF_THE_PAST = re.compile(r"\b(?:did (?:i|we|you|my|our)|(?:have|had|was|were) (?:i|we))\b", re.IGNORECASE)


class Manner(Enum):
    """Each with its words for the log, and the part of the purse that such a turn draws."""

    COURTESY = "thanks or greets", 1 / 100
    PLAIN = "says something", 1 / 14
    ASKS = "asks for something", 1 / 10
    REFERS_BACK = "refers back", 1 / 3


class Sentence(NamedTuple):
    terms: tuple[str, ...]
    asks: bool


class Wording(NamedTuple):
    manner: Manner
    text: str

    @property
    def reason(self) -> str:
        return str(self.manner.value[0])

    @property
    def draws(self) -> float:
        return float(self.manner.value[1])

    def sentences(self) -> list[Sentence]:
        """Those that hold a term. Of many, the first few and the last few."""
        asking, said = set(asking_sentences(self.text)), [text.strip() for text in sentences(self.text)]
        found = [Sentence(own, text in asking) for text in said if (own := tuple(dict.fromkeys(roots(text))))]
        half = _MAX_SENTENCES // 2
        return found if len(found) <= _MAX_SENTENCES else [*found[:half], *found[-half:]]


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
    manner = (
        Manner.REFERS_BACK
        if refers_back(text) or _ASKS_OF_THE_PAST.search(text)
        else Manner.ASKS
        if asking_sentences(text)
        else Manner.PLAIN
    )
    return Wording(manner, text)
