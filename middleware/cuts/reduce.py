"""Shorter forms of a message: a stub, its leading sentences, or its two ends."""

import re
from collections.abc import Callable

from middleware.codec import Json, dumps
from middleware.history.conversation import Conversation
from middleware.text.language import language
from middleware.wire.message import Message, ToolResult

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
    """Each large result of the message gives way to a line about it, unless its tool is exempt."""
    message = conversation.messages[index]
    if message.tokens < _SMALLEST_STUBBED or not conversation.is_result(index):
        return message
    results, stubbed = message.content.results or (ToolResult("", message.text),), []
    for place, result in enumerate(results):
        tool = conversation.tool_name(index, result.call_id)
        command = "" if tool else conversation.messages[index - 1].text
        if not (tool in exempt or any(re.search(rf"(?m)(?:^|<|: ){re.escape(name)}\b", command) for name in exempt)):
            stubbed.append((place, tool))

    def change(data: Json) -> Json:
        for place, tool in stubbed:
            text = results[place].text
            tokens = message.tokens if len(results) == 1 else conversation.tokenizer.count(text)
            if tokens >= _SMALLEST_STUBBED:
                size, opening = (
                    f"{len(text.splitlines())} lines, {tokens} tokens",
                    gist(conversation, text, _STUB_EXCERPT),
                )
                note = f"[Old {tool or 'command'} output removed ({size}). It began: {opening}…]"
                data = conversation.wire.replace_result(data, place, note)
        return data

    return _reduced(conversation, message, ("stub", *stubbed), change) if stubbed else message


def shorten(conversation: Conversation, index: int, limit: int, keep: str | None) -> Message:
    """Leading sentences, plus whatever the pattern `keep` matches."""
    message = conversation.messages[index]
    if message.tokens < limit * 1.5 or message.role == "system" or message.content.calls:
        return message

    def change(data: Json) -> Json:
        kept = [match.group() for match in re.finditer(keep, message.text)] if keep else []
        prose = re.sub(keep, "", message.text) if keep else message.text
        marker = "[已缩短]" if language(prose) == "zh" else "[shortened]"
        text = "\n".join([f"{conversation.tokenizer.leading_sentences(prose, limit)} {marker}", *kept])
        return conversation.wire.replace_text(data, text, keep_media=True)

    return _reduced(conversation, message, ("shorten", limit, keep), change)


def both_ends(conversation: Conversation, message: Message, limit: int) -> Message:
    def change(data: Json) -> Json:
        marker = f"\n[… output of {message.tokens} tokens shortened to fit the model's context window …]\n"
        tokenizer = conversation.tokenizer
        room = max(limit - tokenizer.count(marker) - 30, 0)
        text = tokenizer.head(message.text, room * 2 // 3) + marker + tokenizer.tail(message.text, room // 3)
        return conversation.wire.replace_text(data, text, keep_media=True)

    return _changed(conversation, message, change)


def _reduced(conversation: Conversation, message: Message, key: object, change: Callable[[Json], Json]) -> Message:
    if key not in message.derived:
        shorter = _changed(conversation, message, change)
        message.derived[key] = None if shorter is message else shorter
    return message.derived[key] or message


def _changed(conversation: Conversation, message: Message, change: Callable[[Json], Json]) -> Message:
    data = message.data()
    if not conversation.wire.editable(data):
        return message
    shorter = edited(conversation, change(data))
    return shorter if shorter.tokens < message.tokens else message
