"""From a file's bytes to its sections, for each format."""

import io
import json
import logging
from collections.abc import Callable, Iterable, Iterator
from pathlib import PurePosixPath
from typing import NamedTuple

from gateway.background import describe
from gateway.errors import UsageError
from gateway.knowledge.splitting import Piece, sections
from gateway.knowledge.tables import read_csv, read_workbook


class Unreadable(UsageError):
    """The message is the cause, without the file's name."""


class _File(NamedTuple):
    name: str
    data: bytes
    encoding: str | None

    def lines(self) -> io.TextIOWrapper:
        encoding = self.encoding or json.detect_encoding(self.data)  # which honours byte-order marks
        return io.TextIOWrapper(io.BytesIO(self.data), encoding)

    @property
    def text(self) -> str:
        text = self.lines().read()
        if "\0" in text:
            raise Unreadable("it holds binary data, not text")
        return text.removeprefix("\ufeff")


def read_sections(source: str, data: bytes, encoding: str | None = None) -> list[Piece]:
    path = PurePosixPath(source)
    if (reader := READERS.get(path.suffix.lower())) is None:
        raise Unreadable(f"its type is not one of {' '.join(READERS)}")
    try:
        found = list(reader(_File(path.stem, data, encoding)))
    except Unreadable:
        raise
    except UnicodeError:
        advice = "add it with --encoding, such as --encoding gbk or --encoding cp1252"
        raise Unreadable(f"it is not {encoding or 'UTF-8'} text; {advice}") from None
    except ImportError:
        raise Unreadable("PDF and docx need the `documents` extra: pip install '.[documents]'") from None
    except Exception as error:  # each library has its own errors for a damaged file
        raise Unreadable(f"it is not a valid {path.suffix[1:].lower()} file: {describe(error)}") from None
    if data.strip() and path.suffix.lower() == ".pdf" and not any(piece.text.strip() for piece in found):
        raise Unreadable("it has no text; a scan needs OCR first")
    return found


def _records(file: _File) -> Iterator[Piece]:
    for number, line in enumerate(file.lines(), 1):
        if not line.strip():
            continue
        try:
            record = json.loads(line.removeprefix("\ufeff"))
        except json.JSONDecodeError as error:
            raise Unreadable(f"line {number} is not JSON ({error.msg}); each line must be one object") from None
        fields = {name.strip().lower(): value for name, value in record.items()} if isinstance(record, dict) else {}
        if not isinstance(fields.get("text"), str):
            raise Unreadable(f"line {number} has no `text`; each line must be an object with id, title and text")
        title, place = ("" if fields.get(name) is None else str(fields[name]) for name in ("title", "id"))
        yield Piece(title, fields["text"] or title, place)


def _html(file: _File) -> Iterator[Piece]:
    from bs4 import BeautifulSoup
    from markdownify import MarkdownConverter

    page = BeautifulSoup(file.data, "html.parser", from_encoding=file.encoding)  # which honours <meta charset>
    title = page.title.get_text() if page.title else ""
    for clutter in page(["title", "script", "style", "nav", "noscript", "template", "svg"]):
        clutter.decompose()
    converter = MarkdownConverter(
        heading_style="atx", strip=["img"], escape_underscores=False, escape_asterisks=False, table_infer_header=True
    )
    return sections(converter.convert_soup(page), file.name, title)


def _pdf(file: _File) -> Iterator[Piece]:
    from pypdf import PdfReader

    logging.getLogger("pypdf").setLevel(logging.ERROR)
    for number, page in enumerate(PdfReader(io.BytesIO(file.data)).pages, 1):
        yield Piece(file.name, page.extract_text(), f"page={number}")


def _docx(file: _File) -> Iterator[Piece]:
    import docx
    from docx.table import Table

    blocks = []
    for block in docx.Document(io.BytesIO(file.data)).iter_inner_content():
        if isinstance(block, Table):
            rows = [[" ".join(cell.text.split()) for cell in row.cells] for row in block.rows]
            rows[1:1] = [["---"] * len(row) for row in rows[:1]]
            blocks.append("\n".join(f"| {' | '.join(row)} |" for row in rows))
            continue
        style = (block.style.name or "") if block.style else ""
        level = 1 if style == "Title" else int(style[-1]) + 1 if style[:-1] == "Heading " and style[-1].isdigit() else 0
        blocks.append(f"{'#' * min(level, 6)} {' '.join(block.text.split())}" if level else block.text)
    return sections("\n\n".join(blocks), file.name)


READERS: dict[str, Callable[[_File], Iterable[Piece]]] = {
    **dict.fromkeys((".md", ".markdown", ".mdx"), lambda file: sections(file.text, file.name)),
    **dict.fromkeys((".txt", ".rst"), lambda file: [Piece(file.name, file.text)]),
    **dict.fromkeys((".html", ".htm"), _html),
    **dict.fromkeys((".csv", ".tsv"), lambda file: read_csv(file.text)),
    ".xlsx": lambda file: read_workbook(file.data),
    **dict.fromkeys((".jsonl", ".ndjson"), _records),
    ".pdf": _pdf,
    ".docx": _docx,
}
