import re
from collections.abc import Sequence
from functools import lru_cache

# It opens with one character class, which lets the regex engine skip ahead quickly.
_END = re.compile(
    r"[。！？；!?\n.;](?:(?<![.;])[。！？；!?\n]*[”’」』）)\"']*\s*|(?<=[.;])[.;]{0,9}+[\"')\]]{0,3}+\s+)"
)
_ABBREVIATIONS = (" Mr", " Mrs", " Ms", " Dr", " St", " No", " Apt", " vs", "e.g", "i.e")
# Each sentence costs its readers time, so past the first hundred there is at most one for every 20 characters.
_FREE_SENTENCES, _LEAST_AVERAGE = 100, 20
_GROUP = 10
_LONGEST_REMEMBERED = 2000


def sentences(text: str) -> Sequence[str]:
    """Pieces that join back into `text`."""
    return _remembered(text) if len(text) <= _LONGEST_REMEMBERED else _split(text)


def _split(text: str) -> list[str]:
    pieces, start, end = [], 0, 0
    earliest = -_FREE_SENTENCES * _LEAST_AVERAGE
    while match := _END.search(text, end if end > earliest else earliest):
        at, end = match.span()
        earliest += _LEAST_AVERAGE
        if text[at] == ".":
            initial = text[at - 1 : at].isupper() and not text[at - 2 : at - 1].isalnum()
            if initial or text.endswith(_ABBREVIATIONS, 0, at):
                continue
        elif end == at + 1:
            if text[at] == "?" and "://" in text[max(start, at - 200) : at]:
                continue
        elif text[end : end + 1] in ("的", "，", "、", ",") and not text[end - 1].isspace():
            continue  # a quotation inside a longer sentence
        pieces.append(text[start:end])
        start = end
    return [*pieces, text[start:]] if start < len(text) else pieces


# At a cut, the record and the facts each split the same messages.
_remembered = lru_cache(maxsize=512)(_split)


def lines(text: str) -> list[str]:
    """Pieces that join back into `text`. Many very short lines come in groups."""
    found = text.splitlines(keepends=True)
    if len(found) <= _FREE_SENTENCES + len(text) // _GROUP:
        return found
    return ["".join(found[start : start + _GROUP]) for start in range(0, len(found), _GROUP)]
