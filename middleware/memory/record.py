"""The record: the user's dropped messages word for word, in chapters that stay cached.

Each cut appends a chapter. When the chapters outgrow their room they are thinned into one, deeply enough that the next
thinning is many cuts away. The record is a function of the history and its cuts, so it is stored nowhere.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from middleware.cuts.costs import THINNED
from middleware.history.conversation import Conversation
from middleware.memory.record_pieces import Part, parts_of
from middleware.text.quoting import line

_REPLY, _GAP = "→", "…"
# Labels go first, and while any go the user's words may fill this much.
_WORDS_MAY_FILL = 0.85
_FRESH, _FRESH_TERMS = 5.0, 5
_SHARED = 0.1
_FIRST = 2.0
_LENGTH_POWER = 0.4
_NEWER = 0.15


class Holding(StrEnum):
    WHOLE = "w"
    PART = "p"
    LABEL = "l"
    THINNED = "t"
    NOTHING = "-"


class Piece(NamedTuple):
    message: int
    #: Its place among the `of` parts of its message.
    place: int
    of: int
    part: Part


class Chapter(NamedTuple):
    text: str
    tokens: int


class Wrapping(NamedTuple):
    """The text around the first chapter and around the later ones."""

    first: str
    later: str
    closing: str
    #: What joining a chapter to its message adds.
    tokens: int


@dataclass(frozen=True, slots=True)
class Record:
    #: The messages that it covers.
    start: int
    end: int
    pieces: tuple[Piece, ...] = ()
    chapters: tuple[Chapter, ...] = ()
    #: By message: the text that stands for it.
    shown: dict[int, str] = field(default_factory=dict)
    #: The messages that have lost something to thinning.
    thinned: frozenset[int] = frozenset()
    thinnings: int = 0
    #: For each term, how many of the user's messages hold it.
    holders: Counter[str] = field(default_factory=Counter)
    messages: int = 0

    @property
    def tokens(self) -> int:
        return sum(chapter.tokens for chapter in self.chapters)

    def holdings(self) -> list[Holding]:
        """What it holds of each message that it covers."""
        held = [Holding.NOTHING] * (self.end - self.start)
        for index in self.thinned:
            held[index - self.start] = Holding.THINNED
        for index, own in groupby(self.pieces, attrgetter("message")):
            words = [piece.part.standing is not None for piece in own]
            whole = all(words) and index not in self.thinned
            held[index - self.start] = Holding.WHOLE if whole else Holding.PART if any(words) else Holding.LABEL
        return held

    @property
    def size(self) -> int:
        return 150 * len(self.pieces) + 12 * self.tokens + 100 * len(self.holders) + 60 * len(self.thinned)


@dataclass(slots=True)
class Recorder:
    conversation: Conversation
    room: int
    wrapping: Wrapping
    #: Messages that stay in the prompt by themselves.
    carried: frozenset[int]

    def extended(self, record: Record, ends: Iterable[int]) -> Record:
        """`record` with a chapter for the cut at each of `ends`."""
        pieces, chapters, shown = list(record.pieces), list(record.chapters), dict(record.shown)
        holders, messages = record.holders.copy(), record.messages
        thinned, thinnings, start = set(record.thinned), record.thinnings, record.end
        for end in ends:
            new = self._pieces(start, end)
            for _, own in groupby(new, attrgetter("message")):
                if said := {term for piece in own for term in piece.part.terms}:
                    holders.update(said)
                    messages += 1
            start, left = end, self.room - sum(chapter.tokens for chapter in chapters)
            # Labels would only bring the next thinning nearer, once that is sure to cost some of the user's words.
            if thinnings and _estimate(_words(pieces + new)) > self.room * THINNED:
                thinned.update(piece.message for piece in new if not self._by_user(piece))
                new = [piece for piece in new if self._by_user(piece)]
            pieces += new
            if new and _estimate(new) <= 2 * left:
                chapter, added = self._chapter(new, first=not chapters)
                if chapter.tokens <= left:
                    chapters.append(chapter)
                    shown |= added
                    continue
            if new:
                kept, chapters, shown = self._thin(pieces, by_worth(pieces, holders, messages), self.room)
                thinned.update(piece.message for piece in set(pieces).difference(kept))
                pieces, thinnings = kept, thinnings + 1
        made = (tuple(pieces), tuple(chapters), shown, frozenset(thinned), thinnings)
        return Record(record.start, start, *made, holders, messages)

    def squeezed(self, record: Record, room: int) -> Record:
        """For one request whose own messages need some of the record's room."""
        kept, chapters, shown = self._thin(
            record.pieces, by_worth(record.pieces, record.holders, record.messages), room
        )
        thinned = record.thinned.union(piece.message for piece in set(record.pieces).difference(kept))
        return Record(record.start, record.end, tuple(kept), tuple(chapters), shown, thinned, record.thinnings + 1)

    def _by_user(self, piece: Piece) -> bool:
        return self.conversation.messages[piece.message].role == "user"

    def _pieces(self, start: int, end: int) -> list[Piece]:
        found = []
        for index in range(start, end):
            if index not in self.carried:
                parts = parts_of(self.conversation, index)
                found += [Piece(index, place, len(parts), part) for place, part in enumerate(parts)]
        return found

    def _thin(
        self, pieces: Sequence[Piece], ranked: list[Piece], room: int
    ) -> tuple[list[Piece], list[Chapter], dict[int, str]]:
        frame = self._chapter([], first=True)[0].tokens
        words = _estimate(_words(pieces))
        spare = room - frame
        target = max(spare * THINNED, words) if words <= spare * _WORDS_MAY_FILL else spare * THINNED
        while kept := sorted(that_fit(ranked, target)):
            chapter, shown = self._chapter(kept, first=True)
            if chapter.tokens <= frame + spare * (1 + _WORDS_MAY_FILL) / 2:
                return kept, [chapter], shown
            target *= min(spare * _WORDS_MAY_FILL / (chapter.tokens - frame), 0.9)
        return [], [], {}

    def _chapter(self, pieces: Sequence[Piece], first: bool) -> tuple[Chapter, dict[int, str]]:
        conversation, wrapping = self.conversation, self.wrapping
        shown = {index: joined(list(own)) for index, own in groupby(pieces, attrgetter("message"))}
        lines, turn = [], None
        for index, text in shown.items():
            number, reply = conversation.turn_number(index), conversation.messages[index].role != "user"
            opening = [f"[{number}]"] * (number != turn) + [_REPLY] * reply
            name = conversation.name(index)
            lines.append(line(" ".join([*opening, f"{name}: {text}" if name else text])))
            turn = number
        text = (wrapping.first if first else wrapping.later) + "".join(lines) + wrapping.closing
        return Chapter(text, conversation.tokenizer.count(text) + wrapping.tokens), shown


