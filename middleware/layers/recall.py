from __future__ import annotations

from typing import TYPE_CHECKING

from middleware.layers.base import SPEAKERS, Block, Layer
from middleware.layers.decisions import Recalled, Skipped
from middleware.layers.needs import Need, SimilarityNeed
from middleware.layers.scene import Scene
from middleware.memory.recall_need import Cue, Reason, allowance, earned, need_of
from middleware.text.intent import edges, is_small_talk
from middleware.text.language import Language
from middleware.text.quoting import line

if TYPE_CHECKING:  # it needs numpy, which is slow to import, so it is loaded after start-up
    from middleware.memory.recall_index import RecallIndex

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
        from middleware.memory.recall_index import RecallIndex

        def extend(index: RecallIndex, start: int, end: int) -> RecallIndex:
            return index.extended(scene.conversation, start, end, self.documents_only)

        return scene.grown((self.name, self.documents_only), RecallIndex(), extend, lambda index: index.size)

    def _cue(self, scene: Scene) -> Cue | None:
        conversation = scene.conversation
        if scene.window.start > conversation.current_turn:
            return None  # the turn's own tool chain is being cut, and has the better claim to the room
        need = need_of(conversation.messages[conversation.current_turn])
        lost_context = scene.window.start == conversation.current_turn and not scene.gathered.new_topic
        if self.always or (lost_context and not is_small_talk(conversation.question)):
            if need and need.reason is Reason.REFERS_BACK:
                return need
            return Cue(
                Reason.ALWAYS if self.always else Reason.NO_CONTEXT,
                need.focus if need else edges(conversation.question),
            )
        return need

    def needs(self, scene: Scene, limit: int) -> tuple[Need, ...]:
        if not (scene.compares_meaning and scene.has_dropped and (cue := self._cue(scene)) and cue.focus.strip()):
            return ()
        texts = [entry.text for entry in self.index(scene).entries]
        return (
            (SimilarityNeed(cue.focus, (scene.key(scene.window.start), self.documents_only), texts),) if texts else ()
        )

    def render(self, scene: Scene, limit: int) -> Block | None:
        conversation, need = scene.conversation, self._cue(scene)
        if need is None:
            scene.decisions[self.name] = Skipped(self.name, "the turn asks for nothing")
            return None
        dropped = conversation.tokens(conversation.lead, scene.window.start)
        if (affordable := allowance(conversation, need, dropped, scene.prices)) is not None:
            limit = min(limit, affordable)
        language = conversation.language(conversation.current_turn + 1)
        frame = self.frame(scene, language)
        if limit < frame.tokens + 20:
            scene.decisions[self.name] = Recalled(need.reason.value, skipped="not worth its price")
            return None
        from middleware.memory.recall_ranking import match, rank

        index, similarities = self.index(scene), scene.gathered.similarities
        scores, strength = match(index, need)
        limit = earned(need, limit, strength, by_meaning=similarities is not None)
        order = rank(index, scores, need, edges(conversation.question), similarities) if limit else []
        quotes = _choose(scene, index, order, limit - frame.tokens, language)
        if not quotes:
            scene.decisions[self.name] = Recalled(need.reason.value, skipped="no strong match")
            return None
        lines, tokens = zip(*(quotes[number] for number in sorted(quotes)), strict=True)
        scene.decisions[self.name] = Recalled(need.reason.value, round(strength, 2), limit)
        sources = tuple(sorted({index.entries[number].message for number in quotes}))
        return Block(self.name, frame.opening + "".join(lines) + frame.closing, frame.tokens + sum(tokens), sources)


def _choose(
    scene: Scene, index: RecallIndex, order: list[int], room: int, language: Language
) -> dict[int, tuple[str, int]]:
    conversation = scene.conversation
    chosen: dict[int, tuple[str, int]] = {}
    seen: set[str] = set()
    misses = 0
    for number in order:
        entry = index.entries[number]
        if entry.message in scene.carried or entry.text in seen or entry.message < scene.origin:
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
