"""Notices a client that trims its own history, so that every request looks like a new conversation."""

from middleware.cache import MIB, ByteCache
from middleware.history.conversation import Conversation

_TAIL = 3


def previous_end(conversation: Conversation) -> int | None:
    """Where the conversation's previous request ended: just before the latest answer."""
    messages, index = conversation.messages, len(conversation) - 1
    while index >= conversation.lead and messages[index].role != "assistant":
        index -= 1
    while index > conversation.lead and messages[index - 1].role == "assistant":
        index -= 1
    return index if index > conversation.lead else None


class Continuity:
    def __init__(self) -> None:
        self._histories: ByteCache[bytes, bool] = ByteCache(4 * MIB)
        self._endings: ByteCache[bytes, int] = ByteCache(4 * MIB)

    def rewrites_in_a_row(self, conversation: Conversation, remember: bool = True) -> int:
        """How many requests running have ended like the one before, but begun differently.

        One is an edit or a compaction. More is a client that slides its own window.
        """
        streak, end = 0, previous_end(conversation)
        if end is not None and not self._histories.get(conversation.chain[end]):
            earlier = self._endings.get(_ending(conversation, end))
            streak = 0 if earlier is None else earlier + 1
        if remember and len(conversation) - conversation.lead >= _TAIL:
            self._histories.put(conversation.chain[-1], True)
            self._endings.put(_ending(conversation, len(conversation)), streak)
        return streak


def _ending(conversation: Conversation, end: int) -> bytes:
    last = conversation.messages[max(end - _TAIL, conversation.lead) : end]
    return conversation.chain[0] + b"".join([message.digest for message in last])
