"""Searches for many phrases at once.

`re` tries a pattern that opens with `\\b`, a group or a lookbehind at every character, but skips ahead to a literal
ten times faster. So the patterns that run on every message open with one, as in `错(?<=[说写]错)`.
"""

import re

_OPENING = re.compile(r"[a-z' ]+(?![?*+{])")
_LETTER = re.compile("[a-z]")


class Phrases:
    """Patterns for lower-case text, each matched from the start of a word. Each must open with a letter.

    `then` follows every one of them. Only those whose opening letters are in the text are run.
    """

    def __init__(self, *patterns: str, then: str = "") -> None:
        rests: dict[str, list[str]] = {}
        for pattern in patterns:
            if not (opening := _OPENING.match(pattern)):
                raise ValueError(f"{pattern!r} does not open with a letter")
            rests.setdefault(opening[0], []).append(pattern[opening.end() :])
        self._searches = {
            opening: re.compile(rf"{opening}(?<!\w{opening})(?:{'|'.join(rest)}){then}").search
            for opening, rest in rests.items()
        }

    def search(self, lower: str) -> re.Match[str] | None:
        """The match that starts first."""
        first = None
        for opening in self._searches if lower.isascii() or _LETTER.search(lower) else ():
            if opening in lower and (found := self._searches[opening](lower)):
                if first is None or found.start() < first.start():
                    first = found
        return first


def each(openings: str, rest: str = "") -> list[str]:
    """`each("i|we", " agree")` is "i agree" and "we agree"."""
    return [opening + rest for opening in openings.split("|")]


def lowered(text: str) -> str:
    return text.lower().replace("’", "'")
