"""What is stored to search a passage by, and how a search finds its candidates without reading every match."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from middleware.retrieval import bm25
from middleware.text.terms import terms

Hashes = NDArray[np.uint32]
Ids = NDArray[np.int64]
Values = NDArray[np.float64]

#: A passage's distinct terms. `named` marks those of its title.
ENTRY = np.dtype([("hash", "<u4"), ("count", "u1"), ("named", "?")])
_HOLDERS = np.dtype([("hash", "<u4"), ("share", "<f4")])
_TITLE_WEIGHT = 3
_ASIDE = re.compile(r"[(（][^()（）]*[)）]")
# With fewer passages, a word that most of them hold may still be a rare word.
_FEWEST_PASSAGES = 30
# The work allowed for each half of a query, in postings. Looking a term up at all costs as much as reading some.
_POSTINGS, _LOOKUP = 16_000, 200
_ALWAYS_READ = 2
_STRESSED_WEIGHT = 1.6
_CANDIDATES = 24


def hashed(words: Iterable[str]) -> Hashes:
    return np.array([crc32(word.encode()) for word in words], np.uint32)


def encode(title: str, text: str) -> bytes:
    hashes, counts = np.unique(hashed(terms(title) * _TITLE_WEIGHT + terms(text)), return_counts=True)
    entries = np.zeros(len(hashes), ENTRY)
    entries["hash"], entries["count"] = hashes, np.minimum(counts, 255)
    # People leave out "(2019 edition)" when they name a document.
    entries["named"] = places(np.unique(hashed(terms(_ASIDE.sub(" ", title)))), hashes)[1]
    return entries.tobytes()


def by_stress(encoded: bytes) -> tuple[Hashes, Hashes]:
    """The terms that a passage only mentions, and those that it is about. The index keeps them apart."""
    entries = np.frombuffer(encoded, ENTRY)
    stressed = entries["count"] >= _TITLE_WEIGHT
    return entries["hash"][~stressed], entries["hash"][stressed]


def places(known: Hashes, wanted: Hashes) -> tuple[Ids, NDArray[np.bool_]]:
    """Where each of `wanted` is in the sorted `known`, and whether it is there at all."""
    if not len(known):
        return np.zeros(len(wanted), np.int64), np.zeros(len(wanted), np.bool_)
    found = np.minimum(np.searchsorted(known, wanted), len(known) - 1)
    return found, known[found] == wanted


def summarise(sample: Sequence[bytes]) -> bytes:
    """The sample's size and mean length, then the share of it that holds each term seen more than once."""
    entries = np.frombuffer(b"".join(sample), ENTRY)
    hashes, counts = np.unique(entries["hash"], return_counts=True)
    table, size = np.zeros(1 + np.count_nonzero(counts > 1), _HOLDERS), max(len(sample), 1)
    table[0] = size, entries["count"].sum() / size
    table["hash"][1:], table["share"][1:] = hashes[counts > 1], counts[counts > 1] / size
    return table.tobytes()


@dataclass(frozen=True, slots=True)
class Statistics:
    passages: int
    sampled: int
    mean_length: float
    hashes: Hashes
    shares: Values

    @classmethod
    def read(cls, summary: bytes, passages: int) -> "Statistics":
        table = np.frombuffer(summary, _HOLDERS)
        sampled, mean_length = table[0].item()
        return cls(passages, sampled, max(mean_length, 1), table["hash"][1:].copy(), table["share"][1:].astype(float))

    @property
    def unit(self) -> float:
        """About what one word is worth that only one passage holds."""
        return float(np.log(max(self.passages, _FEWEST_PASSAGES)))

    def holders(self, hashes: Hashes) -> Values:
        found, known = places(self.hashes, hashes)
        holders = np.full(len(hashes), max(self.passages / self.sampled / 2, 1))
        holders[known] = self.shares[found[known]] * self.passages
        return holders

    def rarity(self, hashes: Hashes) -> Values:
        return bm25.rarity(max(self.passages, _FEWEST_PASSAGES), self.holders(hashes))


def worth_reading(statistics: Statistics, hashes: Hashes, weights: Values) -> dict[int, float]:
    """The most telling terms whose postings fit the budget, with their worth. The others count only in the ranking."""
    worth, costs = weights * statistics.rarity(hashes), statistics.holders(hashes) + _LOOKUP
    order = np.argsort(-worth, kind="stable")[: np.count_nonzero(worth)]
    order = order[: max(int(np.searchsorted(np.cumsum(costs[order]), _POSTINGS)), _ALWAYS_READ)]
    return dict(zip(hashes[order].tolist(), worth[order].tolist(), strict=True))


def candidates(
    postings: Mapping[int, tuple[Ids, Ids]], *queries: dict[int, float], allowed: Ids | None = None
) -> list[int]:
    """The best passages for the first of `queries`, and for each further one added to it."""
    everything = np.concatenate([np.zeros(0, np.int64), *(ids for pair in postings.values() for ids in pair)])
    if not len(everything):
        return []
    first = everything.min()
    scores, chosen = np.zeros(everything.max() - first + 1), set()
    for query in filter(None, queries):
        lists = [ids for term in query for ids in postings[term]]
        weights = np.repeat(np.outer(list(query.values()), (1, _STRESSED_WEIGHT)), [len(ids) for ids in lists])
        scores += np.bincount(np.concatenate(lists) - first, weights, len(scores))
        matched = np.flatnonzero(scores > 0)
        if allowed is not None:
            matched = matched[np.isin(matched + first, allowed)]
        if len(matched) > _CANDIDATES:
            values = scores[matched]
            matched = matched[values >= np.partition(values, -_CANDIDATES)[-_CANDIDATES]]
        chosen.update((matched[np.argsort(-scores[matched], kind="stable")[:_CANDIDATES]] + first).tolist())
    return sorted(chosen)
