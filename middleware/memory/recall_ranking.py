"""Orders the entries of a recall index for one request."""

from collections import defaultdict
from collections.abc import Sequence
from operator import mul
from typing import NamedTuple

import numpy as np

from middleware.memory.recall_index import RecallIndex, Scores
from middleware.memory.wording import Sentence
from middleware.text.terms import roots

# An answer often sits beside the message that matches, and a subject runs on for some turns.
_BEFORE2, _BEFORE, _AFTER, _AFTER2 = 0.08, 0.15, 0.4, 0.2
_STRETCH = np.hanning(25) / np.hanning(25).sum()
_KERNEL = _STRETCH + np.pad([_BEFORE2, _BEFORE, 0, _AFTER, _AFTER2], 10)
_FEEDBACK_ENTRIES, _FEEDBACK_TERMS, _FEEDBACK_WEIGHT = 4, 20, 0.35
_DENSE_WEIGHT = 0.8
# A sentence that asks nothing counts for this much beside one that does, and all together for a little more.
_ASIDE, _TOGETHER = 0.5, 0.15
_FLOOR = 0.03
_RARE_WORDS = 2.5
_REPLY = 0.8


class Match(NamedTuple):
    #: Of each entry, the best being 1.
    scores: Scores
    #: From 0 to 1. It is 1 where one entry holds all of a sentence's words, or a few rare ones.
    strength: float
    #: Whether to look further, by the rare words of the best entries. That pays only where much can be quoted.
    widely: bool = True


def match(index: RecallIndex, request: Sequence[Sentence]) -> Match:
    """Each sentence is searched alone, so that a preamble does not dilute the one that matters."""
    if not (request and index.entries):
        return Match(np.zeros(len(index.entries)), 0.0)
    each, wholes = index.scores_of_each([sentence.terms for sentence in request])
    any_asks = any(sentence.asks for sentence in request)
    weights = [_ASIDE if any_asks and not sentence.asks else 1.0 for sentence in request]
    # These few numbers are quicker in Python: a call to numpy costs as much as a short loop.
    tops, enough = each.max(axis=1).tolist(), _RARE_WORDS * index.rarity(1)
    shares = [min(top / min(whole, enough), 1.0) for top, whole in zip(tops, wholes.tolist(), strict=True)]
    if not (strength := max(map(mul, weights, shares))):
        return Match(each[0], 0.0)
    if len(request) == 1:
        return Match(each[0] / tops[0], strength)
    best, together = max(map(mul, weights, tops)), each.sum(axis=0)
    scores = (each * [[weight / best] for weight in weights]).max(axis=0) + _TOGETHER / together.max() * together
    return Match(scores / scores.max(), strength)


def rank(
    index: RecallIndex,
    matched: Match,
    request: Sequence[Sentence],
    similarities: Sequence[float] | None,
    latest: bool,
    most: int | None = None,
) -> list[int]:
    """Entries worth quoting, best first. `latest` favours the last ones: "What did you just say?" shares no word."""
    scores = matched.scores
    if matched.strength and matched.widely:
        asked = {term for sentence in request for term in sentence.terms}
        if (related := index.scores(_feedback(index, scores, asked))).any():
            scores = scores + _FEEDBACK_WEIGHT / related.max() * related
    if similarities is not None:
        scores = scores + _DENSE_WEIGHT * _standing_out(similarities)
    if latest:
        scores = scores + (0.3 if matched.strength else 1.0) * np.exp(-np.arange(len(scores))[::-1] / 3)
    half, in_passages = len(_KERNEL) // 2, len(index.starts) < len(scores)
    by_message = np.maximum.reduceat(scores, index.starts) if in_passages else scores
    nearby = around = np.convolve(by_message, _KERNEL)[half:-half]
    if index.users_weight > 1:
        # A request is often all that names what its reply holds: "the estimate for my bicycle".
        around[1:] += _REPLY * (index.users_weight - 1) * by_message[:-1] * index.by_user[index.starts[:-1]]
    if in_passages:
        # Of a long neighbour, it is the opening that answers.
        nearby = around[index.owners] * 0.3
        nearby[index.starts] = around
    ranking = (scores + nearby) * index.worths
    above_the_floor = int(np.count_nonzero(ranking > _FLOOR * ranking.max()))
    return best_first(ranking, min(above_the_floor, most or above_the_floor))


def best_first(scores: Scores, count: int) -> list[int]:
    """The places of the `count` highest, the earlier of equals first. Sorting them all would be the dear step."""
    if not 0 < count < len(scores) // 8:
        order = (-scores).argsort(kind="stable")
    else:
        among = np.flatnonzero(scores > 0)
        if len(among) >= count:  # partitioning is slow among many equal values
            among = among[scores[among] >= np.partition(scores[among], -count)[-count]]
        else:
            among = np.arange(len(scores))
        order = among[np.argsort(-scores[among], kind="stable")]
    places: list[int] = order[:count].tolist()
    return places


def _feedback(index: RecallIndex, scores: Scores, asked: set[str]) -> dict[str, float]:
    """Rare words of the best matches lead to the rest of the evidence, which is often worded differently."""
    weights: defaultdict[str, float] = defaultdict(float)
    for number in best_first(scores, _FEEDBACK_ENTRIES):
        others, score = dict.fromkeys(roots(index.entries[number].text)), float(scores[number])
        for term, holders in zip(others, index.holders(others), strict=True):
            if holders > 1 and term not in asked:
                weights[term] += score * index.rarity(holders)
    return dict(sorted(weights.items(), key=lambda item: -item[1])[:_FEEDBACK_TERMS])


def _standing_out(similarities: Sequence[float]) -> Scores:
    values = np.asarray(similarities, dtype=np.float64)
    above = np.maximum(values - np.median(values), 0)
    result: Scores = (above / max(above.max(), 1e-9)) ** 2
    return result
