"""Spreadsheets and CSV: each row is a passage, so an FAQ's question is never parted from its answer."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, time
from itertools import islice, zip_longest

from gateway.knowledge.splitting import Piece, clean

_QUESTION = re.compile(r"q|questions?|faq|title|(?:标准|常见)?问题?|标题|問題?|標題", re.IGNORECASE)
_ANSWER = re.compile(r"a|answers?|reply|response|text|content|答案?|回答|回复|回覆|内容|內容", re.IGNORECASE)
_SEPARATORS = ",;\t|"
_SEPARATOR_LINE = re.compile(r"\A\"?sep=(.)\"?\r?\n", re.IGNORECASE)
_ROWS_INSPECTED = 50
_LONGEST_COLUMN_NAME = 40


def read_csv(text: str) -> Iterator[Piece]:
    csv.field_size_limit(max(len(text), csv.field_size_limit()))
    if declared := _SEPARATOR_LINE.match(text):
        separator, text = declared[1], text[declared.end() :]
    else:
        separator = max(_SEPARATORS, key=lambda separator: _fit(text[:200_000], separator))
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        return _pieces(list(reader))
    except csv.Error as error:
        raise ValueError(f"line {reader.line_num}: {error}; a quotation mark may be unpaired") from None


def read_workbook(data: bytes) -> Iterator[Piece]:
    import openpyxl

    for sheet in openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True).worksheets:
        if sheet.sheet_state == "visible":
            sheet.reset_dimensions()  # some writers state a wrong size
            yield from _pieces([_shown(cell.value, cell.number_format) for cell in row] for row in sheet.iter_rows())


def _shown(value: object, number_format: str | None) -> str:
    """Close to what the cell shows: 15% is stored as 0.15, and a date as its midnight."""
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    if isinstance(value, int | float) and not isinstance(value, bool):
        return f"{value * 100:.12g}%" if (number_format or "").endswith("%") else f"{value:.15g}"
    return "" if value is None else str(value)


def _fit(text: str, separator: str) -> tuple[bool, int, int]:
    """The right separator shows the known column names, or else cuts the most rows into equal parts."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    rows = list(islice(filter(any, reader), _ROWS_INSPECTED))
    width, count = next(iter(Counter(len(row) for row in rows if len(row) > 1).most_common(1)), (0, 0))
    return any(_is_known_header([cell.strip() for cell in row]) for row in rows), count, width


def _is_known_header(row: Sequence[str]) -> bool:
    return any(map(_QUESTION.fullmatch, row)) and any(map(_ANSWER.fullmatch, row))


def _pieces(table: Iterable[Sequence[str]]) -> Iterator[Piece]:
    rows = list(filter(any, ([clean(cell) for cell in row] for row in table)))
    start, names = _header(rows[:_ROWS_INSPECTED])
    question, answer = (
        next((column for column, name in enumerate(names) if kind.fullmatch(name)), None)
        for kind in (_QUESTION, _ANSWER)
    )
    for row in rows[start:]:
        if row == names:
            continue
        cells = {column: pair for column, pair in enumerate(zip_longest(names, row, fillvalue="")) if pair[1]}
        title = next(iter(cells.values()))[1] if question is None else cells.pop(question, ("", ""))[1]
        lines = [cells.pop(answer)[1]] if answer is not None and answer in cells else []
        lines += [f"{name}: {value}" if name else value for name, value in cells.values()]
        yield Piece(title, "\n".join(lines) or title)


def _header(rows: Sequence[Sequence[str]]) -> tuple[int, Sequence[str]]:
    """Where the data starts, and the names of its columns. Rows above the header are the sheet's own title."""
    for after, row in enumerate(rows, 1):
        if _is_known_header(row):
            return after, row
    filled = [sum(map(bool, row)) for row in rows]
    index = next((index for index, count in enumerate(filled) if count > max(max(filled) / 2, 1)), None)
    if index is None or index == len(rows) - 1:
        return 0, []
    is_data = any(len(cell) > _LONGEST_COLUMN_NAME or cell.endswith(("?", "？", "。")) for cell in rows[index])
    return (index, []) if is_data else (index + 1, rows[index])
