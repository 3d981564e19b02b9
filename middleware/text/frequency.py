"""How much a word says, by how seldom people use it. A small collection cannot tell "day" from "refund"."""

from collections.abc import Sequence
from functools import cache

from middleware.text.terms import terms

_LANGUAGES = ("en", "zh", "ja", "ko", "es", "pt", "fr", "de", "it", "ru")
# On the Zipf scale, where 6 is once in a thousand words and 3 once in a million.
_EVERYDAY, _SELDOM = 6.3, 3.8
_LEAST = 0.2
_UNKNOWN = _EVERYDAY - _SELDOM + 0.3


def information(found: Sequence[str]) -> list[float]:
    """For each of a text's terms, in the language that makes them likeliest."""
    return min(([table.get(term, _UNKNOWN) for term in found] for table in common_terms()), key=sum)


@cache
def common_terms() -> list[dict[str, float]]:
    import wordfreq

    tables = []
    for language in _LANGUAGES:
        table: dict[str, float] = {}
        lists = wordfreq.read_cBpack(wordfreq.available_languages("small")[language])
        # The list at position n holds the words whose frequency is n hundredths of a power of ten below 1.
        for position, words in enumerate(lists[: int(100 * (9 - _SELDOM))]):
            worth = max(_EVERYDAY - (9 - position / 100), _LEAST)
            for term in terms(" ".join(words)):
                table.setdefault(term, worth)
        tables.append(table)
    return tables
