"""Anthropic's Messages API: what a message holds, and how one may be edited."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from middleware.codec import Json, loads
from middleware.errors import RequestError
from middleware.wire import anthropic_answers, anthropic_layout
from middleware.wire.answer import Answer
from middleware.wire.anthropic_blocks import REMINDER, blocks_of, is_prose, kind_of, read_message
from middleware.wire.base import MARKERS, SEPARATOR, MarkerForm, Wire, as_text
from middleware.wire.message import Content

VERSION = "2023-06-01"
# OpenAI's /v1/threads/ID/messages is another API.
_ROUTE = re.compile(r"(?:/v1|^|^/m/[^/]+)/messages$")
_ERROR_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
}
_THINKING = ("thinking", "redacted_thinking")
_MARKABLE = ("tool_use", "tool_result", "image", "document", "search_result")


class Messages(Wire):
    name = "messages"
    field = "messages"
    system_field = "system"
    path = "messages"
    text_part = "text"
    prompt_fields = ("tools", "output_format")
    reply_fields = ("max_tokens",)
    own_headers = (("anthropic-version", VERSION),)

    def serves(self, path: str) -> bool:
        return _ROUTE.search(path) is not None

    def opening(self, fields: dict[str, bytes]) -> list[bytes]:
        return anthropic_layout.opening(fields.get("system"))

    def pieces(self, raw: bytes) -> Sequence[bytes]:
        return anthropic_layout.pieces(raw)

    def history_fields(self, items: list[bytes], carried: range = range(0)) -> dict[str, bytes]:
        return anthropic_layout.history_fields(items, carried)

    def why_untouchable(self, get: Callable[[str], Any]) -> str | None:
        if kind_of(get("thread")) == "continue":
            return "the history is held upstream, in a thread"
        if get("fallback_credit_token"):
            return "a fallback credit holds only for the body that was refused"
        return "the client asks the provider to compact the whole history" if get("compaction") else None

    def read(self, data: Json) -> Content:
        return read_message(data)

    def editable(self, data: Json) -> bool:
        """Signed blocks are checked against the blocks around them."""
        return data.get("role") != "assistant" or all(kind_of(b) in ("text", "tool_use") for b in blocks_of(data))

    def with_text(self, data: Json, before: str = "", after: str = "") -> Json:
        if isinstance(data.get("content"), str) and data.get("role") != "system":
            return super().with_text(data, before, after)
        # Results must come first. So must Claude Code's attribution, and alone, since Anthropic discards that block.
        blocks = blocks_of(data)
        first = sum(kind_of(block) == "tool_result" for block in blocks) + (data.get("role") == "system")
        added = super().with_text({"content": blocks[first:]}, before, after)["content"]
        return {**data, "content": [*blocks[:first], *added]}

    def replace_text(self, data: Json, text: str, keep_media: bool) -> Json:
        blocks = blocks_of(data)
        if results := [block for block in blocks if kind_of(block) == "tool_result"]:
            for place in range(len(results)):
                data = _with_result(data, place, "[See the first result.]" if place else text, keep_media)
            return data
        return {**data, "content": _with_prose(blocks, text, keep_media)}

    def replace_result(self, data: Json, place: int, text: str) -> Json:
        if any(kind_of(block) == "tool_result" for block in blocks_of(data)):
            return _with_result(data, place, text, keep_media=False)
        return self.replace_text(data, text, keep_media=False)

    def replace_arguments(self, data: Json, place: int, arguments: str) -> Json | None:
        try:
            value = loads(arguments.encode("utf-8", "backslashreplace"))
        except ValueError:
            return None
        return _with_block(data, "tool_use", place, lambda _: {"input": value}) if isinstance(value, dict) else None

    def without_thinking(self, data: Json) -> Json | None:
        blocks = blocks_of(data)
        kept = [block for block in blocks if kind_of(block) not in _THINKING]
        return {**data, "content": kept or self._parts("[no reply]")} if len(kept) < len(blocks) else None

    def markable(self, data: Json, form: MarkerForm) -> bool:
        return True

    def mark(self, data: Json, form: MarkerForm, value: Json | None = None) -> Json | None:
        blocks = blocks_of(data)
        for index in reversed(range(len(blocks))):
            block, kind = blocks[index], kind_of(blocks[index])
            if kind in _MARKABLE or (kind == "text" and as_text(block.get("text")).strip()):
                name, usual = MARKERS["cache_control"]
                return {**data, "content": [*blocks[:index], {**block, name: value or usual}, *blocks[index + 1 :]]}
        return None

    def key_headers(self, key: str) -> list[tuple[str, str]]:
        """Servers of this API differ in which they read."""
        return [("x-api-key", key), *super().key_headers(key)]

    def read_into(self, answer: Answer, data: bytes, streamed: bool) -> None:
        anthropic_answers.read_into(answer, data, streamed)

    def shows_output(self, events: bytes) -> bool:
        return anthropic_answers.FIRST_TOKEN.search(events) is not None

    def error_body(self, error: RequestError) -> Json:
        kind = _ERROR_TYPES.get(error.status, "api_error" if error.status >= 500 else "invalid_request_error")
        return {"type": "error", "error": {"type": kind, "message": str(error)}}


def _with_block(data: Json, kind: str, place: int, changes: Callable[[Json], Json]) -> Json:
    blocks = list(blocks_of(data))
    index = [index for index, block in enumerate(blocks) if kind_of(block) == kind][place]
    blocks[index] = blocks[index] | changes(blocks[index])
    return {**data, "content": blocks}


def _with_result(data: Json, place: int, text: str, keep_media: bool) -> Json:
    def changes(result: Json) -> Json:
        nested = result.get("content")
        return {"content": _with_prose(nested, text, keep_media) if isinstance(nested, list) else text}

    return _with_block(data, "tool_result", place, changes)


def _with_prose(blocks: list[Any], text: str, keep_media: bool) -> list[Any]:
    """`text` stands where the first prose stood, and takes over the client's marker from any block that goes."""
    made: Json = {"type": "text", "text": text}
    kept: list[Any] = []
    for block in blocks:
        if not is_prose(block) and (keep_media or kind_of(block) not in ("image", "document")):
            kept.append(block)
            continue
        if not any(item is made for item in kept):
            kept.append(made)
        if block.get("cache_control"):
            made["cache_control"] = block["cache_control"]
        made["text"] = SEPARATOR.join([made["text"], *REMINDER.findall(as_text(block.get("text")))])
    return kept if any(item is made for item in kept) else [*kept, made]
