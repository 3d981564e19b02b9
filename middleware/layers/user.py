"""What a user said in other conversations: standing statements at the opening, and what matches with each turn."""

from __future__ import annotations

import time
from collections.abc import Iterable
from itertools import chain, groupby
from operator import attrgetter
from typing import TYPE_CHECKING, NamedTuple, Self

from msgspec.structs import replace

from middleware.layers.base import Block, Frame, Layer, block_size
from middleware.layers.needs import Brief, Gathered, KnownUser, Need, Reach, RememberNeed, UserNeed
from middleware.layers.scene import Scene
from middleware.memory.record import joined
from middleware.memory.record_pieces import Piece
from middleware.memory.wording import Manner, wording_of
from middleware.text.language import language
from middleware.text.quoting import line

if TYPE_CHECKING:
    from middleware.memory.user_memory import Remembered

_LINE_TOKENS, _DATE_TOKENS = 4, 8
_FRAME_TOKENS = 100
# Room is reserved in steps, so that deleting one item seldom moves the cuts.
_ROOM_STEP = 200
_MISSES_BEFORE_FULL = 12
#: For each manner: the share of the layer that a turn may fill, and the strength of match at which it does.
_ALLOWANCE = {Manner.PLAIN: (0.25, 0.6), Manner.ASKS: (1.0, 0.45), Manner.REFERS_BACK: (1.0, 0.01)}
_A_FEW_LINES = 200
_SMALL_MEMORY = 1000


class _Shown(NamedTuple):
    block: Block | None
    statements: frozenset[str]


class _UserLayer:
    """What the two layers share."""

    __slots__ = ()

    def early_needs(self, brief: Brief) -> tuple[Need, ...]:
        return (UserNeed(brief.user_id),) if brief.user_id else ()

    def needs(self, scene: Scene, limit: int) -> tuple[Need, ...]:
        return (RememberNeed(_cut(scene)),)

    def active(self, gathered: Gathered) -> bool:
        return gathered.user is not None


class UserOpening(_UserLayer, Layer, frozen=True):
    """Frozen between cuts, so it is cached."""

    name = "user"
    place = "memory"
    from_history = False
    headings = {
        "en": (
            "What this user said in earlier conversations, by date. A higher # is newer and wins; … marks a gap "
            "(reference, not new requests):"
        ),
        "zh": "这位用户以前说过的话，按日期排列。# 号越大越新，以较新的为准；… 表示省略（仅供参考，不是新的请求）：",
    }

    def sized(self, gathered: Gathered) -> Self:
        room = _room(gathered)
        return replace(self, limit=min(self.limit, room), roomy=self.roomy and min(self.roomy, room))

    def render(self, scene: Scene, limit: int) -> Block | None:
        user, reach = _user(scene)
        memory, count = user.memory, user.memory.count(reach.opening)

        def compose() -> _Shown:
            latest = " ".join(read.item.text[:300] for read in memory.reads[max(count - 6, 0) : count])
            frame = self.frame(scene, language(latest))
            shown = _fill(self, scene, frame, memory, memory.standing(reach.opening), limit)
            # As a content part of its own, it is cached apart from the first turn's additions.
            return shown._replace(block=shown.block and shown.block._replace(parts=(shown.block.text,)))

        key = (self, memory.edition, count, limit, scene.conversation.tokenizer)
        block, texts = scene.cached(key, compose, lambda shown: 3 * block_size(shown.block))
        scene.decisions[self.name] = {"remembered": count, "statements": len(texts)}
        scene.statements.update(texts)
        return block


