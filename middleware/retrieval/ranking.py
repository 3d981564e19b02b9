"""Orders the candidates: BM25 on the question, the subject of earlier turns, and meaning where a model gives it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from middleware.retrieval import bm25
from middleware.retrieval.index import ENTRY, Statistics, Values, places
from middleware.retrieval.passage import Passage
from middleware.retrieval.query import Query
from middleware.retrieval.relevance import match_by_meaning, match_by_words

_B = 0.6
# In units of one rare word: a title that the question names, the words of earlier turns, a title that they name.
_NAMED, _CONTEXT, _SUBJECT = 0.5, 4.0, 3.0
_CONTEXT_DECAY, _SUBJECT_DECAY = 0.75, 0.85
# A long message counts for no more than this many rare words.
_MESSAGE_WORTH = 6
# A question that some passage covers well needs this much less of its context.
_STANDS_ALONE = 0.8
# The subject that a follow-up leaves out is worth this many rare words of it.
_SUBJECT_WORTH = 1.5
# Behind a pronoun it is worth at least this share of the rest, however long that is.
_PRONOUN_SHARE = 0.5
# Once a passage covers this much of a question with no pronoun, earlier turns only order the matches, and add none.
_OWN_SUBJECT = 0.5
_SHARE_OF_BEST = 0.3
_OWN_BEST_PLACE = 3


@dataclass(frozen=True, slots=True)
class Candidate:
    #: Its score is the share of the question that it covers.
    passage: Passage
    #: What it is ranked by, with and without the earlier turns.
    value: float
    own_value: float
    cosine: float | None = None


def context_weights(query: Query, statistics: Statistics) -> Values:
    worth = query.earlier @ statistics.rarity(query.hashes)
    fading = _CONTEXT_DECAY ** np.arange(len(worth))
    weights: Values = fading * np.minimum(_MESSAGE_WORTH * statistics.unit / (worth + 1e-9), 1) @ query.earlier
    return weights


def measure(query: Query, statistics: Statistics, encoded: Sequence[bytes]) -> tuple[Values, Values, Values, Values]:
    """For each passage: the share of the question that it covers, its two values, and its match."""
    gains, titles = _matches(query, statistics, encoded)
    return *_values(query, statistics, gains, titles), match_by_words(query, statistics, gains, titles)


def _values(query: Query, statistics: Statistics, gains: Values, titles: Values) -> tuple[Values, Values, Values]:
    rarity, unit = statistics.rarity(query.hashes), statistics.unit
    asked = max(float(query.asked @ rarity), 1e-9)
    covered = np.minimum(np.minimum(gains, 1) @ (np.where(query.asked, query.asked, query.weights) * rarity), asked)
    words = gains @ (query.weights * rarity)
    # Half a title is no title, so its share is cubed.
    own = words / unit + _NAMED * (titles @ (query.weights > 0)) ** 3
    if not len(query.earlier):
        return covered / asked, own, own
    context = gains @ (context_weights(query, statistics) * rarity)
    context /= max(context.max(), unit)
    subject = ((titles @ query.earlier.T) ** 3 * _SUBJECT_DECAY ** np.arange(len(query.earlier))).max(axis=1)
    leaning = 1 - _STANDS_ALONE * min(words.max() / max(query.weights @ rarity, 1e-9), 1)
    left_out = max(_SUBJECT_WORTH * unit, _PRONOUN_SHARE * asked if query.points_back else 0)
    if covered.max() >= _OWN_SUBJECT * asked and not query.points_back:
        left_out = 0
    completed = (covered + left_out * np.maximum(context, subject)) / (asked + left_out)
    return np.maximum(covered / asked, completed), own + leaning * (_CONTEXT * context + _SUBJECT * subject), own


def with_meaning(query: Query, candidates: Sequence[Candidate], weight: float, unrelated: float) -> list[Candidate]:
    """Mixes in each cosine, by how far it stands out among the candidates."""
    cosines = [candidate.cosine for candidate in candidates if candidate.cosine is not None]
    if not cosines:
        return list(candidates)
    low = min(*cosines, max(cosines) - 0.1)
    span, best = max(cosines) - low, max(max(candidate.value for candidate in candidates), 1)
    mixed = []
    for candidate in candidates:
        value, passage = candidate.value / best, candidate.passage
        if candidate.cosine is not None:
            value = (1 - weight) * value + weight * (candidate.cosine - low) / span
            meant = min((candidate.cosine - unrelated) / (1 - unrelated), 1)
            match = max(passage.match, round(match_by_meaning(query, meant), 3))
            passage = replace(passage, score=max(passage.score, round(meant, 3)), match=match)
        mixed.append(replace(candidate, passage=passage, value=value))
    return mixed


def sift(candidates: Sequence[Candidate], floor: float) -> tuple[list[Passage], list[Passage]]:
    """Those worth showing, and those that cover too little or lie far behind the best. Both come best first."""
    ranked = sorted(candidates, key=lambda candidate: (-candidate.value, candidate.passage.id))
    relevant = [candidate for candidate in ranked if candidate.passage.score >= floor]
    kept = [candidate for candidate in relevant if candidate.value >= _SHARE_OF_BEST * relevant[0].value]
    # In case this was a new subject after all, the best match for the question alone is never crowded out.
    own_best = max(relevant, key=lambda candidate: candidate.own_value, default=None)
    if own_best and own_best not in kept[: _OWN_BEST_PLACE + 1]:
        kept = [candidate for candidate in kept if candidate is not own_best]
        kept.insert(_OWN_BEST_PLACE, own_best)
    shown = {id(candidate) for candidate in kept}
    return [each.passage for each in kept], [each.passage for each in ranked if id(each) not in shown]


def _matches(query: Query, statistics: Statistics, encoded: Sequence[bytes]) -> tuple[Values, Values]:
    """By passage and query term: BM25's gain, and the term's share of the passage's title."""
    entries = np.frombuffer(b"".join(encoded), ENTRY)
    rows = np.repeat(np.arange(len(encoded)), [len(passage) // ENTRY.itemsize for passage in encoded])
    hashes, counts, named = entries["hash"], entries["count"].astype(float), entries["named"]
    norms = bm25.norms(np.bincount(rows, counts, len(encoded)), statistics.mean_length, _B)
    columns, hit = places(query.hashes, hashes)
    gains, titles = np.zeros((2, len(encoded), len(query.hashes)))
    gains[rows[hit], columns[hit]] = bm25.gains(counts[hit], norms[rows[hit]])
    # A title of common words names nothing in particular, so it cannot reach a full share.
    whole = np.maximum(np.bincount(rows[named], statistics.rarity(hashes[named]), len(encoded)), statistics.unit / 2)
    hit &= named
    titles[rows[hit], columns[hit]] = statistics.rarity(hashes[hit]) / whole[rows[hit]]
    return gains, titles
