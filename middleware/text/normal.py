"""Unicode normalisation in linear time."""

import re
import unicodedata
from itertools import groupby
from typing import Literal

_AT_ONCE = 32
# It takes in symbols too, which does no harm. The two half-width letters decompose into marks.
_MANY_MARKS = re.compile(rf"[^\0-\u02ff\u4e00-\u9fff](?:[^\w\0-\x7f]|[\uff9e\uff9f]){{{_AT_ONCE},}}+")


def normal(form: Literal["NFC", "NFKC"], text: str) -> str:
    """The same as `unicodedata.normalize`, which sorts a run of combining marks in quadratic time."""
    if len(text) > 8 * _AT_ONCE and not text.isascii():
        text = _MANY_MARKS.sub(lambda run: _sorted_marks("NFD" if form == "NFC" else "NFKD", run[0]), text)
    return unicodedata.normalize(form, text)


def _sorted_marks(form: Literal["NFD", "NFKD"], run: str) -> str:
    apart = "".join([unicodedata.normalize(form, run[at : at + _AT_ONCE]) for at in range(0, len(run), _AT_ONCE)])
    groups = groupby(apart, lambda mark: unicodedata.combining(mark) > 0)
    return "".join(["".join(sorted(group, key=unicodedata.combining)) for _, group in groups])
