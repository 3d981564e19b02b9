"""xlsx: each visible sheet as a table of what its cells show."""

import io
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta
from typing import Any
from xml.etree.ElementTree import iterparse

import openpyxl
from openpyxl.utils.cell import range_boundaries
from xlfmt import format_value

from gateway.knowledge.formats.file import File
from gateway.knowledge.formats.tables import table_pieces
from gateway.knowledge.splitting import Piece

_DEFAULT_NAME = re.compile(r"(?:Sheet|Tabelle|Feuil|Hoja|Foglio|Planilha|Blad|Лист|工作表|シート) ?\d*", re.IGNORECASE)
_LITERALS = re.compile(r'"[^"]*"|\\.|\[[^][]*]')
#: Built-in formats that openpyxl lacks or has wrong: East Asian dates and times, and accounting.
_BUILT_IN = {
    **dict.fromkeys((30, 31), "yyyy-mm-dd"),
    **dict.fromkeys((27, 36, 50, 52, 57), 'yyyy"年"m"月"'),
    **dict.fromkeys((28, 29, 51, 53, 54, 58), 'm"月"d"日"'),
    **dict.fromkeys((32, 34, 55), "h:mm"),
    **dict.fromkeys((33, 35, 56), "h:mm:ss"),
    44: '"$"#,##0.00;"$"(#,##0.00);"$"-',
}
_UNREAD_PARTS = {"image": "xl/media/", "chart": "xl/charts/chart"}


@dataclass(slots=True)
class _Layout:
    """What openpyxl does not tell of a sheet that it streams."""

    #: Left, top, right and bottom.
    merged: list[tuple[int, int, int, int]] = field(default_factory=list)
    hidden_rows: set[int] = field(default_factory=set)
    hidden_columns: list[range] = field(default_factory=list)
    uncalculated: int = 0


def read_workbook(file: File) -> Iterator[Piece]:
    package = file.package()
    with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which hold no text
        book = openpyxl.load_workbook(io.BytesIO(file.data), read_only=True, data_only=True)
    visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
    for sheet in visible:
        name = "" if _DEFAULT_NAME.fullmatch(sheet.title) else sheet.title
        yield from table_pieces(file, _rows(file, sheet, book.epoch.year == 1904), name)
    file.left_out(len(book.worksheets) - len(visible), "hidden sheet")
    names = package.namelist()
    for thing, folder in _UNREAD_PARTS.items():
        file.left_out(sum(name.startswith(folder) for name in names), thing)
    for thing, folder, tag in (("comment", "xl/comments", b"<comment "), ("text box", "xl/drawings/", b"txBody>")):
        if any(tag in package.read(name) for name in names if name.startswith(folder)):
            file.notes.append(f"left out the text of each {thing}")


def _rows(file: File, sheet: Any, from_1904: bool) -> list[tuple[int, list[str]]]:
    layout = _layout(sheet)
    sheet.reset_dimensions()  # some writers state a wrong size
    rows = [[_shown(cell, from_1904) for cell in row] for row in sheet.iter_rows()]
    width = max((column for row in rows for column, cell in enumerate(row, 1) if cell), default=0)
    for left, top, right, bottom in layout.merged:
        if top <= len(rows) and left <= len(rows[top - 1]) and (text := rows[top - 1][left - 1]):
            # A cell that is alone in its row is a title, however far it reaches.
            right = min(right, width) if sum(map(bool, rows[top - 1])) > 1 else left
            for row in filter(any, rows[top - 1 : bottom]):
                row += [""] * (right - len(row))
                row[left - 1 : right] = [text] * (right - left + 1)
    hidden = {column for column in range(width) if any(column + 1 in span for span in layout.hidden_columns)}
    where = f"of the sheet {sheet.title}"
    file.left_out(sum(any(rows[row - 1]) for row in layout.hidden_rows if row <= len(rows)), "hidden row", where)
    file.left_out(len(hidden), "hidden column", where)
    file.left_out(layout.uncalculated, "formula", f"{where} with no stored result; open the file and save it again")
    return [
        (number, [cell for column, cell in enumerate(row[:width]) if column not in hidden])
        for number, row in enumerate(rows, 1)
        if number not in layout.hidden_rows
    ]


def _layout(sheet: Any) -> _Layout:
    """Rows that a filter or a folded group hides are a click away, and stay."""
    layout, is_filtered = _Layout(), False
    with sheet._get_source() as source:
        for _, element in iterparse(source):
            tag, given = element.tag.rpartition("}")[2], element.attrib
            is_hidden = given.get("hidden") in ("1", "true") and given.get("outlineLevel", "0") == "0"
            if tag == "c":
                is_formula = element.find("{*}f") is not None
                layout.uncalculated += is_formula and not element.findtext("{*}v") and given.get("t") != "str"
            elif tag == "row":
                layout.hidden_rows |= {int(given["r"])} if is_hidden and "r" in given else set()
                element.clear()
            elif tag == "col" and is_hidden:
                layout.hidden_columns.append(range(int(given["min"]), int(given["max"]) + 1))
            elif tag == "mergeCell":
                layout.merged.append(range_boundaries(given["ref"]))
            is_filtered |= tag in ("filterColumn", "tablePart")
    if is_filtered:
        layout.hidden_rows.clear()
    return layout


def _shown(cell: Any, from_1904: bool) -> str:
    """A full date is given in ISO form, since 03/04/2026 depends on who opens the file."""
    if (value := cell.value) is None:
        return ""
    code = _BUILT_IN.get(cell.style_array.numFmtId) or cell.number_format or "General"
    letters = _LITERALS.sub("", code).lower()
    if isinstance(value, date) and "y" in letters and "d" in letters:
        if isinstance(value, datetime) and "h" in letters and value.time() != time():
            return value.isoformat(" ", "seconds" if "s" in letters else "minutes")
        return f"{value:%Y-%m-%d}"
    if code.lower() in ("general", "@") and not isinstance(value, bool):
        text = f"{value:.15g}" if isinstance(value, int | float) else str(value)
    else:
        text = format_value(
            value / timedelta(days=1) if isinstance(value, timedelta) else value, code, date1904=from_1904
        )
        text = text if isinstance(value, str) else " ".join(text.split())  # without the padding that aligns it
    return f"~~{text}~~" if text and cell.font and cell.font.strike else str(text)
