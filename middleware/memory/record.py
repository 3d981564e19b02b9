"""The record: the user's dropped messages word for word, in chapters that stay cached.

Each cut appends a chapter. When the chapters outgrow their room they are thinned into one, deeply enough that the next
thinning is many cuts away. The record is a function of the history and its cuts, so it is stored nowhere.
"""

import math
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from itertools import groupby
from operator import attrgetter
from typing import TYPE_CHECKING, NamedTuple

from middleware.cuts.costs import THINNED
from middleware.history.conversation import Conversation
from middleware.memory.record_pieces import Part, Piece, is_recorded, parts_of, stays_whole
from middleware.text.quoting import line

if TYPE_CHECKING:  # it needs numpy, which is slow to import, so it is loaded after start-up
    from middleware.memory.record_ranking import Holders

_REPLY, _GAP = "→", "…"
# Labels go first, and while any go the user's words may fill this much.
_WORDS_MAY_FILL = 0.85
#: The standing of a whole message, which is ranked only once it is taken apart.
_IN_ONE_PIECE = -math.inf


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
    holders: "Holders | None" = None
    #: Those whose terms `holders` has yet to count.
    uncounted: tuple[Piece, ...] = ()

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
        texts = sum([sys.getsizeof(chapter.text) for chapter in self.chapters])
        terms = sum([len(piece.part.terms) for piece in self.pieces])
        tallies = self.holders.tallies.nbytes if self.holders else 0
        return 2 * texts + terms + tallies + 300 * len(self.pieces) + 60 * len(self.thinned)


@dataclass(slots=True)
class Recorder:
    conversation: Conversation
    room: int
    wrapping: Wrapping
    #: Messages that stay in the prompt by themselves.
    carried: frozenset[int]

    def extended(self, record: Record, ends: Iterable[int]) -> Record:
        """`record` with a chapter for the cut at each of `ends`."""
        for end in ends:
            record = self._with_chapter(record, end)
        return record

    def thinned(self, record: Record, room: int) -> Record:
        """As one chapter, well within `room`."""
        frame = self._chapter([], first=True)[0].tokens
        pieces, words, spare = record.pieces, _words(record.pieces), room - frame
        most = frame + spare * (1 + _WORDS_MAY_FILL) / 2
        if (tokens := _estimate(words)) <= spare * _WORDS_MAY_FILL:
            labels = [piece for piece in reversed(pieces) if piece.part.standing is None]
            kept = sorted(words + _that_fit(labels, spare * THINNED - tokens))
            if kept and (made := self._keeping(record, kept)).tokens <= most:
                return made
        from middleware.memory.record_ranking import by_worth

        record = self._taken_apart(record)
        assert record.holders is not None
        ranked, target = by_worth(record.pieces, record.holders), spare * THINNED
        while (made := self._keeping(record, sorted(_that_fit(ranked, target)))).pieces and made.tokens > most:
            target *= min(spare * _WORDS_MAY_FILL / (made.tokens - frame), 0.9)
        return made

    def _with_chapter(self, record: Record, end: int) -> Record:
        conversation, lost = self.conversation, record.thinned
        indexes = [i for i in range(record.end, end) if i not in self.carried and is_recorded(conversation, i)]
        replies = [index for index in indexes if conversation.messages[index].role != "user"]
        new = self._pieces([index for index in indexes if conversation.messages[index].role == "user"])
        uncounted = (*record.uncounted, *[piece for piece in new if piece.part.terms])
        # Labels would only bring the next thinning nearer, once that is sure to cost some of the user's words.
        if record.thinnings and _estimate(_words([*record.pieces, *new])) > self.room * THINNED:
            lost = lost.union(replies)
        else:
            new = sorted(new + self._pieces(replies))
        record = replace(record, end=end, pieces=(*record.pieces, *new), thinned=lost, uncounted=uncounted)
        if not new:
            return record
        if _estimate(new) <= 2 * (left := self.room - record.tokens):
            chapter, shown = self._chapter(new, first=not record.chapters)
            if chapter.tokens <= left:
                return replace(record, chapters=(*record.chapters, chapter), shown=record.shown | shown)
        return self.thinned(record, self.room)

    def _pieces(self, indexes: Iterable[int]) -> list[Piece]:
        """Reading sentences is the dear step, and most records never have to choose among them."""
        found = []
        for index in indexes:
            if (message := self.conversation.messages[index]).role == "user" and stays_whole(message):
                found.append(Piece(index, 0, 1, Part(message.text.strip(), message.tokens, _IN_ONE_PIECE)))
            else:
                found += self._parts(index)
        return found

    def _parts(self, index: int) -> list[Piece]:
        parts = parts_of(self.conversation, index)
        return [Piece(index, place, len(parts), part) for place, part in enumerate(parts)]

    def _taken_apart(self, record: Record) -> Record:
        from middleware.memory.record_ranking import Holders

        pieces, uncounted = [], list(record.uncounted)
        for piece in record.pieces:
            if piece.part.standing == _IN_ONE_PIECE:
                pieces += (parts := self._parts(piece.message))
                uncounted += parts
            else:
                pieces.append(piece)
        messages = ([piece.part for piece in own] for _, own in groupby(uncounted, attrgetter("message")))
        return replace(record, pieces=tuple(pieces), holders=(record.holders or Holders()).plus(messages), uncounted=())

    def _keeping(self, record: Record, kept: list[Piece]) -> Record:
        chapter, shown = self._chapter(kept, first=True)
        staying = set(map(id, kept))
        lost = record.thinned.union([piece.message for piece in record.pieces if id(piece) not in staying])
        chapters, thinnings = (chapter,) if kept else (), record.thinnings + 1
        return replace(record, pieces=tuple(kept), chapters=chapters, shown=shown, thinned=lost, thinnings=thinnings)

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


def _that_fit(ranked: list[Piece], room: float) -> list[Piece]:
    kept = []
    for piece in ranked:
        if (tokens := piece.part.tokens + (piece.of > 1)) <= room:
            kept.append(piece)
            room -= tokens
    return kept
