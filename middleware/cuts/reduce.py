"""Shorter forms of a message: a stub, its leading sentences, or its two ends."""

import re
from collections.abc import Callable

from middleware.codec import Json, dumps
from middleware.history.conversation import Conversation
from middleware.text.language import language
from middleware.wire.message import Message

_SMALLEST_STUBBED = 80
_STUB_EXCERPT = 20
_MARKUP_LINE = re.compile(r"\s*(?:</?[\w-]+>|<[\w-]+>0</[\w-]+>|[A-Z]+:|```\w*)?\s*")


def edited(conversation: Conversation, data: Json, tokens: int | None = None) -> Message:
    return Message.of(dumps(data), conversation.wire.read(data), conversation.tokenizer, tokens)


def gist(conversation: Conversation, text: str, limit: int) -> str:
    """The opening of some output on one line, bare tags and labels left out."""
    lines = [line for line in text[:2000].splitlines() if not _MARKUP_LINE.fullmatch(line)]
    return conversation.tokenizer.head(" ".join(" ".join(lines).split()), limit)


def stub(conversation: Conversation, index: int, exempt: tuple[str, ...]) -> Message:
    message = conversation.messages[index]
    if message.tokens < _SMALLEST_STUBBED or not conversation.is_result(index):
        return message
    tool = conversation.tool_name(index)
    command = "" if tool else conversation.messages[index - 1].text
    if tool in exempt or any(re.search(rf"(?m)(?:^|<|: ){re.escape(name)}\b", command) for name in exempt):
        return message

    def describe() -> str:
        size = f"{len(message.text.splitlines())} lines, {message.tokens} tokens"
        opening = gist(conversation, message.text, _STUB_EXCERPT)
        return f"[Old {tool or 'command'} output removed ({size}). It began: {opening}…]"

    return _reduced(conversation, message, ("stub", tool), describe, keep_media=False)


def shorten(conversation: Conversation, index: int, limit: int, keep: str | None) -> Message:
    """Leading sentences, plus whatever the pattern `keep` matches."""
    message = conversation.messages[index]
    if message.tokens < limit * 1.5 or message.role == "system" or message.content.calls:
        return message

    def compose() -> str:
        kept = [match.group() for match in re.finditer(keep, message.text)] if keep else []
        prose = re.sub(keep, "", message.text) if keep else message.text
        marker = "[已缩短]" if language(prose) == "zh" else "[shortened]"
        return "\n".join([f"{conversation.tokenizer.leading_sentences(prose, limit)} {marker}", *kept])

    return _reduced(conversation, message, ("shorten", limit, keep), compose, keep_media=True)


def both_ends(conversation: Conversation, message: Message, limit: int) -> Message:
    def compose() -> str:
        marker = f"\n[… output of {message.tokens} tokens shortened to fit the model's context window …]\n"
        tokenizer = conversation.tokenizer
        room = max(limit - tokenizer.count(marker) - 30, 0)
        return tokenizer.head(message.text, room * 2 // 3) + marker + tokenizer.tail(message.text, room // 3)

    return _with_text(conversation, message, compose, keep_media=True)


def _reduced(
    conversation: Conversation, message: Message, key: object, text: Callable[[], str], keep_media: bool
) -> Message:
    if key not in message.derived:
        shorter = _with_text(conversation, message, text, keep_media)
        message.derived[key] = None if shorter is message else shorter
    return message.derived[key] or message


def _with_text(conversation: Conversation, message: Message, text: Callable[[], str], keep_media: bool) -> Message:
    data = message.data()
    if not conversation.wire.editable(data):
        return message
    shorter = edited(conversation, conversation.wire.replace_text(data, text(), keep_media))
    return shorter if shorter.tokens < message.tokens else message
