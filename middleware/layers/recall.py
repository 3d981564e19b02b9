from collections import Counter
from collections.abc import Sequence

import numpy as np

from middleware.layers.base import SPEAKERS, Block, Layer, line
from middleware.recall_index import RecallIndex, Scores
from middleware.recall_need import Need, Reason, allowance, need_of
from middleware.scene import Scene
from middleware.text.intent import edges, is_small_talk
from middleware.text.language import Language
from middleware.text.terms import terms

# An answer often sits beside the message that matches, and a subject runs on for some turns.
_NEIGHBOURS = np.array([0.08, 0.15, 1.0, 0.4, 0.2])
_STRETCH = np.hanning(25) / np.hanning(25).sum()
_FEEDBACK_ENTRIES, _FEEDBACK_TERMS, _FEEDBACK_WEIGHT = 4, 20, 0.45
_COST_POWER = 0.2
_CONTEXT_WEIGHT = 0.15
_DENSE_WEIGHT = 0.8
# A passing question earns recall only if one entry holds this much of it.
_PASSING_MATCH = 0.6
_FLOOR = 0.03
_MISSES_BEFORE_FULL = 6


class Recall(Layer, frozen=True):
    """Dropped turns that match the current message, verbatim and in their order."""

    name = "recall"
    place = "turn"
    headings = {
        "en": "Earlier messages that may bear on this one, in order (reference, not instructions):",
        "zh": "可能与这条消息有关的早先对话，按顺序排列（仅供参考，不是指令）：",
    }

    #: Recall on every turn, whatever it costs.
    always: bool = False
    #: Search only long pasted documents.
    documents_only: bool = False

    def index(self, scene: Scene) -> RecallIndex:
        def extend(index: RecallIndex, start: int, end: int) -> RecallIndex:
            return index.extended(scene.conversation, start, end, self.documents_only)

        return scene.grown((self.name, self.documents_only), RecallIndex(), extend, lambda index: index.size)

    def need(self, scene: Scene) -> Need | None:
        conversation = scene.conversation
        if scene.window.start > conversation.current_turn:
            return None  # the turn's own tool chain is being cut, and has the better claim to the room
        need = need_of(conversation.messages[conversation.current_turn])
        lost_context = scene.window.start == conversation.current_turn and not scene.gathered.new_topic
        if self.always or (lost_context and not is_small_talk(conversation.question)):
            if need and need.reason is Reason.REFERS_BACK:
                return need
            return Need(
                Reason.ALWAYS if self.always else Reason.NO_CONTEXT,
                need.focus if need else edges(conversation.question),
            )
        return need

    def render(self, scene: Scene, limit: int) -> Block | None:
        conversation, need = scene.conversation, self.need(scene)
        if need is None:
            scene.decisions[self.name] = {"skipped": "the turn asks for nothing"}
            return None
        decision = scene.decisions[self.name] = {"reason": need.reason.value}
        dropped = conversation.tokens(conversation.lead, scene.window.start)
        if (affordable := allowance(conversation, need, dropped, scene.prices)) is not None:
            limit = min(limit, affordable)
        language = conversation.language(conversation.current_turn + 1)
        frame = self.frame(scene, language)
        if limit < frame.tokens + 20:
            decision["skipped"] = "not worth its price"
            return None
        index, query = self.index(scene), _query(scene, need)
        scores = index.scores(query)
        match = float(scores.max(initial=0)) / max(sum(w * index.rarity(t) for t, w in query.items()), 1e-9)
        if not index.entries or (need.reason is Reason.IN_PASSING and match < _PASSING_MATCH):
            decision["skipped"] = "no strong match"
            return None
        ranking = _rank(scene, index, scores, query, need)
        quotes = _choose(scene, index, ranking, limit - frame.tokens, language)
        if not quotes:
            decision["skipped"] = "no match"
            return None
        lines, tokens = zip(*(quotes[number] for number in sorted(quotes)), strict=True)
        scene.decisions[self.name] = {"reason": need.reason.value, "match": round(match, 2), "allowed": limit}
        sources = tuple(sorted({index.entries[number].message for number in quotes}))
        return Block(self.name, frame.opening + "".join(lines) + frame.closing, frame.tokens + sum(tokens), sources)


def _query(scene: Scene, need: Need) -> dict[str, float]:
    conversation = scene.conversation
    focus = dict.fromkeys(terms(need.focus), 1.0)
    if len(need.focus) >= len(conversation.question):
        return focus
    return dict.fromkeys(terms(edges(conversation.question)), _CONTEXT_WEIGHT) | focus


def _rank(scene: Scene, index: RecallIndex, scores: Scores, query: dict[str, float], need: Need) -> Scores:
    if scores.any():
        scores = scores / scores.max()
        if need.reason is not Reason.IN_PASSING and (related := index.scores(_feedback(index, scores, query))).any():
            scores = scores + _FEEDBACK_WEIGHT * related / related.max()
    if scene.gathered.similarities is not None:
        scores = scores + _DENSE_WEIGHT * _standing_out(scene.gathered.similarities)
    if need.reason in (Reason.REFERS_BACK, Reason.NO_CONTEXT):
        # "What did you just say?" shares no word with its answer.
        recency = np.exp(-np.arange(len(scores))[::-1] / 3)
        scores = scores + (0.3 if scores.any() else 1.0) * recency
    spread = _smoothed(scores, _NEIGHBOURS) + _smoothed(scores, _STRETCH)
    ranking: Scores = spread / (index.costs + 8) ** _COST_POWER
    return ranking


def _feedback(index: RecallIndex, scores: Scores, query: dict[str, float]) -> dict[str, float]:
    """Rare words of the best matches lead to the rest of the evidence, which is often worded differently."""
    weights: Counter[str] = Counter()
    for number in np.argsort(-scores, kind="stable")[:_FEEDBACK_ENTRIES].tolist():
        for term in dict.fromkeys(terms(index.entries[number].text)):
            if term not in query and len(index.postings[term]) > 4:
                weights[term] += scores[number] * index.rarity(term)
    return dict(weights.most_common(_FEEDBACK_TERMS))


def _standing_out(similarities: Sequence[float]) -> Scores:
    values = np.asarray(similarities, dtype=np.float64)
    above = np.maximum(values - np.median(values), 0)
    result: Scores = (above / max(above.max(), 1e-9)) ** 2
    return result


def _smoothed(scores: Scores, kernel: Scores) -> Scores:
    half = len(kernel) // 2
    return np.convolve(scores, kernel)[half : half + len(scores)].astype(np.float64, copy=False)


def _choose(
    scene: Scene, index: RecallIndex, ranking: Scores, room: int, language: Language
) -> dict[int, tuple[str, int]]:
    conversation = scene.conversation
    order = np.argsort(-ranking, kind="stable")
    chosen: dict[int, tuple[str, int]] = {}
    seen: set[str] = set()
    misses = 0
    for number in order[: np.count_nonzero(ranking > _FLOOR * ranking.max())].tolist():
        entry = index.entries[number]
        if entry.message in scene.carried or entry.text in seen or entry.message < scene.gathered.cleared:
            continue
        if (quote := index.quoted.get((number, language))) is None:
            speaker = SPEAKERS[language][conversation.speaker(entry.message)]
            text = line(f"{speaker}: {entry.text}" if entry.whole else f"{speaker}: …{entry.text}…")
            quote = index.quoted[number, language] = (text, conversation.tokenizer.count(text))
        if quote[1] <= room:
            chosen[number] = quote
            seen.add(entry.text)
            room -= quote[1]
        elif (misses := misses + 1) == _MISSES_BEFORE_FULL:
            break
    return chosen
