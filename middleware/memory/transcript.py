"""Turns as plain text, for the gateway's own model calls."""

from collections.abc import Iterable, Iterator

from middleware.history.conversation import Conversation


def transcript(conversation: Conversation, start: int, end: int, per_message: int) -> Iterator[tuple[str, int]]:
    """Each message with its speaker, and its rough tokens. System text is left out."""
    tokenizer = conversation.tokenizer
    for index in range(start, end):
        message, speaker = conversation.messages[index], conversation.speaker(index)
        if speaker == "system" or not (text := message.content.transcript(message.said)):
            continue
        limit = per_message // 4 if speaker == "tool" else per_message
        if message.tokens > limit and tokenizer.count(text[: 12 * limit]) > limit:
            text = f"{tokenizer.head(text, limit * 2 // 3)} […] {tokenizer.tail(text, limit // 3)}"
        yield f"{_label(conversation, index)}: {text}", min(message.tokens, limit)


def whole_transcript(conversation: Conversation, start: int, end: int, per_piece: int) -> Iterator[tuple[str, int]]:
    """The same, but a long message comes in pieces instead of losing its middle. Tool output is still clipped."""
    for index in range(start, end):
        message, speaker = conversation.messages[index], conversation.speaker(index)
        if message.tokens <= per_piece or speaker not in ("user", "assistant") or message.content.media:
            yield from transcript(conversation, index, index + 1, per_piece)
            continue
        text = message.content.transcript(message.said)
        size = max(len(text) * per_piece // message.tokens, 1)
        for at in range(0, len(text), size):
            yield f"{_label(conversation, index)}: {text[at : at + size]}", per_piece


def _label(conversation: Conversation, index: int) -> str:
    speaker, name = conversation.speaker(index), conversation.name(index)
    return f"{speaker} ({name})" if name else speaker


def in_chunks(pieces: Iterable[tuple[str, int]], size: int) -> list[str]:
    chunks: list[list[str]] = []
    room = 0
    for text, tokens in pieces:
        if tokens > room or not chunks:
            chunks.append([])
            room = size
        chunks[-1].append(text)
        room -= tokens
    return ["\n".join(chunk) for chunk in chunks]
