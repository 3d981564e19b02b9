"""Splits a text at its code, tables and logs, which mean nothing in pieces.

It runs on every dropped message, where a full Markdown parser would cost more than the rest of a request.
"""

import re
from typing import Literal, NamedTuple

Kind = Literal["prose", "code", "table", "log"]

_LOG_LINE = r"[ \t]{0,8}\[?(?:\d{2,4}[-/:]\d\d[-/:]|[A-Z]{4,8}[\]: ]|at \S+[.(]|File \")[^\n]*+(?:\n|\Z)"
_BLOCK = re.compile(
    r"(?P<code>(?P<fence>`{3,20}+|~{3,20}+)[^\n`]{0,80}+\n.*?(?:(?P=fence)|\Z))"
    r"|^(?P<table>(?:[ \t]{0,8}\|[^\n]*+(?:\n|\Z)){3,})"
    rf"|^(?P<log>(?:{_LOG_LINE}){{6,}})",
    re.DOTALL | re.MULTILINE,
)
_LATER_LINES = re.compile(rf"\n(?:[ \t]{{0,8}}\||{_LOG_LINE}{_LOG_LINE})")
_LIST_ITEM = re.compile(r"\n[ \t#*]{0,8}(?:\d\d?[.)、]|[-•*] )[ \t]*+(\S[^\n]*)")
# Past the first forty spans, small blocks count as prose once there is a span for every 200 characters.
_FREE_SPANS, _SMALL = 40, 200


class Span(NamedTuple):
    kind: Kind
    text: str

    @property
    def lines(self) -> int:
        return self.text.strip().count("\n") + 1


def spans(text: str) -> list[Span]:
    """Pieces that join back into `text`."""
    found: list[Span] = []
    start = 0
    for match in _BLOCK.finditer(text) if _may_hold_a_block(text) else ():
        if len(found) > _FREE_SPANS + match.start() // _SMALL and match.end() - match.start() < _SMALL:
            continue
        if match.start() > start:
            found.append(Span("prose", text[start : match.start()]))
        found.append(Span("code" if match["code"] else "table" if match["table"] else "log", match.group()))
        start = match.end()
    return [*found, Span("prose", text[start:])] if start < len(text) else found


def _may_hold_a_block(text: str) -> bool:
    return "\n" in text and ("```" in text or "~~~" in text or _LATER_LINES.search(text) is not None)


def list_items(text: str) -> list[str]:
    return _LIST_ITEM.findall("\n" + text) if "\n" in text else []
