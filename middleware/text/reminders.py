"""Notes that a client writes itself and sends in the user's name."""

import re

_OPENING, _CLOSING = "<system-reminder>", "</system-reminder>"
# Some clients wrap what a person types during a run in the same tag.
_RELAYED = re.compile(r"\bmessage\b|\buser (?:sent|said|says|wrote|asked)\b", re.IGNORECASE)
_TEMPLATE = re.compile(r"</(?:command|\w*(?:example|format))>")


def is_harness_notice(text: str) -> bool:
    """What a text agent's harness says of a command that timed out or was malformed. It quotes in tags of its own."""
    return _TEMPLATE.search(text, 0, 4000) is not None


def is_reminder(text: str) -> bool:
    if not text.startswith(_OPENING):
        return False
    *blocks, rest = text.split(_CLOSING)
    return (
        not rest.strip() and all(block.lstrip().startswith(_OPENING) for block in blocks) and not _RELAYED.search(text)
    )