def joined(pieces: list[Piece]) -> str:
    text, following = "", 0
    for piece in pieces:
        text += piece.part.text if piece.place == following else f"{_GAP} {piece.part.text}"
        following = piece.place + 1
    return text.strip() if following == pieces[0].of else f"{text.strip()} {_GAP}"


def _words(pieces: Sequence[Piece]) -> list[Piece]:
    return [piece for piece in pieces if piece.part.standing is not None]


def _estimate(pieces: Sequence[Piece]) -> int:
    """A part's estimate already holds its share of the message's framing, which pays for the turn's number."""
    return sum(piece.part.tokens for piece in pieces)


def that_fit(ranked: list[Piece], room: float) -> list[Piece]:
    kept = []
    for piece in ranked:
        if (tokens := piece.part.tokens + (piece.of > 1)) <= room:
            kept.append(piece)
            room -= tokens
    return kept


def by_worth(pieces: Sequence[Piece], holders: Counter[str], messages: int) -> list[Piece]:
    """Best first. What a user says once is worth more than what they say all the time, in any language."""
    rarest = math.log(messages + 1) or 1.0
    worth: dict[Piece, float] = {}
    latest = {piece.part.text.strip(): piece for piece in pieces}
    for _, group in groupby(pieces, attrgetter("message")):
        own = {}
        for piece in group:
            if (standing := piece.part.standing) is not None:
                counts = sorted([holders[term] for term in piece.part.terms])[:_FRESH_TERMS]
                fresh = sum([1 - math.log(count) / rarest for count in counts]) / _FRESH_TERMS
                own[piece] = standing + _FRESH * fresh * fresh
        best = max(own.values(), default=0)
        for piece, score in own.items():
            score = (1 - _SHARED) * score + _SHARED * best + _FIRST * (piece.message == pieces[0].message)
            score *= (1 + _NEWER * piece.message / (pieces[-1].message + 1)) / (piece.part.tokens + 4) ** _LENGTH_POWER
            worth[piece] = score if latest[piece.part.text.strip()] is piece else score / 10
    labels = [piece for piece in reversed(pieces) if piece.part.standing is None]
    return [*sorted(worth, key=worth.__getitem__, reverse=True), *labels]