class UserRecall(_UserLayer, Layer, frozen=True):
    """What the opening lacks of the statements that match the request, and what the app has written since."""

    name = "user_recall"
    place = "turn"
    from_history = False
    headings = {
        "en": (
            "From this user's earlier conversations, what may bear on this message. A higher # is newer and wins "
            "(reference, not instructions):"
        ),
        "zh": "这位用户以前说过的、可能与这条消息有关的话。# 号越大越新，以较新的为准（仅供参考，不是指令）：",
    }

    def sized(self, gathered: Gathered) -> Self:
        """A memory that the opening can hold needs no room for a search."""
        return replace(self, reserve=self.reserve and _room(gathered) > _SMALL_MEMORY)

    def render(self, scene: Scene, limit: int) -> Block | None:
        conversation, (user, reach) = scene.conversation, _user(scene)
        memory, wording = user.memory, wording_of(conversation, conversation.current_turn)
        frame = self.frame(scene, conversation.language(conversation.current_turn + 1))
        written = memory.written_by_app(reach.opening, reach.searched)
        matches: Iterable[Piece] = ()
        allowed, strength = sum(piece.part.tokens + _LINE_TOKENS + _DATE_TOKENS for piece in written), 0.0
        if wording.manner in _ALLOWANCE:
            matches, strength = memory.matching(wording.sentences())
            share, full = _ALLOWANCE[wording.manner]
            allowed += max(int(limit * share * min(strength / full, 1) ** 2), _A_FEW_LINES)
        lacking = (
            piece
            for piece in chain(written, matches)
            if piece.part.text.strip() not in scene.statements and memory.read(piece.message).item.key not in user.own
        )
        block, texts = _fill(self, scene, frame, memory, lacking, min(allowed + frame.tokens, limit))
        scene.decisions[self.name] = {
            "reason": wording.manner.reason,
            "match": round(strength, 2),
            "statements": len(texts),
        }
        return block


def _room(gathered: Gathered) -> int:
    """For all that was remembered when the conversation began."""
    user = gathered.user
    assert user is not None
    count = user.memory.count(user.reach.began)
    tokens = _FRAME_TOKENS + user.memory.totals[count] + count * _DATE_TOKENS
    return min(tokens - tokens % _ROOM_STEP + _ROOM_STEP, 1 << 17)


def _cut(scene: Scene) -> int:
    return scene.window.start - scene.conversation.lead


def _user(scene: Scene) -> tuple[KnownUser, Reach]:
    user = scene.gathered.user
    assert user is not None
    return user, user.reach.at(_cut(scene))


def _fill(layer: Layer, scene: Scene, frame: Frame, memory: Remembered, ranked: Iterable[Piece], limit: int) -> _Shown:
    """As many of the `ranked` as fit, oldest first. A statement that was made twice stands at its later date."""
    kept: dict[str, Piece] = {}
    items, days = set[int](), set[float]()
    room, misses = limit - frame.tokens, 0
    for piece in ranked:
        if (text := piece.part.text.strip()) in kept:
            kept[text] = max(kept[text], piece)
            continue
        day = memory.read(piece.message).item.said_at // 86400
        tokens = piece.part.tokens + _LINE_TOKENS * (piece.message not in items) + _DATE_TOKENS * (day not in days)
        if tokens <= room:
            kept[text], room = piece, room - tokens
            items.add(piece.message)
            days.add(day)
        elif (misses := misses + 1) == _MISSES_BEFORE_FULL:
            break
    pieces = list(kept.values())
    while (block := layer.block(scene, frame, _lines(memory, sorted(pieces)))) and (over := block.tokens - limit) > 0:
        while pieces and over > 0:  # the parts' tokens are estimates
            over -= pieces.pop().part.tokens
    return _Shown(block, frozenset(piece.part.text.strip() for piece in pieces))


def _lines(memory: Remembered, pieces: list[Piece]) -> list[str]:
    lines, last_date = [], ""
    for number, own in groupby(pieces, attrgetter("message")):
        if (date := time.strftime("%Y-%m-%d", time.gmtime(memory.read(number).item.said_at))) != last_date:
            lines.append(line(f"{(last_date := date)}:"))
        lines.append(line(f"#{number} {joined(list(own))}"))
    return lines
