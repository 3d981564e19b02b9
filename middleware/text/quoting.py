"""The delimiters that mark text as reference."""

import re

_DELIMITER = re.compile(r"<(?=\s*+/?\s*+context\b)", re.IGNORECASE)


def line(text: str) -> str:
    """Quoted text, unable to close or open a delimiter."""
    return (_DELIMITER.sub("&lt;", text) if "<" in text else text) + "\n"


def quoted(kind: str, text: str) -> str:
    return f'<context kind="{kind}">\n{line(text.rstrip())}</context>'
