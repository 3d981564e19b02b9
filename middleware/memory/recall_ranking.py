"""Orders the entries of a recall index for one question."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from middleware.memory.recall_index import RecallIndex, Scores
from middleware.memory.recall_need import Cue, Reason
from middleware.text.terms import terms

# An answer often sits beside the message that matches, and a subject runs on for some turns.
_NEIGHBOURS = np.array([0.08, 0.15, 1.0, 0.4, 0.2])
_STRETCH = np.hanning(25) / np.hanning(25).sum()
_KERNEL = _STRETCH + np.pad(_NEIGHBOURS, 10)
_FEEDBACK_ENTRIES, _FEEDBACK_TERMS, _FEEDBACK_WEIGHT = 4, 20, 0.45
_COST_POWER = 0.2
_DENSE_WEIGHT = 0.8
_CONTEXT_WEIGHT = 0.15
_FLOOR = 0.03


def match(index: RecallIndex, need: Cue) -> tuple[Scores, float]:
    """Each entry's score for the words that ask, and the share of them that the best entry holds."""
    scores, whole = index.scores(dict.fromkeys(terms(need.focus), 1.0))
    best = float(scores.max(initial=0))
    return scores, best / whole if best else 0.0


def rank(
    index: RecallIndex, matched: Scores, need: Cue, message: str, similarities: Sequence[float] | None
) -> list[int]:
    """Entries worth quoting, best first. The rest of the `message` counts for a little."""
    if not index.entries:
        return []
    query, in_passing = dict.fromkeys(terms(message), _CONTEXT_WEIGHT), need.reason is Reason.IN_PASSING
    asked = set(terms(need.focus))
    scores = matched + index.scores({term: weight for term, weight in query.items() if term not in asked})[0]
    if best := scores.max():
        scores /= best
        if not in_passing and (related := index.scores(_feedback(index, scores, query))[0]).any():
            scores += _FEEDBACK_WEIGHT / related.max() * related
    if similarities is not None:
        scores += _DENSE_WEIGHT * _standing_out(similarities)
    if need.reason in (Reason.REFERS_BACK, Reason.NO_CONTEXT):
        # "What did you just say?" shares no word with its answer.
        scores += (0.3 if best else 1.0) * np.exp(-np.arange(len(scores))[::-1] / 3)
    half = len(_KERNEL) // 2
    ranking = np.convolve(scores, _KERNEL)[half : half + len(scores)] / (index.costs + 8) ** _COST_POWER
    above_the_floor = np.count_nonzero(ranking > _FLOOR * ranking.max())
    order: list[int] = np.argsort(-ranking, kind="stable")[:above_the_floor].tolist()
    return order


def _feedback(index: RecallIndex, scores: Scores, query: dict[str, float]) -> dict[str, float]:
    """Rare words of the best matches lead to the rest of the evidence, which is often worded differently."""
    weights: defaultdict[str, float] = defaultdict(float)
    for number in np.argsort(-scores, kind="stable")[:_FEEDBACK_ENTRIES].tolist():
        others, score = dict.fromkeys(terms(index.entries[number].text)), float(scores[number])
        for term, holders in zip(others, index.holders(others), strict=True):
            if holders > 1 and term not in query:
                weights[term] += score * index.rarity(holders)
    return dict(sorted(weights.items(), key=lambda item: -item[1])[:_FEEDBACK_TERMS])


def _standing_out(similarities: Sequence[float]) -> Scores:
    values = np.asarray(similarities, dtype=np.float64)
    above = np.maximum(values - np.median(values), 0)
    result: Scores = (above / max(above.max(), 1e-9)) ** 2
    return result
