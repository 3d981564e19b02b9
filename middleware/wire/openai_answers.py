"""Reads the bodies and events of Chat Completions and Responses. Servers mix their fields, so one reader takes both."""

import re
from typing import Any

import msgspec

from middleware.wire.answer import MAX_CHARACTERS, UNREADABLE, Answer, decoded, payloads, usable_count
from middleware.wire.failures import note_rest

_FINAL_EVENTS = ("response.completed", "response.incomplete", "response.failed")
_EDGE_BYTES = 600
_PLAIN_DELTA = re.compile(rb'"index": ?0, ?"delta": ?\{"content": ?"((?:[^"\\]++|\\.)*+)"\}(?:, ?"\w+": ?null)*+\}\]')
FIRST_TOKEN = re.compile(rb'"(?:content|reasoning_content|reasoning|delta|refusal|arguments|name)": ?"[^"]')


class _Struct(msgspec.Struct, gc=False):
    pass


class _Details(_Struct):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    cache_creation_input_tokens: int | None = None


class _Usage(_Struct):
    prompt_tokens: int | None = None
    input_tokens: int | None = None
    completion_tokens: int | None = None
    output_tokens: int | None = None
    total_tokens: int | None = None
    cached_tokens: int | None = None
    prompt_tokens_details: _Details | None = None
    input_tokens_details: _Details | None = None
    prompt_cache_hit_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None


class _Timings(_Struct):
    cache_n: int | None = None
    prompt_n: int | None = None
    predicted_n: int | None = None


class _Function(_Struct):
    name: str | None = None
    arguments: Any = None


class _ToolCall(_Struct):
    function: _Function | None = None


class _Message(_Struct):
    content: Any = None
    refusal: str | None = None
    tool_calls: list[_ToolCall] | None = None


class _Choice(_Struct):
    index: int | None = 0
    delta: _Message | None = None
    message: _Message | None = None
    finish_reason: str | None = None
    #: Where Moonshot streams it.
    usage: _Usage | None = None
    error: Any = None


class _Event(_Struct):
    """A Chat Completions body or chunk, or a Responses body or event."""

    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    timings: _Timings | None = None
    error: Any = None
    type: str | None = None
    object: Any = None
    delta: Any = None
    message: Any = None
    response: "_Event | None" = None
    output: list[dict[str, Any]] | None = None
    status: Any = None


_decode_one = msgspec.json.Decoder(_Event).decode
_decode_many = msgspec.json.Decoder(list[_Event]).decode


def read_into(answer: Answer, data: bytes, streamed: bool) -> None:
    _take(answer, _events(data) if streamed else decoded(_decode_one, [data]))
    answer.complete = answer.complete or (streamed and data[-16:].rstrip().endswith(b"[DONE]"))
    note_rest(answer, data, streamed)


def _take(answer: Answer, events: list[_Event]) -> None:
    parts = []
    for event in events:
        if event.choices:
            choice = event.choices[0]
            if not choice.index and (message := choice.delta or choice.message):
                plain = type(message.content) is str and not message.tool_calls
                parts.append(message.content if plain else _message_text(message))
                answer.finish_reason = choice.finish_reason or answer.finish_reason
            if choice.error or choice.finish_reason == "error":
                answer.fail(choice.error or "the answer ended with an error")
            event.usage = event.usage or choice.usage
            if not (event.usage or event.timings or event.error):
                continue
        if event.type == "response.output_text.delta" and isinstance(event.delta, str):
            parts.append(event.delta)
        answer.complete = answer.complete or event.type in _FINAL_EVENTS
        whole = event.response or event
        if whole.output:
            answer.text, parts = "", [_output_text(item) for item in whole.output]
            answer.finish_reason = "length" if whole.status == "incomplete" else "stop"
        if problem := whole.error or (event.message if "error" in (event.type, event.object) else None):
            answer.fail(problem)
        elif whole.status == "failed":
            answer.fail("the response failed")
        _take_usage(answer, whole)
    answer.text = (answer.text + "".join(parts))[:MAX_CHARACTERS]


def _events(data: bytes) -> list[_Event]:
    """A stream is mostly a run of plain text deltas, which one scan turns into one event."""
    if len(data) > 4 * _EDGE_BYTES and b'"choices"' in data[:_EDGE_BYTES]:
        start, end = data.find(b"\n\n", _EDGE_BYTES) + 2, data.rfind(b"\n\n", 0, -_EDGE_BYTES) + 2
        texts = _PLAIN_DELTA.findall(data, start, end)
        if start < end and len(texts) == data.count(b"\n\n", start, end):
            run = decoded(_decode_one, [b'{"choices":[{"delta":{"content":"%b"}}]}' % b"".join(texts)])
            return [*_each_event(data[:start]), *run, *_each_event(data[end:])]
    return _each_event(data)


def _each_event(data: bytes) -> list[_Event]:
    plain = data.strip().removesuffix(b"data: [DONE]").rstrip().removeprefix(b"data: ")
    try:
        return _decode_many(b"[%b]" % plain.replace(b"\n\ndata: ", b","))
    except UNREADABLE:
        return decoded(_decode_one, payloads(data))


def _message_text(message: _Message) -> str:
    text = _parts_text(message.content) + (message.refusal or "")
    for call in message.tool_calls or ():
        if call.function:
            text += f"\n[calls {call.function.name}] " if call.function.name else ""
            text += str(call.function.arguments or "")
    return text


def _output_text(item: dict[str, Any]) -> str:
    if item.get("type") == "function_call":
        return f"\n[calls {item.get('name')}] {item.get('arguments')}"
    return _parts_text(item.get("content")) if item.get("type") == "message" else ""


def _parts_text(content: Any) -> str:
    if isinstance(content, list):
        return "".join(str(part.get("text") or "") for part in content if isinstance(part, dict))
    return content if isinstance(content, str) else ""


def _take_usage(answer: Answer, event: _Event) -> None:
    if (timings := event.timings) and timings.cache_n is not None and timings.prompt_n is not None:
        answer.prompt_tokens = usable_count(timings.cache_n + timings.prompt_n)
        answer.cached_tokens, answer.completion_tokens = (
            usable_count(timings.cache_n),
            usable_count(timings.predicted_n),
        )
    if usage := event.usage:
        details = usage.prompt_tokens_details or usage.input_tokens_details or _Details()
        answer.prompt_tokens = usable_count(usage.prompt_tokens, usage.input_tokens)
        answer.completion_tokens = usable_count(usage.completion_tokens, usage.output_tokens)
        if answer.prompt_tokens and usage.total_tokens:
            # Gemini and xAI leave reasoning out of the completion's count, and bill it all the same.
            rest = max(usage.total_tokens - answer.prompt_tokens, answer.completion_tokens or 0)
            answer.completion_tokens = usable_count(rest, answer.completion_tokens)
        answer.cached_tokens = usable_count(
            details.cached_tokens,
            usage.cached_tokens,
            usage.prompt_cache_hit_tokens,
            usage.cache_read_input_tokens,
            answer.cached_tokens,
        )
        answer.written_tokens = usable_count(
            details.cache_write_tokens, details.cache_creation_input_tokens, usage.cache_creation_input_tokens
        )
