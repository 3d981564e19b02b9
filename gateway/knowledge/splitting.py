"""Cuts documents into passages: at headings first, then paragraphs, lines and sentences."""

import math
import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

from markdown_it import MarkdownIt
from semantic_text_splitter import TextSplitter

from gateway.upstream.tokenizers import load_tokenizer
from middleware.codec import printable

# A section this much over the size is better whole than as a passage and a scrap.
_SLACK = 1.2
_MAX_TITLE = 200
_TABLE = re.compile(r"^\|.*\n\|[-:| ]+\n(?:\|.*\n?)+", re.MULTILINE)
_FRONT_MATTER = re.compile(r"\A---\n(?:[\w-]+:.*\n)(?:.*\n)*?---(?:\n|\Z)")
_FRONT_TITLE = re.compile(r"^title: *['\"]?(.+?)['\"]?$", re.MULTILINE)


class Piece(NamedTuple):
    """A section, or a passage cut from one."""

    title: str
    text: str
    #: Its place within the file, such as a record's id or a page.
    place: str = ""


def clean(text: str) -> str:
    """The same text, whichever system or editor saved it."""
    lines = unicodedata.normalize("NFC", printable(text)).replace("\xa0", " ").replace("\ufeff", "").splitlines()
    return re.sub(r"\n{3,}", "\n\n", "\n".join(line.rstrip() for line in lines)).strip()


def sections(markdown: str, name: str, title: str = "") -> Iterator[Piece]:
    """Each is titled with the headings above it. `name` stands in where the document has no title."""
    markdown = clean(markdown)
    if front := _FRONT_MATTER.match(markdown):
        markdown = markdown[front.end() :]
        title = title or next(iter(_FRONT_TITLE.findall(front.group())), "")
    lines, tokens = markdown.split("\n"), MarkdownIt().disable("inline").parse(markdown)
    headings = [
        (token.map, int(token.tag[1]), tokens[index + 1].content)
        for index, token in enumerate(tokens)
        if token.type == "heading_open" and token.level == 0 and token.map
    ]
    above: dict[int, str] = {}
    start = 0
    for (first, after), level, heading in [*headings, ([len(lines), 0], 0, "")]:
        path = [title or ("" if 1 in above else name), *above.values()]
        text = "\n".join(lines[start:first]).strip()
        if not text and above and level <= max(above):
            text = path[-1]  # a heading with nothing under it is itself the content
        yield Piece(" > ".join(dict.fromkeys(filter(None, path))), text)
        above = {depth: words for depth, words in above.items() if depth < level} | {level: heading}
        start = after


def split(section: Piece, size: int) -> list[Piece]:
    """Passages of even length, about `size` tokens each."""
    title, text = " ".join(clean(section.title).split()), clean(section.text)
    if len(title) > _MAX_TITLE:
        title, text = title[: _MAX_TITLE - 1] + "…", f"{title}\n{text}".strip()
    tokens = load_tokenizer().count(text)
    if tokens <= size * _SLACK:
        return [Piece(title, text, section.place)] if text else []
    characters = len(text) / math.ceil(tokens / size)
    splitter = TextSplitter((int(characters * 0.8), int(characters * _SLACK) + 1))
    tables = [(table.start(), table.end(), table.group().split("\n", 1)[0]) for table in _TABLE.finditer(text)]
    pieces = []
    for start, chunk in splitter.chunk_indices(text):
        # Rows mean nothing without the names of their columns.
        header = next((f"{names}\n" for first, end, names in tables if first < start < end), "")
        pieces.append(Piece(title, (header if len(header) < characters / 2 else "") + chunk, section.place))
    return pieces
