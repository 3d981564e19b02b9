"""Whether a message wants a passage at all. `auto` must tell a question from small talk that shares a word with one.

The signs are weighed as log-odds. The weights started from a logistic regression on half of the messages of
`benchmarks.knowledge_routing`, which reports the other half too.
"""

import math

import numpy as np

from middleware.retrieval.index import Statistics, Values
from middleware.retrieval.query import Query

#: What an even chance comes out as: the default of `routing.knowledge_match`.
EVEN = 0.3
_BASE = -6.1
_SHARED, _TITLE, _COVERED = 4.5, 4.25, 7.0
_ASKS, _EARLIER, _SUBJECT = 2.1, 1.9, 0.6
_ABOUT_YOU, _ABOUT_ME = -2.6, -0.7
_FADING = 0.75
_BEHIND_A_PRONOUN = 1.4
# So that covering "day" is not covering all of "How was your day?".
_UNSAID = 0.3
# By meaning: how close a statement must be, and how far a question's wording moves that.
_CLOSE, _STEEPNESS, _ASKS_MEANING, _ABOUT_YOU_MEANING = 0.42, 20, 2.6, -1.0


def match_by_words(query: Query, statistics: Statistics, gains: Values, titles: Values) -> Values:
    """For each passage. `gains` and `titles` are by passage and query term."""
    held, asks = np.minimum(gains, 1), query.manner.asks
    telling = np.minimum(statistics.rarity(query.hashes) / statistics.unit, 1)
    wording = _ASKS * asks + _ABOUT_YOU * query.manner.about_you + _ABOUT_ME * query.manner.about_me
    odds = _BASE + wording + _SHARED * np.log1p(held @ (query.information * telling))
    odds += _TITLE * np.minimum(titles @ (query.asked > 0), 1)
    if asks:  # the larger the collection, the likelier that some passage covers a question by chance
        covered = held @ query.information / (query.information.sum() + _UNSAID)
        odds += _COVERED * covered / math.log10(max(statistics.passages, 10)) ** 2
    if asks and len(query.earlier):
        fading = _FADING ** np.arange(len(query.earlier))
        odds += (
            _EARLIER
            * (_BEHIND_A_PRONOUN if query.points_back else 1)
            * np.log1p((held @ (query.earlier * telling).T * fading).max(axis=1))
        )
        odds += _SUBJECT * np.minimum((titles @ query.earlier.T * fading).max(axis=1), 1) ** 3
    return _as_match(odds)


def match_by_meaning(query: Query, closeness: float) -> float:
    """`closeness` is 0 for unrelated texts and 1 for the same."""
    if query.standalone != query.question and (query.manner.about_you or not query.manner.asks):
        return 0  # it may be the earlier question that is close
    wording = _ASKS_MEANING * query.manner.asks + _ABOUT_YOU_MEANING * query.manner.about_you
    return float(_as_match(np.array(_STEEPNESS * (closeness - _CLOSE) + wording)))


def _as_match(odds: Values) -> Values:
    """Flatter than a probability, so that the setting has a range to work in."""
    match: Values = 1 / (1 + (1 / EVEN - 1) * np.exp(-odds / 4))
    return match
