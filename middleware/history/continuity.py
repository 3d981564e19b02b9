"""What a client does from one request to the next: whether it trims its history, and how long its system prompt gets.

Each request leaves marks under two kinds of key: the hash of its whole history, and a landmark, which is a hash of
its last few messages alone. A later request that finds a landmark but not the history has had its start changed.
Both end at the latest reply, since a client may wrap the user's newest message in a template for one turn only.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from typing import NamedTuple

from middleware.cache import MIB, ByteCache
from middleware.codec import fingerprint
from middleware.history.conversation import Conversation

_TAIL = 3
# Other workers may have served the requests between.
REQUESTS_SEARCHED = 8
# A landmark has this many tokens or messages, so that customers of one scripted bot are not taken for each other.
_LANDMARK_TOKENS, _LANDMARK_MESSAGES = 200, 8
# A client that trims only every few turns is not forgiven in between.
_FORGIVEN_AFTER_MESSAGES = 10


class Habits(NamedTuple):
    """As of one request."""

    #: Where its latest reply ends.
    anchor: int = 0
    #: The most tokens that the conversation's tools and system messages have had.
    longest_head: int = 0
    #: How often the client has lately changed earlier messages, and how many messages have come since it last did.
    rewrites: int = 0
    calm: int = 0
    #: This request's history differs from the one before.
    changed: bool = False

    @property
    def trims(self) -> bool:
        """Once is an edit or a compaction. More is a client that slides its own window."""
        return self.rewrites > 1

    @property
    def is_steady(self) -> bool:
        return self.calm >= _FORGIVEN_AFTER_MESSAGES

    def joined(self, other: "Habits") -> "Habits":
        """With what other processes know. A landmark that they hold may be another conversation's."""
        worse = other if other.rewrites > self.rewrites and not self.is_steady else self
        return worse._replace(longest_head=max(self.longest_head, other.longest_head))


def previous_end(conversation: Conversation) -> int | None:
    """Where the conversation's previous request ended: just before the latest answer."""
    messages, index = conversation.messages, len(conversation) - 1
    while index >= conversation.lead and messages[index].role != "assistant":
        index -= 1
    while index > conversation.lead and messages[index - 1].role == "assistant":
        index -= 1
    return index if index > conversation.lead else None


def marks_left(conversation: Conversation, anchor: int) -> list[bytes]:
    """There are none where the history is too short to be told from others."""
    landmark = _landmark(conversation, anchor)
    return [conversation.chain[anchor], landmark] if landmark else []


def marks_sought(conversation: Conversation) -> list[bytes]:
    return [key for anchor in list(_anchors(conversation))[1:] for key in marks_left(conversation, anchor)]


def habits_of(conversation: Conversation, head: int, find: Callable[[bytes], Habits | None]) -> Habits:
    """`head` is the tokens of this request's tools and system messages."""
    anchors = _anchors(conversation)
    now, moved = next(anchors, 0), None
    for anchor in anchors:
        if known := find(conversation.chain[anchor]):
            if moved and moved[1].anchor > moved[0]:
                break  # the client keeps its first messages, and drops those after them
            calm = known.calm + now - anchor
            rewrites = known.rewrites if calm < _FORGIVEN_AFTER_MESSAGES else 0
            return Habits(now, max(head, known.longest_head), rewrites, calm, moved is not None)
        if not moved and (landmark := _landmark(conversation, anchor)) and (known := find(landmark)):
            moved = anchor, known
    return Habits(now, head, moved[1].rewrites + 1, 0, True) if moved else Habits(now, head)


class Continuity:
    """The marks of the requests that this process has served."""

    def __init__(self) -> None:
        self._marks: ByteCache[bytes, Habits] = ByteCache(16 * MIB)

    def observe(self, conversation: Conversation, head: int, remember: bool = True) -> Habits:
        habits = habits_of(conversation, head, self._marks.get)
        if not (habits.calm or habits.changed):
            habits = self._by_ending(conversation, habits)
        if remember:
            self.remember(conversation, habits)
        return habits

    def remember(self, conversation: Conversation, habits: Habits) -> None:
        for key in marks_left(conversation, habits.anchor):
            self._marks.put(key, habits, 100)
        if not habits.is_steady and len(conversation) - conversation.lead >= _TAIL:
            self._marks.put(b"whole" + conversation.chain[-1], habits, 100)
            self._marks.put(_ending(conversation, len(conversation)), habits, 100)

    def _by_ending(self, conversation: Conversation, habits: Habits) -> Habits:
        """For a window too small to hold a landmark twice: the previous request's very last messages."""
        end = previous_end(conversation)
        if end is None or self._marks.get(b"whole" + conversation.chain[end]):
            return habits
        known = self._marks.get(_ending(conversation, end))
        return habits._replace(rewrites=known.rewrites + 1, changed=True) if known else habits


def _anchors(conversation: Conversation) -> Iterator[int]:
    """This request's, and then those of the requests before it."""
    messages, index, lead = conversation.messages, len(conversation.messages), conversation.lead
    for _ in range(1 + REQUESTS_SEARCHED):
        while index > lead and messages[index - 1].role != "assistant":
            index -= 1
        if index <= lead:
            return
        yield index
        while index > lead and messages[index - 1].role == "assistant":
            index -= 1


def landmark_start(conversation: Conversation, end: int) -> int | None:
    """None where the history is too short."""
    totals = conversation.totals
    by_tokens = bisect_right(totals, totals[end] - _LANDMARK_TOKENS) - 1
    start = min(max(by_tokens, end - _LANDMARK_MESSAGES), end - 2)
    return start if start >= conversation.lead else None


def _landmark(conversation: Conversation, anchor: int) -> bytes | None:
    if (start := landmark_start(conversation, anchor)) is None:
        return None
    return fingerprint(conversation.chain[0], *[message.digest for message in conversation.messages[start:anchor]], b"")


def _ending(conversation: Conversation, end: int) -> bytes:
    last = conversation.messages[max(end - _TAIL, conversation.lead) : end]
    return conversation.chain[0] + b"".join([message.digest for message in last])
