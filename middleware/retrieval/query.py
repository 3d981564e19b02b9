"""From a conversation to what to search for. A follow-up borrows its subject from earlier turns."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from middleware.codec import fingerprint, printable
from middleware.history.conversation import Conversation
from middleware.retrieval.index import Hashes, Values, hashed
from middleware.text.frequency import information
from middleware.text.intent import asking_sentences, edges, is_small_talk
from middleware.text.terms import STOP_CHARACTERS, folded, terms
from middleware.text.topics import relation

_EARLIER_MESSAGES = 10
_SYNONYM_WEIGHT = 0.7
# A pair of characters that holds a function word is seldom a word.
_HALF_WORD_WEIGHT = 0.5
# Any passage holds some of a question's single characters by chance.
_CHARACTER_WEIGHT = 0.4
_SUBJECT_CHARACTERS = 200
_POINTS_BACK = re.compile(
    r"\b(?:its?|they|them|their|he|him|his|she|her|th(?:is|at|ese|ose))\b|[它他她该該此这這那]|呢\W*$", re.IGNORECASE
)
_YOU = re.compile(r"\b(?:yours?|you|u)\b|[你您](?!们)", re.IGNORECASE)
_ME = re.compile(r"\b(?:i|me|my|mine)\b|我", re.IGNORECASE)
_UNSPACED = re.compile("[\u3040-\ud7af]")
# Each character of an unspaced script is in two pairs.
_OVERLAP = 0.5


class Manner(NamedTuple):
    """How a message is put, whatever its subject."""

    asks: bool
    about_you: bool
    about_me: bool


class Synonyms:
    def __init__(self, groups: Mapping[str, Sequence[str]]) -> None:
        self._usual = {folded(word): folded(usual) for usual, words in groups.items() for word in (*words, usual)}
        self._others = {folded(usual): terms(" ".join(words)) for usual, words in groups.items()}
        words = "|".join(map(re.escape, sorted(filter(str.strip, self._usual), key=len, reverse=True)))
        # Only Latin letters need a word's edge.
        edge = "(?:(?<![a-z0-9])|(?![a-z0-9]))"
        self._pattern = re.compile(f"{edge}({words})s?{edge}") if words else None

    def apply(self, text: str) -> tuple[list[str], list[str]]:
        """The terms of `text` with each synonym in its usual form, and those of the other forms."""
        if self._pattern is None:
            return terms(text), []
        others: list[str] = []

        def usual(match: re.Match[str]) -> str:
            others.extend(self._others[self._usual[match[1]]])
            return self._usual[match[1]]

        return terms(self._pattern.sub(usual, folded(text))), others


@dataclass(frozen=True, slots=True)
class Query:
    question: str
    #: The question after the turns that it leans on, for a model or a search service.
    standalone: str
    #: Sorted. The arrays below have a column for each.
    hashes: Hashes
    #: The question's own terms, as a passage should cover them.
    asked: Values
    #: Those and their synonyms, as they count in the ranking.
    weights: Values
    #: A row for each earlier message, the latest first: 1 where it holds the term.
    earlier: Values
    #: A pronoun stands for its subject.
    points_back: bool
    #: How much each of its own terms says, in the language at large.
    information: Values
    manner: Manner

    @property
    def key(self) -> bytes:
        """The same for every wording with the same terms."""
        arrays = self.hashes, self.asked, self.weights, self.earlier
        return fingerprint(*(array.tobytes() for array in arrays), bytes((self.points_back, *self.manner)))


def spoken_before(conversation: Conversation) -> list[tuple[str, str]]:
    """The speaker and text of the last messages before the current turn. Tool traffic is no subject."""
    turn = conversation.current_turn
    indexes = range(max(turn - 4 * _EARLIER_MESSAGES, conversation.lead), turn)
    spoken = [(conversation.speaker(index), edges(conversation.messages[index].text)) for index in indexes]
    return [(speaker, text) for speaker, text in spoken if speaker in ("user", "assistant") and text.strip()]


def make_query(question: str, before: Sequence[tuple[str, str]], synonyms: Synonyms) -> Query:
    question = edges(question)
    before = _same_subject(question, before[-_EARLIER_MESSAGES:])
    own, others = synonyms.apply(question)
    earlier = [hashed(set(synonyms.apply(text)[0])) for _, text in reversed(before)]
    hashes = np.unique(np.concatenate([hashed(own), hashed(others), *earlier]))
    asked, weights, rows = np.zeros(len(hashes)), np.zeros(len(hashes)), np.zeros((len(earlier), len(hashes)))
    weights[np.searchsorted(hashes, hashed(others))] = _SYNONYM_WEIGHT
    columns = np.searchsorted(hashes, hashed(own))
    weights[columns] = [1 if STOP_CHARACTERS.isdisjoint(term) else _HALF_WORD_WEIGHT for term in own]
    asked[columns] = weights[columns] * [_CHARACTER_WEIGHT if len(term) == 1 else 1 for term in own]
    for row, held in zip(rows, earlier, strict=True):
        row[np.searchsorted(hashes, held)] = 1
    asks = [text[:_SUBJECT_CHARACTERS] for speaker, text in before if speaker == "user" and not is_small_talk(text)]
    standalone = printable("\n".join([*asks[-2:], question]))
    says = np.zeros(len(hashes))
    says[columns] = asked[columns] * information(own) * [_OVERLAP if _UNSPACED.match(term) else 1 for term in own]
    manner = Manner(bool(asking_sentences(question)), bool(_YOU.search(question)), bool(_ME.search(question)))
    points_back = bool(earlier and _POINTS_BACK.search(question))
    return Query(printable(question), standalone, hashes, asked, weights, rows, points_back, says, manner)


def _same_subject(question: str, before: Sequence[tuple[str, str]]) -> Sequence[tuple[str, str]]:
    return () if relation(question, [text for _, text in before]) in ("switch", "stands_alone") else before
