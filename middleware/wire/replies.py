"""A response as the messages that a client would send back with its next request."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from middleware.codec import Json, loads
from middleware.wire import CHAT, MESSAGES, RESPONSES, Wire
from middleware.wire.answer import UNREADABLE, decoded, payloads

_ODD_SHAPE = (*UNREADABLE, AttributeError, LookupError, TypeError)
_TEXT_FIELDS = ("content", "refusal", "reasoning_content", "arguments", "input")
#: Providers want these back with a tool call, and some refuse them elsewhere.
_WITH_CALLS = ("tool_calls", "function_call", "reasoning_content", "reasoning_details", "thinking_blocks")
_BLOCK_DELTAS = ("text", "thinking", "signature", "partial_json")


class _Pieces(list[str]):
    """A streamed string. Adding each delta to the string itself would copy all that came before it."""


def reply_messages(wire: Wire, data: bytes, streamed: bool) -> list[Json]:
    """Nothing for a response that holds no reply. Of a stream that broke off, the text."""
    with suppress(*_ODD_SHAPE):
        return _READERS[wire](decoded(loads, payloads(data) if streamed else [data]))
    return []


def _chat(events: list[Json]) -> list[Json]:
    message: Json = {}
    finished = False
    for choice in (choice for event in events for choice in event.get("choices") or () if not choice.get("index")):
        _add(message, choice.get("message") or choice.get("delta") or {})
        finished = finished or bool(choice.get("finish_reason") or choice.get("message"))
    message = _joined(message)
    reply = {"role": "assistant", "content": message.get("content") or message.get("refusal")}
    if finished and (message.get("tool_calls") or message.get("function_call")):
        for call in message.get("tool_calls", ()):
            call.pop("index", None)
        return [reply | {name: message[name] for name in _WITH_CALLS if message.get(name)}]
    return [reply] if reply["content"] else []


def _add(whole: Json, delta: Json) -> None:
    for name, value in delta.items():
        if isinstance(value, dict):
            _add(whole.setdefault(name, {}), value)
        elif isinstance(value, list):
            items = whole.setdefault(name, [])
            for item in value:
                if name == "tool_calls" and (same := _call_continued(items, item)) is not None:
                    _add(same, item)
                else:
                    items.append(item)
        elif isinstance(value, str) and name in _TEXT_FIELDS:
            _append(whole, name, value)
        elif value is not None and not whole.get(name):
            whole[name] = value


def _append(whole: Json, name: str, text: str) -> None:
    if not isinstance(pieces := whole.get(name), _Pieces):
        pieces = whole[name] = _Pieces([pieces or ""])
    pieces.append(text)


def _joined(value: Any) -> Any:
    if isinstance(value, list):
        return "".join(value) if isinstance(value, _Pieces) else list(map(_joined, value))
    return {name: _joined(item) for name, item in value.items()} if isinstance(value, dict) else value


def _call_continued(calls: list[Json], delta: Json) -> Json | None:
    """Some servers give every call the same index, and tell them apart only by id."""
    same = (call for call in reversed(calls) if call.get("index") == delta.get("index"))
    return next((call for call in same if delta.get("id") in (None, "", call.get("id"))), None)


def _responses(events: list[Json]) -> list[Json]:
    for event in reversed(events):
        if output := (event.get("response") or event).get("output"):
            return [item for item in output if isinstance(item, dict)]
    if done := [event["item"] for event in events if event.get("type") == "response.output_item.done"]:
        if events[-1].get("type") == "response.completed":
            return done
    text = "".join(event["delta"] for event in events if event.get("type") == "response.output_text.delta")
    return [{"role": "assistant", "content": text}] if text else []


def _messages(events: list[Json]) -> list[Json]:
    blocks = events[0].get("content") or list(_streamed_blocks(events))
    blocks = [block for block in blocks if block["type"] != "text" or block["text"].strip()]
    return [{"role": "assistant", "content": blocks}] if blocks else []


def _streamed_blocks(events: list[Json]) -> Iterable[Json]:
    blocks: dict[Any, Json] = {}
    for event in events:
        if "content_block" in event:
            blocks[event["index"]] = dict(event["content_block"])
        elif event.get("type") == "content_block_delta":
            for name in filter(event["delta"].__contains__, _BLOCK_DELTAS):
                _append(blocks[event["index"]], name, event["delta"][name])
    finished = any(event.get("type") in ("message_delta", "message_stop") for event in events)
    for block in map(_joined, blocks.values()):
        if finished or block["type"] == "text":
            arguments = block.pop("partial_json", "")
            yield block | ({"input": loads(arguments.encode("utf-8", "backslashreplace"))} if arguments else {})


_READERS: dict[Wire, Callable[[list[Json]], list[Json]]] = {CHAT: _chat, RESPONSES: _responses, MESSAGES: _messages}
