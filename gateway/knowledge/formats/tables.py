"""A table's rows as passages, so an FAQ's question is never parted from its answer."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise, zip_longest
from typing import NamedTuple

from gateway.knowledge.formats.column_names import (
    ANSWER,
    QUESTION,
    ROWS_INSPECTED,
    USUAL_NAME,
    Cells,
    find_header,
    kind_of,
    names_an_faq,
    signs_of_names,
)
from gateway.knowledge.formats.file import File, Unreadable
from gateway.knowledge.metadata import metadata_of
from gateway.knowledge.splitting import Piece, clean

_QUOTED_CHARACTERS = 60


class _Row(NamedTuple):
    #: As a spreadsheet shows it.
    number: int
    cells: Cells

    def __str__(self) -> str:
        shown = " ".join(", ".join(filter(None, self.cells)).split())
        return f"row {self.number} ({shown[:_QUOTED_CHARACTERS]}{'…' * (len(shown) > _QUOTED_CHARACTERS)})"


def table_pieces(file: File, numbered: Iterable[tuple[int, Cells]], sheet: str = "") -> Iterator[Piece]:
    rows = [row for number, cells in numbered if (row := _Row(number, _trimmed(cells))).cells]
    notes: list[str] = []
    for table in _tables(rows, notes) if file.header_row is None else filter(None, [rows]):
        above, names, data = _parts(table, file.header_row, notes)
        if above:
            yield Piece(sheet or file.name, "\n".join(", ".join(filter(None, row.cells)) for row in above))
        for piece in _row_pieces(names, data):
            yield piece._replace(title=" > ".join(filter(None, (sheet, piece.title))))
    file.notes.extend(f"in the sheet {sheet}, {note}" if sheet else note for note in notes)


def stacked_names(rows: Sequence[Cells]) -> list[str]:
    """A header of several rows as one: "Adults" above "Weekend" is "Adults Weekend"."""
    return [" ".join(dict.fromkeys(filter(None, column))) for column in zip_longest(*rows, fillvalue="")]


def _trimmed(cells: Cells) -> list[str]:
    kept = [cell and clean(cell) for cell in cells]
    while kept and not kept[-1]:
        kept.pop()
    return kept


def _tables(rows: list[_Row], notes: list[str]) -> Iterator[list[_Row]]:
    """After an empty row, another table may begin with names of its own."""
    gaps = [index for index, (one, other) in enumerate(pairwise(rows), 1) if other.number > one.number + 1]
    start = 0
    for gap, end in pairwise([*gaps, len(rows)]):
        block = [row.cells for row in rows[gap : min(end, gap + ROWS_INSPECTED)]]
        if not (header := find_header(block)).is_sure_of_names:
            continue
        earlier = [row.cells for row in rows[start : min(gap, start + ROWS_INSPECTED)]]
        if not (before := find_header(earlier)).is_sure_of_names:
            continue  # what came before is this table's title
        names, old_names = block[header.position], earlier[before.position]
        if len(names) != len(old_names) or names_an_faq(names) or any(map(USUAL_NAME.fullmatch, names)):
            yield rows[start:gap]
            start = gap
        elif names != old_names:  # such as a row with words in place of its price
            notes.append(
                f"{rows[gap + header.position]} is read as data; another table needs a sheet or file of its own"
            )
    if rows:
        yield rows[start:]


def _parts(rows: list[_Row], header_row: int | None, notes: list[str]) -> tuple[list[_Row], Cells, list[_Row]]:
    """The rows above the names, the names, and the data."""
    if header_row == 0:
        return [], [], rows
    if header_row is not None:
        if (at := next((index for index, row in enumerate(rows) if row.number == header_row), None)) is None:
            raise Unreadable(f"row {header_row}, which --header names, is empty")
        return rows[:at], rows[at].cells, rows[at + 1 :]
    at, has_names, is_certain = find_header([row.cells for row in rows[:ROWS_INSPECTED]])
    if not has_names:
        if not is_certain:
            notes.append(f"{rows[at]} is read as data; if it names the columns, add it with --header {rows[at].number}")
        return [], [], rows
    above, names, data = _whole_header(rows[:at], rows[at].cells, rows[at + 1 :])
    if not is_certain and names == rows[at].cells:
        flags = f"--header {rows[at].number} or --header none"
        notes.append(f"{rows[at]} is read as the columns' names; settle it with {flags}")
        above.append(rows[at])  # in case it is data after all
    elif names_an_faq(names) and len(above) == 1 and sum(map(bool, above[0].cells)) == 1:
        notes.append(f"left out the title in {above.pop()}")
    elif above:
        notes.append(f"{rows[at]} names the columns, and what is above it is one passage; --header names another row")
    return above, names, data


def _whole_header(above: list[_Row], names: Cells, data: list[_Row]) -> tuple[list[_Row], Cells, list[_Row]]:
    """With the row that groups its columns, or that gives their units."""
    repeats = len(set(filter(None, names))) < sum(map(bool, names))
    if above and (repeats or _groups_columns(above[-1].cells)) and sum(map(bool, above[-1].cells)) > 1:
        # CSV saves a merged cell's text in its first column only.
        groups = [next(filter(None, reversed(above[-1].cells[: column + 1])), "") for column in range(len(names))]
        return above[:-1], stacked_names([groups, names]), data
    if len(data) > 1:
        second, rest = data[0].cells, [row.cells for row in data[1:ROWS_INSPECTED]]
        for_, against = signs_of_names(second, rest)
        are_units = not second[0] and all(row[0] for row in rest) and for_ == sum(map(bool, second))
        if not against and (are_units or _groups_columns(names)):
            return above, stacked_names([names, second]), data[1:]
    return above, names, data


def _groups_columns(row: Cells) -> bool:
    """A merged cell has given its text to several columns."""
    return any(one and one == other for one, other in pairwise(row))


def _label(row: Cells) -> str:
    """A product's name says more than its number."""
    filled = list(filter(None, row))
    return next((cell for cell in filled if kind_of(cell) in ("words", "question")), filled[0])


def _row_pieces(names: Cells, rows: Iterable[_Row]) -> Iterator[Piece]:
    question, answer = (
        next((column for column, name in enumerate(names) if kind.fullmatch(name)), None) for kind in (QUESTION, ANSWER)
    )
    for _, row in rows:
        if row == names:
            continue
        cells = {column: pair for column, pair in enumerate(zip_longest(names, row, fillvalue="")) if pair[1]}
        title = _label(row) if question is None else cells.pop(question, ("", ""))[1]
        lines = [cells.pop(answer)[1]] if answer is not None and answer in cells else []
        lines += [f"{name}: {value}" if name else value for name, value in cells.values()]
        yield Piece(title, "\n".join(lines) or title, metadata=metadata_of(dict(cells.values())))
