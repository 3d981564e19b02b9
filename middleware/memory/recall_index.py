"""BM25 over the dropped turns of one branch. Extending it at a cut leaves the old index as it was."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from middleware.history.conversation import Conversation
from middleware.retrieval import bm25
from middleware.text.blocks import spans
from middleware.text.sentences import lines, sentences
from middleware.text.terms import CODE_BYTES, codes, roots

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
_COST_POWER = 0.1
_USERS_POWER, _USERS_MOST = 0.5, 2.0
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


#: An entry, the codes of its terms, its rough tokens, and whether a user wrote it.
Indexed = tuple[Entry, bytes, float, bool]


@dataclass(frozen=True)
class RecallIndex:
    entries: list[Entry] = field(default_factory=list)
    #: Sorted. A dictionary of terms would cost more to copy at each cut than the new turns do to index.
    postings: NDArray[np.int64] = field(default_factory=lambda: np.zeros(0, np.int64))
    lengths: Scores = field(default_factory=lambda: np.zeros(0))
    #: Rough tokens of each entry, for ranking by value for money.
    costs: Scores = field(default_factory=lambda: np.zeros(0))
    #: Filled as entries are quoted: the line's exact tokens, by entry and language.
    quoted: dict[tuple[int, str], int] = field(default_factory=dict)
    #: For each entry: the place of its message among those indexed, and whether a user wrote it.
    owners: NDArray[np.int64] = field(default_factory=lambda: np.zeros(0, np.int64))
    by_user: NDArray[np.bool_] = field(default_factory=lambda: np.zeros(0, np.bool_))
    #: Filled as requests are read: the thing that each names, and how clearly.
    named: dict[str, tuple[float, int | None]] = field(default_factory=dict)

    @property
    def size(self) -> int:
        copied = sum([sys.getsizeof(entry.text) for entry in self.entries if not entry.whole])
        return self.postings.nbytes + 220 * len(self.entries) + copied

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
            found.append(terms)
            entries.append(entry)
            owners.append(owner)
            by_user.append(is_users)
            lengths.append(len(terms) // CODE_BYTES)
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

    @cached_property
    def users_weight(self) -> float:
        """Where replies are much longer than requests, they mostly restate and elaborate what the user said."""
        users = float(self.costs[self.by_user].sum())
        ratio = float(self.costs[~self.by_user].sum()) / max(users, 1)
        return min(max(float(ratio**_USERS_POWER), 1.0), _USERS_MOST)

    @cached_property
    def worths(self) -> Scores:
        """What a score is worth in each entry, given its length and its speaker."""
        return np.where(self.by_user, self.users_weight, 1.0) / (self.costs + 8) ** _COST_POWER

    def holders(self, wanted: Iterable[str]) -> list[int]:
        """How many entries hold each term."""
        counts: list[int] = self._spans(wanted)[1].tolist()
        return counts

    def rarity(self, holders: int) -> float:
        return float(self._rarities[holders])

    def scores(self, query: dict[str, float]) -> Scores:
        starts, holders = self._spans(query)
        numbers, gains = self._gains(starts, holders, self._rarities[holders] * list(query.values()))
        return np.bincount(numbers, gains, len(self.entries)).astype(np.float64, copy=False)

    def scores_of_each(self, queries: Sequence[Sequence[str]]) -> tuple[Scores, Scores]:
        """A row of scores for each query, and what an ordinary entry holding all its terms would score."""
        size, rows = len(self.entries), np.array([row for row, terms in enumerate(queries) for _ in terms])
        starts, holders = self._spans(chain.from_iterable(queries))
        numbers, gains = self._gains(starts, holders, weights := self._rarities[holders])
        cells = np.bincount(numbers + (size * rows).repeat(holders), gains, size * len(queries))
        wholes = np.bincount(rows, weights).astype(np.float64, copy=False)
        return cells.astype(np.float64, copy=False).reshape(-1, size), wholes

    def _spans(self, wanted: Iterable[str]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Where each term's postings start, and how many there are."""
        last = np.frombuffer(codes(wanted), np.int64) | _PLACE
        starts = self.postings.searchsorted(last - _PLACE)
        return starts, self.postings.searchsorted(last) - starts

    def _gains(
        self, starts: NDArray[np.int64], holders: NDArray[np.int64], weights: Scores
    ) -> tuple[NDArray[np.int64], Scores]:
        """For each posting of these terms, its entry and what it adds to that entry's score."""
        places = (starts + holders - holders.cumsum()).repeat(holders)
        packed = self.postings[places + np.arange(len(places))] & _PLACE
        numbers = packed >> _COUNT_BITS
        return numbers, bm25.gains(packed & _MAX_COUNT, self._norms[numbers], weights.repeat(holders))

    @cached_property
    def _rarities(self) -> Scores:
        """By the number of holders."""
        return bm25.rarity(len(self.entries), np.arange(len(self.entries) + 1)) ** _RARITY_POWER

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
            terms, tokens = codes(searched_terms(f"{message.content.name} {text}")), message.tokens * len(text)
            yield Entry(index, text, len(texts) == 1), terms, tokens / len(message.text), speaker == "user"


def searched_terms(text: str) -> list[str]:
    """People call code or a table by its kind, which its own text need not mention."""
    found = roots(text)
    if "\n" in text:
        found += _CODE_IS_CALLED * ("```" in text) + _A_TABLE_IS_CALLED * ("|\n|" in text)
    return found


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
            for sentence in lines(span.text) if by_line else sentences(span.text):
                for start in range(0, len(sentence), size):
                    piece = sentence[start : start + size]
                    if found[-1] and len(found[-1]) + len(piece) > size:
                        found.append("")
                    found[-1] += piece
    return [passage.strip("\n").rstrip() for passage in found if passage.strip()]
