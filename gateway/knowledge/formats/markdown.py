"""Plain text, and Markdown, which pages and Word documents also become: a section for each heading."""

import re
import tomllib
from collections.abc import Iterator

import yaml
from markdown_it import MarkdownIt

from gateway.knowledge.formats.file import File
from gateway.knowledge.metadata import metadata_of
from gateway.knowledge.splitting import Piece, clean
from middleware.retrieval.passage import Metadata

_FRONT_MATTER = re.compile(r"(---|\+\+\+)\n((?:#.*\n|\n)*[\"']?[\w -]++[\"']? *+[:=].*\n(?:.*\n)*?)\1(?:\n|\Z)")
_IMAGE = re.compile(r"!\[[^\[\]\n]*\]\(")


def read_text(file: File) -> list[Piece]:
    return [Piece(file.name, file.text)]


def read_markdown(file: File) -> Iterator[Piece]:
    text, metadata = clean(file.text), {}
    if front := _FRONT_MATTER.match(text):
        try:
            # The base loader keeps every value as it is written, so the country `NO` is not false.
            written = yaml.load(front[2], yaml.BaseLoader) if front[1] == "---" else tomllib.loads(front[2])
        except (yaml.YAMLError, tomllib.TOMLDecodeError):
            written = None
        text = text[front.end() :]
        if isinstance(written, dict):
            metadata = metadata_of(written)
        else:
            file.notes.append("its front matter is not valid, so it is read as text and gives no metadata")
            text = f"{front[2]}\n{text}"
    file.left_out(len(_IMAGE.findall(text)), "image")
    return sections(text, file.name, metadata.pop("title", [""])[0], metadata)


def sections(markdown: str, name: str, title: str, metadata: Metadata) -> Iterator[Piece]:
    """Each is titled with the headings above it. `name` stands in where the document has no title."""
    markdown = clean(markdown)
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
        yield Piece(" > ".join(dict.fromkeys(filter(None, path))), text, metadata=metadata)
        above = {depth: words for depth, words in above.items() if depth < level} | {level: heading}
        start = after
