"""Reads providers' context-overflow errors."""

import re
from typing import NamedTuple

_SIGNS = re.compile(
    r"context_length_exceeded|maximum context length|exceeds? the context window|exceed the configured limit"
    r"|prompt is too long|longer than the model.{1,7}s context length|requested token count exceeds"
    r"|exceed_context_size_error|exceeds the available context size|range of input length should be"
    r"|exceeds the maximum number of tokens allowed|ContextWindowExceeded|input is too long"
    r"|exceed context limit|exceeded model token limit|prompt too long|prompt exceeds max length"
    r"|\"code\": ?\"?1261\b|maximum prompt length is|context window exceeds limit|greater than the context length"
    r"|context length (?:of|is) only|reduce the length of the messages",
    re.IGNORECASE,
)
_LIMIT = re.compile(
    r'(?:maximum context length (?:is|of)|"n_ctx"\s*:|configured limit of|tokens (?:>|\\u003e)|should be \[1,'
    r"|tokens allowed \(?|context length \(|model with|model token limit:|\+ \d+ (?:>|\\u003e)"
    r"|maximum prompt length is|context length (?:of|is) only|n_ctx:)\s*(\d[\d,]{0,20}\d)",
    re.IGNORECASE,
)
_COUNTED = re.compile(
    r'(?:"n_prompt_tokens"\s*:|resulted in|too long:|input token count \(|the input \(|request has'
    r"|(?:prompt|request) contains(?: at least)?|you passed|context limit:|n_keep:)"
    r"\s*(\d[\d,]{0,20}+)(?!\s*(?:input )?characters)"
    r"|(?<!\d)(\d[\d,]{0,20}\d) (?:in the messages|of text input|tokens from the input)",
    re.IGNORECASE,
)


class Overflow(NamedTuple):
    limit: int | None
    #: The prompt's length by the provider's own count.
    counted: int | None


def read_overflow(status: int, body: bytes) -> Overflow | None:
    """With a status of 200, `body` must be an error, and no output."""
    text = body[:8192].decode("utf-8", "replace")
    if status not in (200, 400, 413, 422, 500) or not _SIGNS.search(text):
        return None
    return Overflow(_number(_LIMIT.search(text)), _number(_COUNTED.search(text)))


def _number(match: re.Match[str] | None) -> int | None:
    return (int(match[match.lastindex or 0].replace(",", "")) or None) if match else None
