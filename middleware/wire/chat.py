from typing import Any

from middleware.codec import Json
from middleware.wire.base import ROLES, MarkerForm, Wire, as_text, has_marker, read_content
from middleware.wire.message import Content, ToolCall, ToolResult

# Where litellm and OpenRouter put Claude's thinking blocks, and the copy of their text.
_SIGNED_THINKING = ("thinking_blocks", "reasoning_details")
_PLAIN_THINKING = ("reasoning_content", "reasoning")


class ChatCompletions(Wire):
    name = "chat"
    field = "messages"
    path = "chat/completions"
    text_part = "text"
    prompt_fields = ("tools", "functions", "response_format")
    reply_fields = ("max_completion_tokens", "max_tokens")

    def read(self, data: Json) -> Content:
        # An unknown role is kept like a system message: nobody knows what dropping it would do.
        content = read_content(ROLES.get(as_text(data.get("role")), "system"), data)
        if len(data) == 2 and "content" in data:
            return content
        calls = data.get("tool_calls")
        if isinstance(calls, list) and calls:
            content.calls = tuple(map(_call, calls))
            content.marked = content.marked or any(map(has_marker, calls))
        elif data.get("function_call"):
            content.calls = (_call({"function": data["function_call"]}),)
        if content.role == "tool":
            content.results = (ToolResult(as_text(data.get("tool_call_id")), content.text),)
        content.name = as_text(data.get("name"))
        content.hidden += as_text(data.get("reasoning_content") or data.get("reasoning")) or _signed_text(data)
        return content

    def replace_arguments(self, data: Json, place: int, arguments: str) -> Json | None:
        if _signs_calls(data):
            return None
        if not (isinstance(calls := data.get("tool_calls"), list) and calls):
            legacy = data.get("function_call")
            return {**data, "function_call": {**legacy, "arguments": arguments}} if isinstance(legacy, dict) else None
        call = calls[place]
        for kind, field in (("function", "arguments"), ("custom", "input")):
            if isinstance(call, dict) and isinstance(call.get(kind), dict) and isinstance(call[kind].get(field), str):
                changed = {**call, kind: {**call[kind], field: arguments}}
                return {**data, "tool_calls": [*calls[:place], changed, *calls[place + 1 :]]}
        return None

    def without_thinking(self, data: Json) -> Json | None:
        if data.get("role") != "assistant":
            return None
        content = data.get("content")
        parts = [part for part in content if not _is_thinking(part)] if isinstance(content, list) else content
        if parts == content and not any(map(data.get, _SIGNED_THINKING)):
            return None
        kept = {name: value for name, value in data.items() if name not in (*_SIGNED_THINKING, *_PLAIN_THINKING)}
        return kept if parts == content else {**kept, "content": parts or None}

    def reply_cap(self, tokens: int, reasons: bool) -> Json:
        return {"max_completion_tokens" if reasons else "max_tokens": tokens}

    def markable(self, data: Json, form: MarkerForm) -> bool:
        role = data.get("role")
        return role != "function" and (role != "tool" or form == "cache_control")


def _signs_calls(data: Json) -> bool:
    """Gemini's signature covers a whole batch. Google, litellm and OpenRouter each put it in a place of their own."""
    calls = data.get("tool_calls")
    for holder in (data, *(calls if isinstance(calls, list) else ())):
        if isinstance(holder, dict):
            extras = as_text([holder.get("extra_content"), holder.get("provider_specific_fields")])
            if "signature" in extras.lower() or "__thought__" in as_text(holder.get("id")):
                return True
    return "google-gemini" in as_text(data.get("reasoning_details"))


def _is_thinking(part: Any) -> bool:
    return isinstance(part, dict) and part.get("type") in ("thinking", "redacted_thinking")


def _signed_text(data: Json) -> str:
    blocks = next(filter(None, map(data.get, _SIGNED_THINKING)), None)
    if not isinstance(blocks, list):
        return ""
    return "".join(as_text(block.get("thinking") or block.get("text")) for block in blocks if isinstance(block, dict))


def _call(call: Any) -> ToolCall:
    target = (call.get("function") or call.get("custom")) if isinstance(call, dict) else None
    if not isinstance(target, dict):
        return ToolCall("", "", as_text(call))
    arguments = target.get("arguments", target.get("input"))
    return ToolCall(as_text(call.get("id")), as_text(target.get("name")), as_text(arguments))
