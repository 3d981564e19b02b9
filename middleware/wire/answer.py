"""What is read out of a response, whatever wire format it came in."""

from dataclasses import dataclass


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
