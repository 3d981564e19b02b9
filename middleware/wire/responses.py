from middleware.codec import Json
from middleware.wire.base import ROLES, MarkerForm, Wire, as_text, read_content
from middleware.wire.message import Content, ToolCall, ToolResult

# These calls are answered by a later item. Hosted tools (web search, MCP) carry their own result.
_ANSWERED_CALLS = {
    "function_call",
    "custom_tool_call",
    "computer_call",
    "local_shell_call",
    "shell_call",
    "apply_patch_call",
    "mcp_approval_request",
    "tool_search_call",
    "clock_call",
    "video_metadata_call",
    "video_read_call",
    "program",
}
_ARGUMENT_FIELDS = ("arguments", "input", "action", "actions", "operation", "code")
# These matter only to their own turn. Any other item may stand for history or tools that are held upstream.
_TRANSIENT = ("reasoning", "reasoning_deadline", "current_time_reminder")
_TEXT_OUTPUTS = ("function_call_output", "custom_tool_call_output")
_OPAQUE_FIELDS = {"encrypted_content", "id", "status", "type", "result"}


class Responses(Wire):
    """Reasoning counts as the assistant's, and no cut falls between two assistant items."""

    name = "responses"
    field = "input"
    path = "responses"
    text_part = "input_text"
    prompt_fields = ("instructions", "tools", "text")
    reply_fields = ("max_output_tokens",)
    remote_history_fields = ("previous_response_id", "conversation")

    def expand(self, history: bytes) -> bytes:
        return b'[{"role":"user","content":%b}]' % history if history.startswith(b'"') else history

    def read(self, data: Json) -> Content:
        kind = _kind(data)
        if kind == "message":
            return read_content(ROLES.get(as_text(data.get("role")), "system"), data)
        call_id = as_text(data.get("call_id"))
        if kind in _ANSWERED_CALLS:
            arguments = as_text(next(filter(None, map(data.get, _ARGUMENT_FIELDS)), None))
            return Content("assistant", calls=(ToolCall(call_id, as_text(data.get("name")) or kind, arguments),))
        if kind in _TEXT_OUTPUTS:
            content = read_content("tool", data, "output")
            content.results = (ToolResult(call_id, content.text),)
            return content
        if kind == "computer_call_output":
            return read_content("tool", {"content": [data.get("output")]})
        hidden = as_text({key: value for key, value in data.items() if key not in _OPAQUE_FIELDS})
        if kind == "program_output":
            return Content("tool", results=(ToolResult(call_id, ""),), hidden=as_text(data.get("result")))
        if kind.endswith(("_call_output", "_approval_response", "tool_search_output")):
            # A tool search's output defines the tools that it found.
            return Content(
                "tool", results=(ToolResult(call_id, ""),), hidden=hidden, essential=kind == "tool_search_output"
            )
        droppable = kind in _TRANSIENT or kind.endswith("_call")
        return Content("assistant", hidden=hidden, essential=not droppable)

    def replace_arguments(self, data: Json, place: int, arguments: str) -> Json | None:
        field = {"function_call": "arguments", "custom_tool_call": "input"}.get(_kind(data))
        if field is None or any("signature" in name or "encrypted" in name for name, value in data.items() if value):
            return None
        return {**data, field: arguments}

    def reply_cap(self, tokens: int, reasons: bool) -> Json:
        return {"max_output_tokens": tokens, "store": False}

    def content_key(self, data: Json) -> str:
        return "content" if _kind(data) == "message" else "output"

    def editable(self, data: Json) -> bool:
        return _kind(data) == "message" or _kind(data) in _TEXT_OUTPUTS

    def markable(self, data: Json, form: MarkerForm) -> bool:
        return self.editable(data) and data.get("role") != "assistant"


def _kind(data: Json) -> str:
    return as_text(data.get("type")) or ("message" if "role" in data else "item_reference")
