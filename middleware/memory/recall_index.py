"""BM25 over the dropped turns of one branch. Extending it at a cut leaves the old index as it was."""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from middleware.history.conversation import Conversation
from middleware.retrieval import bm25
from middleware.text.blocks import spans
from middleware.text.sentences import sentences
from middleware.text.terms import roots

Scores = NDArray[np.float64]

#: A longer message is a document, and is searched passage by passage.
DOCUMENT_TOKENS = 400
_PASSAGE_TOKENS = 200
# Code or a table is searched and quoted in one piece up to this size.
_BLOCK_TOKENS = 2000
_SMALL_BLOCK = 60
_CODE_IS_CALLED, _A_TABLE_IS_CALLED = ["code", "script", "代码", "脚本"], ["tabl", "表", "表格"]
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


#: An entry, its terms, its rough tokens, and whether a user wrote it.
Indexed = tuple[Entry, Sequence[str], float, bool]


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
    #: For each entry: the place of its message among those indexed, and whether a user wrote it.
    owners: NDArray[np.int64] = field(default_factory=lambda: np.zeros(0, np.int64))
    by_user: NDArray[np.bool_] = field(default_factory=lambda: np.zeros(0, np.bool_))
    #: Filled as requests are read: the thing that each names, and how clearly.
    named: dict[str, tuple[float, int | None]] = field(default_factory=dict)

    @property
    def size(self) -> int:
        return self.postings.nbytes + 400 * len(self.entries) + 12 * int(self.costs.sum())

    def extended(self, conversation: Conversation, start: int, end: int, documents_only: bool) -> "RecallIndex":
        return self.with_entries(_entries(conversation, start, end, documents_only))

    def head(self, count: int) -> "RecallIndex":
        """The index as it was with its first `count` entries."""
        postings = self.postings[(self.postings & _PLACE) < count << _COUNT_BITS]
        whose = self.owners[:count], self.by_user[:count]
        return RecallIndex(self.entries[:count], postings, self.lengths[:count], self.costs[:count], {}, *whose)

    def with_entries(self, new: Iterable[Indexed]) -> "RecallIndex":
        entries, found, lengths, costs, owners, by_user = list(self.entries), [], [], [], [], []
        owner = int(self.owners[-1]) if entries else -1
        for entry, terms, tokens, is_users in new:
            owner += not entries or entries[-1].message != entry.message
            found.append(array("q", map(hash, terms)))
            entries.append(entry)
            owners.append(owner)
            by_user.append(is_users)
            lengths.append(len(terms))
            costs.append(tokens)
        numbers = np.arange(len(self.entries), len(entries)).repeat(lengths) << _COUNT_BITS
        added, counts = np.unique(np.frombuffer(b"".join(found), np.int64) & ~_PLACE | numbers, return_counts=True)
        postings = np.concatenate((self.postings, added | np.minimum(counts, _MAX_COUNT)))
        postings.sort(kind="stable")  # which merges the two sorted runs
        lengths_so_far, costs_so_far = np.append(self.lengths, lengths), np.append(self.costs, costs)
        whose = np.append(self.owners, np.array(owners, np.int64)), np.append(self.by_user, np.array(by_user, np.bool_))
        return RecallIndex(entries, postings, lengths_so_far, costs_so_far, dict(self.quoted), *whose)

    @cached_property
    def has_lines(self) -> bool:
        return any(entry.text.count("\n") > 1 or not entry.whole for entry in self.entries)

    @cached_property
    def starts(self) -> NDArray[np.int64]:
        """The first entry of each message."""
        return np.flatnonzero(np.diff(self.owners, prepend=-1))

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

    def scores_of_each(self, queries: Sequence[Sequence[str]]) -> tuple[Scores, Scores]:
        """Like `scores` with weights of one, as a row for each query. One pass costs a third of one for each."""
        size, sizes = len(self.entries), list(map(len, queries))
        lists = [self.postings[start:end] for start, end in self._spans(chain.from_iterable(queries))]
        holders = list(map(len, lists))
        weights, rows = np.array([_rarity(size, count) for count in holders]), np.arange(len(sizes)).repeat(sizes)
        packed = np.concatenate(lists) & _PLACE
        numbers = packed >> _COUNT_BITS
        gains = bm25.gains(packed & _MAX_COUNT, self._norms[numbers], weights.repeat(holders))
        cells = np.bincount(numbers + size * rows.repeat(holders), gains, size * len(sizes))
        return cells.astype(np.float64, copy=False).reshape(-1, size), np.bincount(rows, weights).astype(np.float64)

    def _spans(self, wanted: Iterable[str]) -> list[list[int]]:
        bounds = [(code & ~_PLACE, code | _PLACE) for code in map(hash, wanted)]
        spans: list[list[int]] = self.postings.searchsorted(bounds).tolist()
        return spans

    @cached_property
    def _norms(self) -> Scores:
        return bm25.norms(self.lengths, self.lengths.mean(), _B)


def _entries(conversation: Conversation, start: int, end: int, documents_only: bool) -> Iterator[Indexed]:
    for index in range(start, end):
        message = conversation.messages[index]
        said, speaker = message.said, conversation.speaker(index)
        if speaker == "system" or not said.strip() or (documents_only and message.tokens <= DOCUMENT_TOKENS):
            continue
        texts = passages(said, len(message.text) / message.tokens, speaker)
        for text in texts:
            # A speaker's name is a term of all that they say.
            terms, tokens = searched_terms(f"{message.content.name} {text}"), message.tokens * len(text)
            yield Entry(index, text, len(texts) == 1), terms, tokens / len(message.text), speaker == "user"


def searched_terms(text: str) -> list[str]:
    """People call code or a table by its kind, which its own text need not mention."""
    found = roots(text)
    if "\n" in text:
        found += _CODE_IS_CALLED * ("```" in text) + _A_TABLE_IS_CALLED * ("|\n|" in text)
    return found


@lru_cache(maxsize=8192)
def _rarity(entries: int, holders: int) -> float:
    return float(bm25.rarity(entries, holders) ** _RARITY_POWER)


def passages(text: str, characters_a_token: float, speaker: str) -> list[str]:
    """A short message is one passage, unless it is a user's words around a paste."""
    short = len(text) <= DOCUMENT_TOKENS * characters_a_token
    if short and (speaker != "user" or "\n" not in text):
        return [text]
    size, found = max(int(_PASSAGE_TOKENS * characters_a_token), 100), [""]
    for span in spans(text[:_MAX_INDEXED_CHARACTERS]):
        tokens = len(span.text) / characters_a_token
        if span.kind != "prose" and _SMALL_BLOCK < tokens <= _BLOCK_TOKENS and speaker != "tool":
            found += [span.text, ""]
        elif short or (span.kind != "prose" and tokens <= _SMALL_BLOCK):
            found[-1] += span.text
        else:
            by_line = span.kind != "prose" or speaker == "tool"
            for sentence in span.text.splitlines(keepends=True) if by_line else sentences(span.text):
                for start in range(0, len(sentence), size):
                    piece = sentence[start : start + size]
                    if found[-1] and len(found[-1]) + len(piece) > size:
                        found.append("")
                    found[-1] += piece
    return [passage.strip("\n").rstrip() for passage in found if passage.strip()]
