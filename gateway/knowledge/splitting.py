"""Cuts sections into passages: at paragraphs first, then lines and sentences."""

import math
import re
from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

from semantic_text_splitter import TextSplitter

from gateway.upstream.tokenizers import load_tokenizer
from middleware.codec import printable
from middleware.retrieval.passage import Metadata
from middleware.text.normal import normal
from middleware.text.radicals import without_radicals

# A section this much over the size is better whole than as a passage and a scrap.
_SLACK = 1.2
_MAX_TITLE = 200
# A soft hyphen or a zero-width space would part a word. \x81 and its like are the bytes that windows-1252 lacks.
_INVISIBLE = re.compile("[\x81\x8d\x8f\x90\x9d\xad\u200b\u2060\ufeff]")
_TABLE = re.compile(r"^\|.*\n\|[-:| ]+\n(?:\|.*\n?)+", re.MULTILINE)
# The splitter looks ahead to the next break, however far off, so it is shown this many passages at a time.
_PASSAGES_IN_VIEW = 16


class Piece(NamedTuple):
    """A section, or a passage cut from one."""

    title: str
    text: str
    #: Its place within the file, such as a record's id or a page.
    place: str = ""
    metadata: Metadata = {}


def clean(text: str) -> str:
    """The same text, whichever system or editor saved it."""
    text = _INVISIBLE.sub("", without_radicals(normal("NFC", printable(text))))
    lines = text.replace("\xa0", " ").splitlines()
    return re.sub(r"\n{3,}", "\n\n", "\n".join(line.rstrip() for line in lines)).strip()


def split(section: Piece, size: int) -> list[Piece]:
    """Passages of even length, about `size` tokens each."""
    title, text = " ".join(clean(section.title).split()), clean(section.text)
    if len(title) > _MAX_TITLE:
        title, text = title[: _MAX_TITLE - 1] + "…", f"{title}\n{text}".strip()
    tokens = load_tokenizer().count(text)
    if tokens <= size * _SLACK:
        return [section._replace(title=title, text=text)] if text else []
    characters = len(text) / math.ceil(tokens / size)
    tables = [(table.start(), table.end(), table.group().split("\n", 1)[0]) for table in _TABLE.finditer(text)]
    pieces = []
    for start, chunk in _chunks(text, int(characters * 0.8), int(characters * _SLACK) + 1):
        # Rows mean nothing without the names of their columns.
        before = bisect_left(tables, (start,))
        _, end, names = tables[before - 1] if before else (0, 0, "")
        header = f"{names}\n" if start < end and len(names) + 1 < characters / 2 else ""
        pieces.append(section._replace(title=title, text=header + chunk))
    return pieces


def _chunks(text: str, shortest: int, longest: int) -> Iterator[tuple[int, str]]:
    splitter, start, view = TextSplitter((shortest, longest)), 0, _PASSAGES_IN_VIEW * longest
    while start < len(text):
        found = splitter.chunk_indices(text[start : start + view])
        # Those near the edge of the view are cut again with what follows them.
        end = view if start + view >= len(text) else next((at for at, _ in found if at > view - 3 * longest), view)
        yield from ((start + at, chunk) for at, chunk in found if at < end)
        start += end
