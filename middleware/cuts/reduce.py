"""Shorter forms of a message: its leading sentences, or its two ends."""

import re
from collections.abc import Callable

from middleware.codec import Json, dumps
from middleware.history.conversation import Conversation
from middleware.text.language import language
from middleware.wire.message import Message

_MARKUP_LINE = re.compile(r"\s*+(?:</?[\w-]+>|<[\w-]+>0</[\w-]+>|[A-Z]+:|```\w*)?\s*")


def edited(conversation: Conversation, data: Json, tokens: int | None = None) -> Message:
    return Message.of(dumps(data), conversation.wire.read(data), conversation.tokenizer, tokens)


def gist(conversation: Conversation, text: str, limit: int) -> str:
    """The opening of some output on one line, bare tags and labels left out."""
    lines = [line for line in text[:2000].splitlines() if not _MARKUP_LINE.fullmatch(line)]
    return conversation.tokenizer.head(" ".join(" ".join(lines).split()), limit)


def shorten(conversation: Conversation, index: int, limit: int, keep: str | None) -> Message:
    """Leading sentences, plus whatever the pattern `keep` matches."""
    message = conversation.messages[index]
    if message.tokens < limit * 1.5 or message.role == "system" or message.content.calls:
        return message

    def change(data: Json) -> Json:
        if not conversation.wire.editable(data):
            return data
        kept = [match.group() for match in re.finditer(keep, message.text)] if keep else []
        prose = re.sub(keep, "", message.text) if keep else message.text
        marker = "[已缩短]" if language(prose) == "zh" else "[shortened]"
        text = "\n".join([f"{conversation.tokenizer.leading_sentences(prose, limit)} {marker}", *kept])
        return conversation.wire.replace_text(data, text, keep_media=True)

    return changed_once(conversation, message, ("shorten", limit, keep), change)


def both_ends(conversation: Conversation, message: Message, limit: int) -> Message:
    tokenizer, results = conversation.tokenizer, message.content.results

    def ends(text: str, tokens: int, limit: int) -> str:
        marker = f"\n[… output of {tokens} tokens shortened to fit the model's context window …]\n"
        room = max(limit - tokenizer.count(marker) - 30, 0)
        return tokenizer.head(text, room * 2 // 3) + marker + tokenizer.tail(text, room // 3)

    def change(data: Json) -> Json:
        if len(results) < 2:
            return conversation.wire.replace_text(data, ends(message.text, message.tokens, limit), keep_media=True)
        sizes = sorted((tokenizer.count(result.text), place) for place, result in enumerate(results))
        room = limit - message.tokens + sum(tokens for tokens, _ in sizes)
        for done, (tokens, place) in enumerate(sizes):
            if tokens > (fair := room // (len(sizes) - done)):
                data = conversation.wire.replace_result(data, place, ends(results[place].text, tokens, fair))
            room -= min(tokens, fair)
        return data

    return _changed(conversation, message, change) if conversation.wire.editable(message.data()) else message


def changed_once(conversation: Conversation, message: Message, key: object, change: Callable[[Json], Json]) -> Message:
    if key not in message.derived:
        shorter = _changed(conversation, message, change)
        message.derived[key] = None if shorter is message else shorter
    return message.derived[key] or message


def _changed(conversation: Conversation, message: Message, change: Callable[[Json], Json]) -> Message:
    shorter = edited(conversation, change(message.data()))
    return shorter if shorter.tokens < message.tokens else message
