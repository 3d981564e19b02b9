"""A second look for a history that keeps changing, made only before the gateway pays to read it.

`continuity` runs on every request, so it knows a conversation only by its exact last messages. This look passes over
the last few turns and all digits, and reaches further back. It also knows a client that trims and decorates its latest
replies, numbers or dates every message anew, sends only the user's side, or adds many turns at once.
"""

import re
from collections import Counter
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from middleware.codec import fingerprint
from middleware.history.continuity import REQUESTS_SEARCHED, Habits, landmark_start
from middleware.history.conversation import Conversation

_UNSETTLED_CUTS, _CUTS_SEARCHED = 3, 32
_DIGITS = re.compile(r"\d+")
_COMPARED_CHARACTERS = 2000


class Mark(NamedTuple):
    position: int
    #: Keys for all that precedes the position, and for the wording of the last few messages before it.
    past: bytes
    wording: bytes


def settled_marks(conversation: Conversation) -> list[Mark]:
    """Latest first. A request leaves the first, and looks for the others."""

    @cache
    def worded(index: int) -> bytes:
        text = conversation.messages[index].said[:_COMPARED_CHARACTERS]
        return fingerprint(_DIGITS.sub("", text).encode("utf-8", "replace"))

    marks = []
    for position in conversation.cuts[-_UNSETTLED_CUTS - 1 :: -1][: 1 + _CUTS_SEARCHED]:
        if (start := landmark_start(conversation, position)) is not None:
            wording = fingerprint(b"wording", conversation.chain[0], *map(worded, range(start, position)))
            marks.append(Mark(position, fingerprint(b"past", conversation.chain[position]), wording))
    return marks


def rewrites_shown(marks: list[Mark], find: Callable[[bytes], Habits | None]) -> int:
    """How many readings in a row have found the wording of the one before under another past."""
    if any(find(mark.past) for mark in marks[1:]):
        return 0
    # Messages made from one template differ only in their digits, and so tell no conversation apart.
    places = Counter(mark.wording for mark in marks)
    for depth, mark in enumerate(marks[1:]):
        if places[mark.wording] == 1 and (known := find(mark.wording)):
            # From far back it may be another conversation with the same turns, unless they have moved up.
            if depth < REQUESTS_SEARCHED or known.anchor > mark.position:
                return known.rewrites + 1
    return 0
