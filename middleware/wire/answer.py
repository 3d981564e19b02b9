"""What is read out of a response, whatever wire format it came in."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")
MAX_CHARACTERS = 1_000_000
UNREADABLE = (msgspec.DecodeError, ValueError, RecursionError)
_DATA = re.compile(rb"^data: ?(\{.*\})\r?$", re.MULTILINE)


@dataclass(slots=True)
class Answer:
    text: str = ""
    finish_reason: str | None = None
    error: str | None = None
    prompt_tokens: int | None = None
    cached_tokens: int | None = None
    written_tokens: int | None = None
    completion_tokens: int | None = None
    #: The stream's final event was seen.
    complete: bool = False
    #: Of the written tokens, those that are cached for an hour, at a higher price.
    written_for_an_hour: int = 0
    #: The usage of summaries that the provider wrote on the way, which is billed apart.
    compactions: tuple["Answer", ...] = ()
    #: The start of a body in which no answer was found.
    unread: bytes = b""

    def fail(self, problem: Any) -> None:
        self.error = str((problem.get("message") or problem) if isinstance(problem, dict) else problem)[:1000]


def payloads(events: bytes) -> list[bytes]:
    return _DATA.findall(events)


def decoded(decode: Callable[[bytes], T], items: list[bytes]) -> list[T]:
    """Those that can be read."""
    events = []
    for item in items:
        try:
            events.append(decode(item))
        except UNREADABLE:
            continue
    return events


def usable_count(*candidates: int | None) -> int | None:
    """The first that is a count a database column can hold."""
    for value in candidates:
        if value is not None and 0 <= value < 1 << 31:
            return value
    return None
