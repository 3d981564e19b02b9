"""BM25 over the dropped turns of one branch. Extending it at a cut leaves the old index as it was."""

import math
from array import array
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from middleware.conversation import Conversation
from middleware.message import Message
from middleware.text.sentences import sentences
from middleware.text.terms import terms

Scores = NDArray[np.float64]

#: A longer message is a document, and is searched passage by passage.
DOCUMENT_TOKENS = 400
_PASSAGE_TOKENS = 200
_MAX_INDEXED_CHARACTERS = 2_000_000
_K1, _B = 1.2, 0.75
# Rare words say more about which turn is meant than plain BM25 credits them with.
_RARITY_POWER = 1.3
# A posting packs an entry's number with the term's count in it.
_COUNT_BITS = 4
_MAX_COUNT = (1 << _COUNT_BITS) - 1


class Entry(NamedTuple):
    message: int
    text: str
    whole: bool


@dataclass(frozen=True, slots=True)
class RecallIndex:
    entries: list[Entry] = field(default_factory=list)
    postings: dict[str, bytes] = field(default_factory=dict)
    lengths: Scores = field(default_factory=lambda: np.zeros(0))
    #: Rough tokens of each entry, for ranking by value for money.
    costs: Scores = field(default_factory=lambda: np.zeros(0))
    #: Filled as entries are quoted: the line and its exact tokens, by entry and language.
    quoted: dict[tuple[int, str], tuple[str, int]] = field(default_factory=dict)

    @property
    def size(self) -> int:
        return 160 * len(self.postings) + 400 * len(self.entries) + 12 * int(self.costs.sum())

    def extended(self, conversation: Conversation, start: int, end: int, documents_only: bool) -> "RecallIndex":
        entries, lengths, costs = list(self.entries), [], []
        added: defaultdict[str, array[int]] = defaultdict(lambda: array("i"))
        for index in range(start, end):
            message = conversation.messages[index]
            whole = message.tokens <= DOCUMENT_TOKENS
            if message.role == "system" or not message.text.strip() or (documents_only and whole):
                continue
            for text in [message.text] if whole else _passages(message):
                found = terms(text)
                number = len(entries) << _COUNT_BITS
                for term, count in Counter(found).items():
                    added[term].append(number | min(count, _MAX_COUNT))
                entries.append(Entry(index, text, whole))
                lengths.append(len(found))
                costs.append(message.tokens * len(text) / len(message.text))
        postings = dict(self.postings)
        for term, numbers in added.items():
            postings[term] = postings.get(term, b"") + numbers.tobytes()
        return RecallIndex(
            entries,
            postings,
            np.append(self.lengths, lengths),
            np.append(self.costs, costs),
            dict(self.quoted),
        )

    def rarity(self, term: str) -> float:
        holders = len(self.postings.get(term, b"")) // 4
        return float(math.log(1 + (len(self.entries) - holders + 0.5) / (holders + 0.5)) ** _RARITY_POWER)

    def scores(self, query: dict[str, float]) -> Scores:
        known = [term for term in query if term in self.postings]
        if not known:
            return np.zeros(len(self.entries))
        lists = [self.postings[term] for term in known]
        packed = np.frombuffer(b"".join(lists), dtype=np.int32)
        weights = np.repeat([query[term] * self.rarity(term) for term in known], [len(x) // 4 for x in lists])
        numbers, counts = packed >> _COUNT_BITS, packed & _MAX_COUNT
        norms = _K1 * (1 - _B) + self.lengths[numbers] * (_K1 * _B * len(self.entries) / self.lengths.sum())
        gains = weights * counts * (_K1 + 1) / (counts + norms)
        return np.bincount(numbers, gains, len(self.entries)).astype(np.float64, copy=False)


def _passages(message: Message) -> list[str]:
    size = max(len(message.text) * _PASSAGE_TOKENS // message.tokens, 100)
    passages = [""]
    for sentence in sentences(message.text[:_MAX_INDEXED_CHARACTERS]):
        for start in range(0, len(sentence), size):
            piece = sentence[start : start + size]
            if passages[-1] and len(passages[-1]) + len(piece) > size:
                passages.append("")
            passages[-1] += piece
    return [passage.strip() for passage in passages if passage.strip()]
