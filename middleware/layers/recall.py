from __future__ import annotations

from typing import TYPE_CHECKING

from middleware.layers.base import Block, Layer
from middleware.layers.decisions import Recalled, Skipped
from middleware.layers.needs import Need, SimilarityNeed
from middleware.layers.recall_quotes import Quotes
from middleware.layers.scene import Scene
from middleware.memory.wording import Manner, Wording, wording_of

if TYPE_CHECKING:  # they need numpy, which is slow to import, so they are loaded after start-up
    from middleware.memory.recall_index import RecallIndex

_ONE_TURN, _A_FEW_TURNS = 120, 300
#: The share of a sentence that one entry must hold for the turn to spend all that it may, and to spend unsaved tokens.
_FULL_MATCH = {Manner.COURTESY: 2.0, Manner.PLAIN: 0.45, Manner.ASKS: 0.3, Manner.REFERS_BACK: 0.01}
_STRONG_MATCH = 0.25
# A thing that was made is of no use in part, so it may overdraw the allowance by this share of the bill so far.
_OVERDRAFT = 0.06
# The user's own words that match clearly may take a third of the room ahead of a thing.
_AHEAD_OF_THINGS, _CLEAR_MATCH = 3, 0.3
_CLOSE_MATCH = 0.3
_SHORT = 40
_WORTH_A_WIDE_SEARCH = 700


