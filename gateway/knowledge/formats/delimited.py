"""CSV and TSV, with whichever separator they were saved."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from gateway.knowledge.formats.column_names import names_an_faq
from gateway.knowledge.formats.file import File
from gateway.knowledge.formats.tables import table_pieces
from gateway.knowledge.splitting import Piece

_SEPARATORS = ",;\t|"
_SEPARATOR_LINE = re.compile(r"\A\"?sep=(.)\"?\r?\n", re.IGNORECASE)
_ROWS_INSPECTED = 50


def read_delimited(file: File) -> Iterator[Piece]:
    text = file.text
    if text.startswith("```"):  # copied from a chat
        text = text.partition("\n")[2].rstrip().removesuffix("```")
    csv.field_size_limit(max(len(text), csv.field_size_limit()))
    if declared := _SEPARATOR_LINE.match(text):
        separator, text = declared[1], text[declared.end() :]
    else:
        separator = max(_SEPARATORS, key=lambda separator: _fit(text[:200_000], separator))
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        return table_pieces(file, list(enumerate(reader, 1)))
    except csv.Error as error:
        raise ValueError(f"line {reader.line_num}: {error}; a quotation mark may be unpaired") from None


def _fit(text: str, separator: str) -> tuple[bool, int, int]:
    """The right separator shows the known column names, or else cuts the most rows into equal parts."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    rows = list(islice(filter(any, reader), _ROWS_INSPECTED))
    width, count = next(iter(Counter(len(row) for row in rows if len(row) > 1).most_common(1)), (0, 0))
    return any(names_an_faq([cell.strip() for cell in row]) for row in rows), count, width
