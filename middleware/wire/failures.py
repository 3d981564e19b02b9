"""Finds what went wrong in a body of any shape: proxies and servers in front of a model each have their own."""

import html
import re
from typing import Any

import msgspec

from middleware.wire.answer import UNREADABLE, Answer

_KEPT_BYTES = 64 * 1024
_ERROR_EVENT = re.compile(rb"^(?:event: ?error\r?\ndata|error): ?(.+)", re.MULTILINE)
_STREAM = re.compile(rb"\s*(?::|data:|event:)")
_MARKUP = re.compile(r"<(style|script)\b.*?(?:</\1>|\Z)|<[^<>]*>", re.DOTALL | re.IGNORECASE)
_WORDS = ("error", "errors", "message", "Message", "detail", "msg", "error_msg", "errorMessage", "status_msg")


def note_rest(answer: Answer, data: bytes, streamed: bool) -> None:
    """After a wire's own reader, for what that passed over."""
    if streamed and answer.error is None and b"error" in data and (event := _ERROR_EVENT.search(data)):
        answer.fail(_said(event[1]) or _text(event[1]))
    if not (answer.text or answer.finish_reason or answer.error):
        answer.unread = answer.unread or data[:_KEPT_BYTES]


def failure_of(answer: Answer, status: int) -> str | None:
    """The upstream's words, if the answer is a failure by its status or by its shape."""
    if answer.error:
        return answer.error
    body = answer.unread.strip()
    if status >= 300:
        return _said(body) or _text(body) or (None if status >= 400 else f"the upstream answered {status}")
    if answer.text or answer.finish_reason or answer.completion_tokens:
        return None
    return _text(body) if body.startswith(b"<") else _said(body)


def _said(body: bytes) -> str | None:
    if _STREAM.match(body):
        body = body.partition(b"data:")[2].partition(b"\n")[0]
    try:
        return (_words(msgspec.json.decode(body)) or "")[:1000] or None
    except UNREADABLE:
        return None


def _words(value: Any) -> str | None:
    if isinstance(value, list):
        return "; ".join(filter(None, map(_words, value)))
    if not isinstance(value, dict):
        return value if isinstance(value, str) else None
    if value.get("choices") or "output" in value or "content" in value:
        return None
    said = next(filter(None, (_words(value.get(name)) for name in (*_WORDS, "base_resp"))), None)
    place = value.get("loc")  # of a validation error
    return f"{'.'.join(map(str, place))}: {said}" if said and isinstance(place, list) else said


def _text(body: bytes) -> str:
    text = body.decode("utf-8", "replace")
    return " ".join((html.unescape(_MARKUP.sub(" ", text)) if text.startswith("<") else text).split())[:1000]
