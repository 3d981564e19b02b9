"""The record: the user's dropped messages word for word, in chapters that stay cached.

Each cut appends a chapter. When the chapters outgrow their room they are thinned into one, deeply enough that the next
thinning is many cuts away. The record is a function of the history and its cuts, so it is stored nowhere.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from middleware.cuts.costs import THINNED
from middleware.history.conversation import Conversation
from middleware.memory.record_pieces import Part, is_recorded, parts_of, stays_whole
from middleware.memory.record_ranking import Holders, Piece, by_worth, that_fit
from middleware.text.quoting import line

_REPLY, _GAP = "→", "…"
# Labels go first, and while any go the user's words may fill this much.
_WORDS_MAY_FILL = 0.85
#: The standing of a whole message, which is ranked only once it is taken apart.
_IN_ONE_PIECE = -math.inf
_LABEL_TO_COME = Part("", 0)


class Holding(StrEnum):
    WHOLE = "w"
    PART = "p"
    LABEL = "l"
    THINNED = "t"
    NOTHING = "-"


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
    holders: Holders = field(default_factory=Holders)

    @property
    def tokens(self) -> int:
        return sum([chapter.tokens for chapter in self.chapters])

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
        return 300 * len(self.pieces) + 14 * self.tokens + 40 * len(self.holders.counts) + 60 * len(self.thinned)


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
        holders, thinned = record.holders.copy(), set(record.thinned)
        thinnings, start = record.thinnings, record.end
        for end in ends:
            new = self._pieces(start, end, holders)
            start, left = end, self.room - sum([chapter.tokens for chapter in chapters])
            # Labels would only bring the next thinning nearer, once that is sure to cost some of the user's words.
            if thinnings and _estimate(_words(pieces + new)) > self.room * THINNED:
                thinned.update([piece.message for piece in new if not self._by_user(piece)])
                new = [piece for piece in new if self._by_user(piece)]
            new = self._labelled(new)
            pieces += new
            if new and _estimate(new) <= 2 * left:
                chapter, added = self._chapter(new, first=not chapters)
                if chapter.tokens <= left:
                    chapters.append(chapter)
                    shown |= added
                    continue
            if new:
                pieces, chapters, shown, lost = self._thin(pieces, holders, self.room)
                thinned, thinnings = thinned | lost, thinnings + 1
        return Record(
            record.start, start, tuple(pieces), tuple(chapters), shown, frozenset(thinned), thinnings, holders
        )

    def squeezed(self, record: Record, room: int) -> Record:
        """For one request whose own messages need some of the record's room."""
        kept, chapters, shown, lost = self._thin(list(record.pieces), record.holders.copy(), room)
        thinned = record.thinned | lost
        return Record(record.start, record.end, tuple(kept), tuple(chapters), shown, thinned, record.thinnings + 1)

    def _by_user(self, piece: Piece) -> bool:
        return self.conversation.messages[piece.message].role == "user"

    def _pieces(self, start: int, end: int, holders: Holders) -> list[Piece]:
        """Most messages are never taken apart, and many labels are never shown, so both are put off."""
        conversation, found = self.conversation, []
        for index in range(start, end):
            if index in self.carried or not is_recorded(conversation, index):
                continue
            if (message := conversation.messages[index]).role != "user":
                found.append(Piece(index, 0, 1, _LABEL_TO_COME))
            elif stays_whole(message):
                found.append(Piece(index, 0, 1, Part(message.text.strip(), message.tokens, _IN_ONE_PIECE)))
            else:
                found += self._taken_apart(index, holders)
        return found

    def _labelled(self, pieces: list[Piece]) -> list[Piece]:
        return [
            Piece(piece.message, 0, 1, parts_of(self.conversation, piece.message)[0])
            if piece.part is _LABEL_TO_COME
            else piece
            for piece in pieces
        ]

    def _taken_apart(self, index: int, holders: Holders) -> list[Piece]:
        parts = parts_of(self.conversation, index)
        holders.add(parts)
        return [Piece(index, place, len(parts), part) for place, part in enumerate(parts)]

    def _thin(
        self, pieces: list[Piece], holders: Holders, room: int
    ) -> tuple[list[Piece], list[Chapter], dict[int, str], set[int]]:
        """What is kept, as pieces, as one chapter and by message, and the messages that lose something."""
        frame = self._chapter([], first=True)[0].tokens
        words, spare = _words(pieces), room - frame
        most = frame + spare * (1 + _WORDS_MAY_FILL) / 2
        if (tokens := _estimate(words)) <= spare * _WORDS_MAY_FILL:
            labels = [piece for piece in reversed(pieces) if piece.part.standing is None]
            kept = sorted(words + that_fit(labels, spare * THINNED - tokens))
            chapter, shown = self._chapter(kept, first=True)
            if kept and chapter.tokens <= most:
                return kept, [chapter], shown, _losers(pieces, kept)
        apart: list[Piece] = []
        for piece in pieces:
            apart += self._taken_apart(piece.message, holders) if piece.part.standing == _IN_ONE_PIECE else (piece,)
        ranked, target = by_worth(apart, holders), spare * THINNED
        while kept := sorted(that_fit(ranked, target)):
            chapter, shown = self._chapter(kept, first=True)
            if chapter.tokens <= most:
                return kept, [chapter], shown, _losers(apart, kept)
            target *= min(spare * _WORDS_MAY_FILL / (chapter.tokens - frame), 0.9)
        return [], [], {}, _losers(apart, [])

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
    return sum([piece.part.tokens for piece in pieces])


def _losers(pieces: list[Piece], kept: list[Piece]) -> set[int]:
    staying = set(map(id, kept))
    return {piece.message for piece in pieces if id(piece) not in staying}
