"""Reads the content blocks of Anthropic's Messages API."""

import re
from typing import Any

from middleware.codec import Json, dumps, fingerprint
from middleware.wire.base import as_text, has_marker, unmarked
from middleware.wire.media import extent_of
from middleware.wire.message import Content, Role, ToolCall, ToolResult

#: What Claude Code adds to a user's message, unless it relays what the user typed during a run.
REMINDER = re.compile(r"<system-reminder>(?!\s*+The user sent )(?:[^<]++|<(?!/?system-reminder>))*+</system-reminder>")
_INSTRUCTION_FILE = re.compile(r"^# claudeMd|^Contents of \S.{0,300}(?:CLAUDE|AGENTS)[\w.]*\.md", re.MULTILINE)
_OPAQUE_FIELDS = ("signature", "encrypted_content", "encrypted_index", "cache_control")
# Encrypted search results are billed as the text that they hold.
_CHARACTERS_PER_ENCRYPTED_TOKEN = 6
_ESSENTIAL_BLOCKS = {
    "compaction": "the provider's own summary of the history before it",
    "tool_reference": "defines a tool",
    "tool_search_tool_result": "defines a tool",
    "tool_addition": "defines a tool",
    "tool_removal": "defines a tool",
}


def kind_of(block: Any) -> str:
    return as_text(block.get("type")) if isinstance(block, dict) else ""


def blocks_of(holder: Json) -> list[Any]:
    content = holder.get("content")
    if isinstance(content, list):
        return content
    return [{"type": "text", "text": as_text(content)}] if content else []


def is_prose(block: Any) -> bool:
    """Whether the block has words of the message's text, which a bare reminder has not."""
    if (kind := kind_of(block)) == "text":
        return bool(REMINDER.sub("", as_text(block.get("text"))).strip())
    return kind == "search_result" or (kind == "document" and kind_of(block.get("source")) in ("text", "content"))


def read_message(data: Json) -> Content:
    blocks = blocks_of(data)
    # An unknown role is kept like a system message: nobody knows what dropping it would do.
    role: Role = "user" if data.get("role") == "user" else "assistant" if data.get("role") == "assistant" else "system"
    content = Content(role, marked=has_marker(data))
    texts = [_read_block(content, block) for block in blocks]
    content.text = "\n".join(filter(None, texts))
    if content.results:
        content.role = "tool"
    elif role == "system":
        # Of equal system messages only the last is kept, so what tells them apart must count as their text.
        content.text, content.hidden = "\n".join(filter(None, (content.text, content.hidden))), ""
    elif role == "assistant":
        content.continues = _depends_on_earlier(blocks)
    if any(map(_INSTRUCTION_FILE.search, content.reminders)):
        _keep(content, "holds the project's instructions")
    return content


def _read_block(content: Content, block: Any, nested: bool = False) -> str:
    """Returns the block's words, and adds the rest of what it holds to `content`."""
    kind = kind_of(block)
    content.marked = content.marked or has_marker(block)
    if kind == "text":
        text = as_text(block.get("text"))
        if content.role != "user" or nested or not (reminders := REMINDER.findall(text)):
            return text
        content.reminders += tuple(reminders)
        content.hidden += "\n".join(reminders)
        return REMINDER.sub("", text).strip()
    if kind == "tool_use":
        content.calls += (ToolCall(as_text(block.get("id")), as_text(block.get("name")), as_text(block.get("input"))),)
    elif kind == "tool_result" and not nested:
        text, status = _nested_text(content, block), block.get("status")
        failed = True if block.get("is_error") or status == "failed" else None
        content.results += (ToolResult(as_text(block.get("tool_use_id")), text, failed),)
        if status == "running":
            _keep(content, "its call is still running, so later messages may answer it")
        return text
    elif kind in ("image", "document", "search_result"):
        return _read_source(content, block)
    elif kind == "thinking":
        content.hidden += as_text(block.get("thinking"))
    elif kind != "redacted_thinking":
        content.hidden += as_text(_legible(content, block))
        if kind in _ESSENTIAL_BLOCKS:
            _keep(content, _ESSENTIAL_BLOCKS[kind])
    return ""


def _nested_text(content: Content, holder: Json) -> str:
    return "\n".join(filter(None, [_read_block(content, block, nested=True) for block in blocks_of(holder)]))


def _read_source(content: Content, block: Json) -> str:
    if isinstance(citations := block.get("citations"), dict) and citations.get("enabled"):
        _keep(content, "citations count documents from the start of the request")
    source: Any = block.get("source")
    if not is_prose(block):
        content.media += ((fingerprint(dumps(unmarked(block))).hex(), False),)
        content.extent += extent_of(source)
        return ""
    holder = block if kind_of(block) == "search_result" else source
    text = as_text(source.get("data")) if kind_of(holder) == "text" else _nested_text(content, holder)
    return "\n".join(filter(None, (as_text(block.get("title")), as_text(block.get("context")), text)))


def _legible(content: Content, value: Any) -> Any:
    if isinstance(value, list):
        return [_legible(content, item) for item in value]
    if not isinstance(value, dict):
        return value
    if kind_of(value) == "base64":
        content.extent += extent_of(value)
        return None
    content.opaque_tokens += len(as_text(value.get("encrypted_content"))) // _CHARACTERS_PER_ENCRYPTED_TOKEN
    return {name: _legible(content, item) for name, item in value.items() if name not in _OPAQUE_FIELDS}


def _depends_on_earlier(blocks: list[Any]) -> bool:
    """Whether it goes on with a server tool's call from an earlier message, by its result or a call from its code."""
    whole = [block for block in blocks if isinstance(block, dict)]
    started = {as_text(block.get("id")) for block in whole}
    callers = [block["caller"].get("tool_id") for block in whole if isinstance(block.get("caller"), dict)]
    return any(as_text(id) not in started for id in (*callers, *(block.get("tool_use_id") for block in whole)) if id)


def _keep(content: Content, reason: str) -> None:
    content.essential, content.why_essential = True, reason
