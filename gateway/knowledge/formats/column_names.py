"""Which row of a table names its columns. Names are of another kind than the cells below them; data is of the same."""

import re
from collections import Counter
from collections.abc import Sequence
from statistics import median_high
from typing import NamedTuple

Cells = Sequence[str]

QUESTION = re.compile(r"q|questions?|faq|title|(?:标准|常见)?问题?|标题|問題?|標題", re.IGNORECASE)
ANSWER = re.compile(r"a|answers?|reply|response|text|content|答案?|回答|回复|回覆|内容|內容", re.IGNORECASE)
_ALSO_DATA = re.compile(r"title|text|content|标题|標題|内容|內容", re.IGNORECASE)
USUAL_NAME = re.compile(
    r"(?:\w+ )?(?:id|name|type|category|description|product|item|model|price|status|notes?|value|topic|country)"
    r"|\w{0,2}(?:名称|编号|类型|类别|说明|描述|型号|价格|状态|备注)",
    re.IGNORECASE,
)
_KINDS = {
    "period": r"(?:19|20)\d\d|(?:[^\W\d]{3,9}\.? |Q[1-4] )(?:19|20)\d\d|(?:19|20)\d\d年(?:\d\d?月)?",
    "number": r"\W*(?:[A-Z]{1,3}\W*)?\d[\d\W]*\w{0,3}\W*",
    "address": r"\S+@\S+|https?://\S+",
    "flag": r"(?i:yes|no|true|false|y|n)|[是否有无✓✗]",
    "question": r"(?:\S+ ){2}.*[?？]|[^\x00-\x7f]{5,}[?？]",
    "prose": r".{41,}|.{4,}[。！]|(?:\S+ ){2}.*[.!]",
}
_KIND = re.compile("|".join(f"(?P<{kind}>{pattern})" for kind, pattern in _KINDS.items()), re.DOTALL)
ROWS_INSPECTED = 50
_TITLE_ROWS = 10


class Header(NamedTuple):
    #: Of the row of names, or of the first row of data where there are none.
    position: int
    has_names: bool
    is_certain: bool

    @property
    def is_sure_of_names(self) -> bool:
        return self.has_names and self.is_certain


def names_an_faq(row: Cells) -> bool:
    return any(map(QUESTION.fullmatch, row)) and any(map(ANSWER.fullmatch, row))


def find_header(rows: Sequence[Cells]) -> Header:
    """`rows` are a table's first, with no empty row among them, nor empty cells at their ends."""
    width = median_high(map(len, rows))
    if max(sum(map(bool, row)) for row in rows) == 1:
        return Header(0, False, True)
    first = next((index for index, row in enumerate(rows) if len(row) >= width and sum(map(bool, row)) > 1), 0)
    for index, row in enumerate(rows[:_TITLE_ROWS]):
        if names_an_faq(row) and (index <= first or not any(map(_ALSO_DATA.fullmatch, row))):
            return Header(index, True, True)
    if first == len(rows) - 1:
        return Header(0, False, len(rows) == 1)
    for_, against = signs_of_names(rows[first], rows[first + 1 :])
    # A title can be as wide as its table, and is then followed by a row that is more like names.
    for index in range(first + 1, min(first + _TITLE_ROWS, len(rows) - 1)):
        later_for, later_against = signs_of_names(rows[index], rows[index + 1 :])
        if later_for > max(for_ - against, 1) and not later_against:
            return Header(index, True, True)
    if for_ and not against:
        return Header(first, True, True)
    if first and sum(bool(USUAL_NAME.fullmatch(cell)) for cell in rows[first - 1]) > 1:
        return Header(first - 1, True, False)  # its last columns have no name
    return Header(first, for_ > against or not against, False)


def signs_of_names(row: Cells, below: Sequence[Cells]) -> tuple[int, int]:
    """How many of the row's cells look like a column's name, and how many like its data."""
    for_ = against = 0
    below = [other for other in below if other != row]
    for column, cell in enumerate(row):
        values = [other[column] for other in below if column < len(other) and other[column]]
        if not (cell and values):
            continue
        kind, (usual, _) = kind_of(cell), Counter(map(kind_of, values)).most_common(1)[0]
        if cell in values or kind == usual != "words" or (kind, usual) == ("number", "period"):
            against += 1
        elif USUAL_NAME.fullmatch(cell) or (kind in ("words", "question") and usual not in ("words", "prose")):
            for_ += 1
    return for_, against


def kind_of(cell: str) -> str:
    return (found.lastgroup or "words") if (found := _KIND.fullmatch(cell[:60])) else "words"
