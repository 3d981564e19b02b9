"""Reads the bodies and events of Anthropic's Messages API."""

import re
from typing import Any

import msgspec

from middleware.wire.answer import MAX_CHARACTERS, Answer, decoded, payloads, usable_count
from middleware.wire.failures import note_rest

FIRST_TOKEN = re.compile(rb'"type": ?"(?:content_block_delta|\w*tool_use)"')
# Any other reason stays as it is.
_FINISH_REASONS = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "tool_use": "tool_calls",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "pause_turn": "length",
    "refusal": "content_filter",
}


class _Struct(msgspec.Struct, gc=False):
    pass


class _Lifetimes(_Struct):
    ephemeral_1h_input_tokens: int | None = None


class _Usage(_Struct):
    input_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None
    output_tokens: int | None = None
    cache_creation: _Lifetimes | None = None
    iterations: "list[_Usage] | None" = None
    type: str | None = None


class _Block(_Struct):
    """A content block, or the delta of one or of the message."""

    type: str | None = None
    text: str | None = None
    name: str | None = None
    input: Any = None
    partial_json: str | None = None
    stop_reason: str | None = None


class _Event(_Struct):
    """A body or an event."""

    type: str | None = None
    message: "_Event | str | None" = None
    content: list[_Block] | None = None
    content_block: _Block | None = None
    delta: _Block | None = None
    stop_reason: str | None = None
    usage: _Usage | None = None
    error: Any = None


_decode = msgspec.json.Decoder(_Event).decode


def read_into(answer: Answer, data: bytes, streamed: bool) -> None:
    parts: list[str] = []
    for event in decoded(_decode, payloads(data) if streamed else [data]):
        whole = event.message if isinstance(event.message, _Event) else event
        parts += map(_text, filter(None, (*(whole.content or ()), event.content_block, event.delta)))
        if reason := whole.stop_reason or (event.delta and event.delta.stop_reason):
            answer.finish_reason = _FINISH_REASONS.get(reason, reason)
        if whole.usage:
            _take_usage(answer, whole.usage)
        if event.error:
            answer.fail(event.error)
        answer.complete = answer.complete or event.type == "message_stop"
    answer.text = (answer.text + "".join(parts))[:MAX_CHARACTERS]
    note_rest(answer, data, streamed)


def _text(block: _Block) -> str:
    if block.name is None:
        return block.text or block.partial_json or ""
    return f"\n[calls {block.name}] {msgspec.json.encode(block.input).decode() if block.input else ''}"


def _take_usage(answer: Answer, usage: _Usage) -> None:
    """A later event's counts are cumulative, and those that it leaves out stay."""
    known = answer.prompt_tokens
    plain = None if known is None else known - (answer.cached_tokens or 0) - (answer.written_tokens or 0)
    answer.cached_tokens = usable_count(usage.cache_read_input_tokens, answer.cached_tokens)
    answer.written_tokens = usable_count(usage.cache_creation_input_tokens, answer.written_tokens)
    answer.completion_tokens = usable_count(usage.output_tokens, answer.completion_tokens)
    if (plain := usable_count(usage.input_tokens, plain)) is not None:
        answer.prompt_tokens = usable_count(plain + (answer.cached_tokens or 0) + (answer.written_tokens or 0))
    if usage.cache_creation:
        answer.written_for_an_hour = usable_count(usage.cache_creation.ephemeral_1h_input_tokens) or 0
    if usage.iterations:
        answer.compactions = tuple(_apart(step) for step in usage.iterations if step.type == "compaction")


def _apart(usage: _Usage) -> Answer:
    answer = Answer()
    _take_usage(answer, usage)
    return answer
