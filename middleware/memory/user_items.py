"""One thing that a user said, and how it is told from the others."""

from typing import NamedTuple

from middleware.codec import fingerprint, printable
from middleware.history.conversation import Conversation
from middleware.text.terms import folded, roots
from middleware.wire.message import Message

MAX_CHARACTERS = 20_000
_SHARED_BY_AN_EDIT = 0.5


class Item(NamedTuple):
    #: Rises with time.
    number: int
    key: bytes
    said_at: float
    by_app: bool
    tokens: int
    text: str


def user_key(tenant: str, user_id: str) -> bytes:
    return fingerprint(fingerprint(tenant.encode()), user_id.encode())


def item_text(text: str) -> str:
    """Of a very long paste, the two ends, where its sender's own words are."""
    text, half = text.strip(), MAX_CHARACTERS // 2 - 2
    return printable(text if len(text) <= MAX_CHARACTERS else f"{text[:half]}\n…\n{text[-half:]}")


def item_key(user: bytes, text: str) -> bytes:
    return fingerprint(user, item_text(text).encode())


def own_keys(conversation: Conversation, user: bytes) -> frozenset[bytes]:
    def advance(known: frozenset[bytes], start: int) -> frozenset[bytes]:
        said: list[Message] = [conversation.messages[turn] for turn in conversation.turns if turn >= start]
        return known.union([item_key(user, message.text) for message in said])

    return conversation.fold(("own items", user), frozenset(), advance)


def is_rewording(old: str, new: str) -> bool:
    """Whether two messages in the same place of a conversation are versions of one."""
    one, two = ({*roots(text), *folded(text).split()} for text in (old, new))
    return len(one & two) >= _SHARED_BY_AN_EDIT * max(len(one), len(two))
