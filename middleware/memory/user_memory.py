"""What is remembered of one user: ranked as the record ranks, and searched as recall searches."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from operator import attrgetter

import numpy as np

from middleware.memory.recall_index import Entry, Indexed, RecallIndex, Scores, passages, searched_terms
from middleware.memory.recall_ranking import best_first, match, rank
from middleware.memory.record_pieces import Part, Piece, users_parts
from middleware.memory.record_ranking import Holders, by_worth
from middleware.memory.user_items import Item
from middleware.memory.wording import Sentence
from middleware.text.terms import CODE_BYTES, codes
from middleware.text.tokens import Tokenizer

# Only so many items compete for the opening, so that its cost does not grow with the memory.
_WEIGHTIEST, _LATEST = 250, 100
_MOST_MATCHES = 400
_NUMBER = attrgetter("number")


@dataclass(frozen=True, slots=True)
class Read:
    """An item, taken apart."""

    item: Item
    parts: tuple[Part, ...]
    #: What the parts leave out of a paste. It can be recalled, but opens no conversation.
    pasted: tuple[Part, ...]

    @classmethod
    def of(cls, item: Item, tokenizer: Tokenizer) -> "Read":
        text, density = item.text, item.tokens / len(item.text)
        parts, pasted = users_parts(tokenizer, text, item.tokens), []
        if any(part.standing is None for part in parts):
            kept = "".join([part.text for part in parts])
            for passage in passages(text, 1 / density, "user"):
                if passage not in kept:
                    terms = codes(searched_terms(passage))
                    pasted.append(Part(f"\n{passage}\n", round(len(passage) * density), 0, terms))
        return cls(item, parts, tuple(pasted))

    @property
    def number(self) -> int:
        return self.item.number

    @property
    def weight(self) -> float:
        return max([(part.standing or 0) + min(len(part.terms) // CODE_BYTES, 4) / 4 for part in self.parts], default=0)

    def piece(self, place: int) -> Piece:
        return Piece(self.item.number, place, len(self.parts), (*self.parts, *self.pasted)[place])


@dataclass(frozen=True, slots=True)
class Remembered:
    #: Stands for the user, and for what has been deleted.
    edition: tuple[bytes, str]
    reads: list[Read] = field(default_factory=list)
    index: RecallIndex = field(default_factory=RecallIndex)
    #: Of each entry of the index, its place among its item's parts.
    places: list[int] = field(default_factory=list)
    weights: Scores = field(default_factory=lambda: np.zeros(0))
    #: By item: the tokens of those before it.
    totals: list[int] = field(default_factory=lambda: [0])
    by_app: tuple[Read, ...] = ()

    def extended(self, new: Sequence[Read]) -> "Remembered":
        places, totals = list(self.places), list(self.totals)

        def entries() -> Iterator[Indexed]:
            for read in new:
                totals.append(totals[-1] + read.item.tokens)
                for place, part in enumerate((*read.parts, *read.pasted)):
                    if part.standing is not None:
                        places.append(place)
                        yield Entry(read.number, part.text, False), part.terms, part.tokens, True

        index, weights = self.index.with_entries(entries()), np.append(self.weights, [read.weight for read in new])
        by_app = (*self.by_app, *(read for read in new if read.item.by_app))
        return Remembered(self.edition, [*self.reads, *new], index, places, weights, totals, by_app)

    def up_to(self, number: int) -> "Remembered":
        if (count := self.count(number)) == len(self.reads):
            return self
        entries = bisect_right(self.index.entries, number, key=attrgetter("message"))
        by_app = tuple(read for read in self.by_app if read.number <= number)
        kept = (self.places[:entries], self.weights[:count], self.totals[: count + 1], by_app)
        return Remembered(self.edition, self.reads[:count], self.index.head(entries), *kept)

    def count(self, number: int) -> int:
        """How many items there are up to this one."""
        return bisect_right(self.reads, number, key=_NUMBER)

    def read(self, number: int) -> Read:
        return self.reads[bisect_left(self.reads, number, key=_NUMBER)]

    def standing(self, number: int) -> list[Piece]:
        """The statements up to this item, best first. What the app wrote comes before the rest."""
        count = self.count(number)
        newest_first = best_first(self.weights[:count][::-1], _WEIGHTIEST)
        places = sorted({*(count - 1 - place for place in newest_first), *range(max(count - _LATEST, 0), count)})
        said = [read for place in places if not (read := self.reads[place]).item.by_app]
        holders = Holders().plus(read.parts for read in said)
        pieces = [piece for read in said for piece in _statements(read)]
        return [*self.written_by_app(0, number), *by_worth(pieces, holders)]

    def written_by_app(self, after: int, until: int) -> list[Piece]:
        """Newest first."""
        return [piece for read in self.by_app[::-1] if after < read.number <= until for piece in _statements(read)]

    def matching(self, request: Sequence[Sentence]) -> tuple[Iterator[Piece], float]:
        """Best first, and how well the best one matches, from 0 to 1."""
        if not self.places or not (matched := match(self.index, request)).strength:
            return iter(()), 0.0
        order = rank(self.index, matched, request, None, latest=False, most=_MOST_MATCHES)
        return (self.read(self.index.entries[at].message).piece(self.places[at]) for at in order), matched.strength


def _statements(read: Read) -> list[Piece]:
    parts = read.parts
    return [Piece(read.number, at, len(parts), part) for at, part in enumerate(parts) if part.standing is not None]
