"""BM25 over the dropped turns of one branch. Extending it at a cut leaves the old index as it was."""

from array import array
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from middleware.history.conversation import Conversation
from middleware.retrieval import bm25
from middleware.text.sentences import sentences
from middleware.text.terms import terms
from middleware.wire.message import Message

Scores = NDArray[np.float64]

#: A longer message is a document, and is searched passage by passage.
DOCUMENT_TOKENS = 400
_PASSAGE_TOKENS = 200
_MAX_INDEXED_CHARACTERS = 2_000_000
_B = 0.75
# Rare words say more about which turn is meant than plain BM25 credits them with.
_RARITY_POWER = 1.3
# A posting is one integer: most of the term's hash, an entry's number, and the term's count in that entry.
_NUMBER_BITS, _COUNT_BITS = 22, 4
_PLACE = (1 << _NUMBER_BITS + _COUNT_BITS) - 1
_MAX_COUNT = (1 << _COUNT_BITS) - 1


class Entry(NamedTuple):
    message: int
    text: str
    whole: bool


@dataclass(frozen=True)
class RecallIndex:
    entries: list[Entry] = field(default_factory=list)
    #: Sorted. A dictionary of terms would cost more to copy at each cut than the new turns do to index.
    postings: NDArray[np.int64] = field(default_factory=lambda: np.zeros(0, np.int64))
    lengths: Scores = field(default_factory=lambda: np.zeros(0))
    #: Rough tokens of each entry, for ranking by value for money.
    costs: Scores = field(default_factory=lambda: np.zeros(0))
    #: Filled as entries are quoted: the line and its exact tokens, by entry and language.
    quoted: dict[tuple[int, str], tuple[str, int]] = field(default_factory=dict)

    @property
    def size(self) -> int:
        return self.postings.nbytes + 400 * len(self.entries) + 12 * int(self.costs.sum())

    def extended(self, conversation: Conversation, start: int, end: int, documents_only: bool) -> "RecallIndex":
        entries, found, lengths, costs = list(self.entries), [], [], []
        for index in range(start, end):
            message = conversation.messages[index]
            whole = message.tokens <= DOCUMENT_TOKENS
            if message.role == "system" or not message.text.strip() or (documents_only and whole):
                continue
            for text in [message.text] if whole else _passages(message):
                found.append(own := array("q", map(hash, terms(text))))
                entries.append(Entry(index, text, whole))
                lengths.append(len(own))
                costs.append(message.tokens * len(text) / len(message.text))
        numbers = np.arange(len(self.entries), len(entries)).repeat(lengths) << _COUNT_BITS
        added, counts = np.unique(np.frombuffer(b"".join(found), np.int64) & ~_PLACE | numbers, return_counts=True)
        postings = np.concatenate((self.postings, added | np.minimum(counts, _MAX_COUNT)))
        postings.sort(kind="stable")  # which merges the two sorted runs
        lengths_so_far, costs_so_far = np.append(self.lengths, lengths), np.append(self.costs, costs)
        return RecallIndex(entries, postings, lengths_so_far, costs_so_far, dict(self.quoted))

    def holders(self, wanted: Iterable[str]) -> list[int]:
        """How many entries hold each term."""
        return [end - start for start, end in self._spans(wanted)]

    def rarity(self, holders: int) -> float:
        return _rarity(len(self.entries), holders)

    def scores(self, query: dict[str, float]) -> tuple[Scores, float]:
        """Each entry's score, and what an ordinary entry holding every term would score."""
        size, lists = len(self.entries), [self.postings[start:end] for start, end in self._spans(query)]
        holders = list(map(len, lists))
        weights = [weight * _rarity(size, count) for weight, count in zip(query.values(), holders, strict=True)]
        if not any(holders):
            return np.zeros(size), sum(weights)
        packed = np.concatenate(lists) & _PLACE
        numbers, counts = packed >> _COUNT_BITS, packed & _MAX_COUNT
        gains = bm25.gains(counts, self._norms[numbers], np.array(weights).repeat(holders))
        return np.bincount(numbers, gains, size).astype(np.float64, copy=False), sum(weights)

    def _spans(self, wanted: Iterable[str]) -> list[list[int]]:
        bounds = [(code & ~_PLACE, code | _PLACE) for code in map(hash, wanted)]
        spans: list[list[int]] = self.postings.searchsorted(bounds).tolist()
        return spans

    @cached_property
    def _norms(self) -> Scores:
        return bm25.norms(self.lengths, self.lengths.mean(), _B)


@lru_cache(maxsize=8192)
def _rarity(entries: int, holders: int) -> float:
    return float(bm25.rarity(entries, holders) ** _RARITY_POWER)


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
