"""Which of the user's sentences stay when not all fit."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from middleware.memory.record_pieces import Part, Piece
from middleware.text.terms import CODE_BYTES

Integers = NDArray[np.int64]

_FRESH, _FRESH_TERMS = 5.0, 5
_SHARED = 0.1
_FIRST = 2.0
_LENGTH_POWER = 0.4
_NEWER = 0.15
_REPEATED = 0.1
# The low bits of a term's code give way to a message's number, or hold a count.
_LOW_BITS = 20
_LOW = (1 << _LOW_BITS) - 1


class Holders(NamedTuple):
    """For each term, how many of the user's messages hold it."""

    #: Sorted: most of each term's code, and its count. A Counter of strings would outweigh the conversation.
    tallies: Integers = np.zeros(0, np.int64)
    messages: int = 0

    def plus(self, messages: Iterable[Iterable[Part]]) -> "Holders":
        said = [terms for parts in messages if (terms := b"".join([part.terms for part in parts]))]
        if not said:
            return self
        numbers = np.arange(len(said)).repeat([len(terms) // CODE_BYTES for terms in said])
        held = np.sort(_codes(said) | numbers)
        codes, counts = np.unique(held[np.diff(held, prepend=0) != 0] & ~_LOW, return_counts=True)
        places, tallies = self.tallies.searchsorted(codes), np.append(self.tallies, 0)
        known = tallies[places] & ~_LOW == codes
        tallies[places[known]] += counts[known]
        return Holders(np.insert(tallies[:-1], places[~known], (codes + counts)[~known]), self.messages + len(said))

    def of(self, codes: Integers) -> Integers:
        return self.tallies[self.tallies.searchsorted(codes)] & _LOW


def by_worth(pieces: Sequence[Piece], holders: Holders) -> list[Piece]:
    """Best first, and then the labels, newest first."""
    words = [piece for piece in pieces if piece.part.standing is not None]
    labels = [piece for piece in reversed(pieces) if piece.part.standing is None]
    if not words:
        return labels
    texts, tokens, standings, terms = zip(*[piece.part for piece in words], strict=True)
    messages = np.array([piece.message for piece in words])
    own = np.array(standings) + _FRESH * _freshness(terms, holders) ** 2
    opens = np.diff(messages, prepend=-1) != 0
    best = np.maximum.reduceat(own, np.flatnonzero(opens))[opens.cumsum() - 1]
    worth = (1 - _SHARED) * own + _SHARED * best + _FIRST * (messages == pieces[0].message)
    worth *= (1 + _NEWER * messages / (pieces[-1].message + 1)) / (np.array(tokens) + 4) ** _LENGTH_POWER
    said_again = np.full(len(words), True)
    said_again[list(dict(zip(map(str.strip, texts), range(len(words)), strict=True)).values())] = False
    worth[said_again] *= _REPEATED
    return [*map(words.__getitem__, np.argsort(-worth, kind="stable").tolist()), *labels]


def _freshness(terms: Sequence[bytes], holders: Holders) -> NDArray[np.float64]:
    """From 0 to 1, by a part's rarest terms. What a user says once is worth more than what they say all the time."""
    sizes = np.array(list(map(len, terms))) // CODE_BYTES
    owners = np.arange(len(terms)).repeat(sizes)
    counts = np.sort(owners << _LOW_BITS | holders.of(_codes(terms))) & _LOW
    rarest = np.arange(len(owners)) - (sizes.cumsum() - sizes)[owners] < _FRESH_TERMS
    rarity = 1 - np.log(counts[rarest]) / (math.log(holders.messages + 1) or 1.0)
    return np.bincount(owners[rarest], rarity, len(terms)) / _FRESH_TERMS


def _codes(terms: Sequence[bytes]) -> Integers:
    return np.frombuffer(b"".join(terms), np.int64) & ~_LOW
