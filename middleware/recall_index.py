"""BM25 over the dropped turns of one branch. Extending it at a cut leaves the old index as it was."""

import math
from array import array
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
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


@dataclass(frozen=True)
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
        added: defaultdict[str, list[int]] = defaultdict(list)
        for index in range(start, end):
            message = conversation.messages[index]
            whole = message.tokens <= DOCUMENT_TOKENS
            if message.role == "system" or not message.text.strip() or (documents_only and whole):
                continue
            for text in [message.text] if whole else _passages(message):
                found = terms(text)
                number = len(entries) << _COUNT_BITS
                for term, count in Counter(found).items():
                    added[term].append(number | (count if count < _MAX_COUNT else _MAX_COUNT))
                entries.append(Entry(index, text, whole))
                lengths.append(len(found))
                costs.append(message.tokens * len(text) / len(message.text))
        postings = dict(self.postings)
        for term, numbers in added.items():
            postings[term] = postings.get(term, b"") + array("i", numbers).tobytes()
        return RecallIndex(
            entries,
            postings,
            np.append(self.lengths, lengths),
            np.append(self.costs, costs),
            dict(self.quoted),
        )

    def rarity(self, term: str) -> float:
        return _rarity(len(self.entries), len(self.postings.get(term, b"")) // 4)

    def scores(self, query: dict[str, float]) -> tuple[Scores, float]:
        """Each entry's score, and what an ordinary entry holding every term would score."""
        size = len(self.entries)
        lists = [self.postings.get(term, b"") for term in query]
        holders = [len(postings) >> 2 for postings in lists]
        weights = [weight * _rarity(size, count) for weight, count in zip(query.values(), holders, strict=True)]
        if not any(holders):
            return np.zeros(size), sum(weights)
        packed = np.frombuffer(b"".join(lists), dtype=np.int32)
        numbers, counts = packed >> _COUNT_BITS, packed & _MAX_COUNT
        gains = np.array(weights).repeat(holders) * (_K1 + 1) * counts / (counts + self._norms[numbers])
        return np.bincount(numbers, gains, size).astype(np.float64, copy=False), sum(weights)

    @cached_property
    def _norms(self) -> Scores:
        norms: Scores = _K1 * (1 - _B + _B * self.lengths / self.lengths.mean())
        return norms


@lru_cache(maxsize=8192)
def _rarity(entries: int, holders: int) -> float:
    return float(math.log(1 + (entries - holders + 0.5) / (holders + 0.5)) ** _RARITY_POWER)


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
