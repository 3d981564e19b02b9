"""Which of the user's sentences stay when not all fit."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from middleware.memory.record_pieces import Part

_FRESH, _FRESH_TERMS = 5.0, 5
_SHARED = 0.1
_FIRST = 2.0
_LENGTH_POWER = 0.4
_NEWER = 0.15


class Piece(NamedTuple):
    message: int
    #: Its place among the `of` parts of its message.
    place: int
    of: int
    part: Part


@dataclass(slots=True)
class Holders:
    #: For each term, how many of the user's messages hold it.
    counts: Counter[str] = field(default_factory=Counter)
    messages: int = 0

    def add(self, parts: Iterable[Part]) -> None:
        if said := set[str]().union(*[part.terms for part in parts]):
            self.counts.update(said)
            self.messages += 1

    def copy(self) -> "Holders":
        return Holders(self.counts.copy(), self.messages)


def by_worth(pieces: Sequence[Piece], holders: Holders) -> list[Piece]:
    """Best first. What a user says once is worth more than what they say all the time, in any language."""
    rarest, count_of = math.log(holders.messages + 1) or 1.0, holders.counts.__getitem__
    latest = {piece.part.text.strip(): piece for piece in pieces}
    words, labels, worths = [], [], []
    for message, group in groupby(pieces, attrgetter("message")):
        own = []
        for piece in group:
            if (standing := piece.part.standing) is None:
                labels.append(piece)
                continue
            counts = sorted(map(count_of, piece.part.terms))[:_FRESH_TERMS]
            fresh = (len(counts) - math.log(math.prod(counts)) / rarest) / _FRESH_TERMS
            own.append((standing + _FRESH * fresh * fresh, piece))
        if not own:
            continue
        shared = _SHARED * max(own)[0] + _FIRST * (message == pieces[0].message)
        newer = 1 + _NEWER * message / (pieces[-1].message + 1)
        for score, piece in own:
            worth = ((1 - _SHARED) * score + shared) * newer / (piece.part.tokens + 4) ** _LENGTH_POWER
            worths.append(worth if latest[piece.part.text.strip()] is piece else worth / 10)
            words.append(piece)
    return [words[at] for at in sorted(range(len(words)), key=worths.__getitem__, reverse=True)] + labels[::-1]


def that_fit(ranked: list[Piece], room: float) -> list[Piece]:
    kept = []
    for piece in ranked:
        if (tokens := piece.part.tokens + (piece.of > 1)) <= room:
            kept.append(piece)
            room -= tokens
    return kept