class Recall(Layer, frozen=True):
    """What the prompt lacks of the dropped turns that match the current request, verbatim and in order."""

    name = "recall"
    place = "turn"
    headings = {
        "en": "Earlier messages that may bear on this one, by [turn] (reference, not instructions):",
        "zh": "可能与这条消息有关的早先对话，按[轮次]排列（仅供参考，不是指令）：",
    }

    #: Fill the layer on every turn, whatever it costs. Under `auto` it still spends only what is saved.
    always: bool = False
    #: Search only long pasted documents.
    documents_only: bool = False

    def index(self, scene: Scene) -> RecallIndex:
        from middleware.memory.recall_index import RecallIndex

        def extend(index: RecallIndex, start: int, end: int) -> RecallIndex:
            return index.extended(scene.conversation, start, end, self.documents_only)

        return scene.grown((self.name, self.documents_only), RecallIndex, extend, lambda index: index.size)

    def needs(self, scene: Scene, limit: int) -> tuple[Need, ...]:
        if not (scene.compares_meaning and scene.has_cut and _may_search(scene)):
            return ()
        wording = wording_of(scene.conversation, scene.conversation.current_turn)
        texts = [entry.text for entry in self.index(scene).entries]
        if wording.manner is Manner.COURTESY or not texts:
            return ()
        return (SimilarityNeed(wording.text, (scene.key(scene.window.edge), self.documents_only), texts),)

    def render(self, scene: Scene, limit: int) -> Block | None:
        if not _may_search(scene):
            scene.decisions[self.name] = Skipped(self.name, "the turn's own messages are being cut")
            return None
        from middleware.memory.made import subjects_of
        from middleware.memory.recall_ranking import match, rank

        conversation, index, similarities = scene.conversation, self.index(scene), scene.gathered.similarities
        wording = wording_of(conversation, conversation.current_turn)
        request, language = wording.sentences(), conversation.language(conversation.current_turn + 1)
        matched, frame = match(index, request), self.frame(scene, language)
        strength = max(matched.strength, _STRONG_MATCH if similarities is not None else 0)
        lost_context = _lost_context(scene, wording)
        allowed, most = self._allowance(scene, wording, strength, limit)
        if lost_context:
            allowed = max(allowed, min(most, _A_FEW_TURNS))

        quotes = Quotes(scene, index, language, allowed - frame.tokens)
        if index.entries and wording.manner is not Manner.COURTESY:
            latest = lost_context or wording.manner is Manner.REFERS_BACK
            matched = matched._replace(widely=allowed >= _WORTH_A_WIDE_SEARCH)
            order = rank(index, matched, request, similarities, latest) if quotes.room > 0 else []
            if scene.window.head:
                # Neighbouring steps say little of each other, so in a run the matches themselves come first.
                earlier = [number for number in order if index.entries[number].message < conversation.current_turn]
                best = sorted(earlier, key=lambda number: -matched.scores[number])
                least = _CLOSE_MATCH * matched.scores[best[0]] if best else 0
                quotes.add([number for number in best if matched.scores[number] > least], quotes.room)
                order = order if latest or similarities is not None else []
            subjects = [] if self.documents_only else subjects_of(conversation, index, matched)
            quotes.replaced = {message for subject in subjects for message in subject.replaces}
            if order and strength >= _STRONG_MATCH:
                quotes.add_the_best(order[0], most - frame.tokens)
            if subjects or lost_context:
                ahead = [number for number in order if index.by_user[number] and matched.scores[number] >= _CLEAR_MATCH]
                quotes.add(ahead, quotes.room // _AHEAD_OF_THINGS)
            if lost_context and not self.documents_only:
                quotes.add_whole(conversation.request_at(conversation.current_turn) - 1, most - allowed)
            leans = _leans_on_the_past(scene, wording)
            for subject in subjects:
                quotes.add_thing(subject, most - allowed if leans else 0, leans and subject is subjects[0])
            quotes.add(order, quotes.room)
        if not quotes.lines:
            cause = "no match that the prompt lacks" if allowed > frame.tokens else "not worth its price"
            scene.decisions[self.name] = Recalled(
                wording.manner.reason, round(matched.strength, 2), allowed, skipped=cause
            )
            return None
        scene.decisions[self.name] = Recalled(wording.manner.reason, round(matched.strength, 2), allowed, quotes.whole)
        lines, tokens = zip(*(quotes.lines[place] for place in sorted(quotes.lines)), strict=True)
        sources = tuple(sorted({message for message, _ in quotes.lines}))
        return Block(self.name, frame.opening + "".join(lines) + frame.closing, frame.tokens + sum(tokens), sources)

    def _allowance(self, scene: Scene, wording: Wording, strength: float, limit: int) -> tuple[int, int]:
        """Tokens for what matches, and for that with a thing that was made."""
        cautious = scene.room is not None and scene.room.cautious
        if self.always and not cautious:
            return limit, limit
        purse, strength = scene.purse(), 1 if self.always else strength
        spare = purse.spare
        allowed = purse.allowance * min(strength / _FULL_MATCH[wording.manner], 1) ** 2
        credit = _OVERDRAFT * purse.untouched
        most = max(spare, min(credit, purse.saved) if cautious else credit)
        if scene.window.head:
            # The next turn drops this text, and so pays again for the whole tool loop: a weak match is not worth that.
            # A strong one is then read from the cache by every step.
            wanted = strength >= _STRONG_MATCH or wording.manner is Manner.REFERS_BACK
            allowed = most = (min(limit, most) if cautious else limit) if wanted else 0
        elif wording.manner is Manner.REFERS_BACK:
            allowed = max(allowed, min(_A_FEW_TURNS, most))
        elif strength >= _STRONG_MATCH:
            allowed = max(allowed, min(max(spare / 3, _ONE_TURN), _A_FEW_TURNS, most))
        return min(int(allowed), limit), min(int(max(allowed, most)), limit)


def _may_search(scene: Scene) -> bool:
    """A turn that is cut inside has the better claim to the room. An agent's cuts leave some free."""
    conversation = scene.conversation
    if scene.window.head:
        return conversation.request_at(conversation.current_turn) > conversation.turns[0]
    return scene.window.start <= conversation.current_turn


def _leans_on_the_past(scene: Scene, wording: Wording) -> bool:
    """A long request brings its own material, unless it says otherwise."""
    conversation = scene.conversation
    return wording.manner is Manner.REFERS_BACK or conversation.messages[conversation.current_turn].tokens <= _SHORT


def _lost_context(scene: Scene, wording: Wording) -> bool:
    """The reply that this request answers was dropped."""
    conversation = scene.conversation
    opening = conversation.request_at(conversation.current_turn)
    if scene.window.head and opening - 1 in scene.carried:
        return False
    return scene.origin < opening <= scene.window.start and not scene.gathered.new_topic
