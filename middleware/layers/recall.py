from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from middleware.cuts.working_set import working_set
from middleware.layers.base import Block, Layer, speaker_label
from middleware.layers.decisions import Recalled, Skipped
from middleware.layers.needs import Need, SimilarityNeed
from middleware.layers.scene import Scene
from middleware.memory.wording import Manner, Wording, wording_of
from middleware.text.language import Language
from middleware.text.quoting import line

if TYPE_CHECKING:  # they need numpy, which is slow to import, so they are loaded after start-up
    from middleware.memory.made import Subject
    from middleware.memory.recall_index import RecallIndex

_MISSES_BEFORE_FULL = 8
_ONE_TURN, _A_FEW_TURNS = 120, 300
#: The share of a sentence that one entry must hold for the turn to spend all that it may, and to spend unsaved tokens.
_FULL_MATCH = {Manner.COURTESY: 2.0, Manner.PLAIN: 0.45, Manner.ASKS: 0.3, Manner.REFERS_BACK: 0.01}
_STRONG_MATCH = 0.25
# A thing that was made is of no use in part, so it may overdraw the allowance by this share of the bill so far.
_OVERDRAFT = 0.06
_AHEAD_OF_THINGS = 3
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

        return scene.grown((self.name, self.documents_only), RecallIndex(), extend, lambda index: index.size)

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

        quotes = _Quotes(scene, index, language, allowed - frame.tokens)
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
            if order and strength >= _STRONG_MATCH:
                quotes.make_room_for(order[0], most - frame.tokens)
            quotes.replaced = {message for subject in subjects for message in subject.replaces}
            if subjects or lost_context:
                quotes.add([number for number in order if index.by_user[number]], quotes.room // _AHEAD_OF_THINGS)
            if lost_context and not self.documents_only:
                quotes.add_whole(conversation.request_at(conversation.current_turn) - 1, most - allowed)
            for subject in subjects:
                quotes.add_thing(subject, most - allowed if _leans_on_the_past(scene, wording) else 0)
            quotes.add(order, quotes.room)
        if not quotes.lines:
            cause = "no match that the prompt lacks" if allowed > frame.tokens else "not worth its price"
            scene.decisions[self.name] = Recalled(wording.reason, round(matched.strength, 2), allowed, skipped=cause)
            return None
        scene.decisions[self.name] = Recalled(wording.reason, round(matched.strength, 2), allowed, quotes.whole)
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


@dataclass(slots=True)
class _Quotes:
    scene: Scene
    index: RecallIndex
    language: Language
    room: int
    #: Each with its tokens, by message and entry.
    lines: dict[tuple[int, int], tuple[str, int]] = field(default_factory=dict)
    #: Messages that need no more quoting: earlier versions, and those that came back in one piece.
    replaced: set[int] = field(default_factory=set)
    whole: list[int] = field(default_factory=list)
    _seen: set[str] = field(default_factory=set)
    _overdrawn: int = 0

    def add(self, order: list[int], room: int) -> None:
        index, misses = self.index, 0
        for number in order:
            entry = index.entries[number]
            if entry.text in self._seen or entry.message in self.replaced or not self._lacks(entry.message, entry.text):
                continue
            if (quote := self._quote(number))[1] <= room:
                self.lines[entry.message, number] = quote
                self._seen.add(entry.text)
                room -= quote[1]
                self.room -= quote[1]
            elif (misses := misses + 1) == _MISSES_BEFORE_FULL:
                break

    def make_room_for(self, number: int, most: int) -> None:
        """A small allowance must not lose the best match to lesser ones that are shorter."""
        if (tokens := self._quote(number)[1]) <= most:
            self.room = max(self.room, tokens)

    def _quote(self, number: int) -> tuple[str, int]:
        index, entry = self.index, self.index.entries[number]
        if (quote := index.quoted.get((number, self.language))) is None:
            text = entry.text if entry.whole else f"…\n{entry.text}" if "\n" in entry.text else f"…{entry.text}…"
            quote = index.quoted[number, self.language] = self._line(entry.message, text)
        return quote

    def add_whole(self, message: int, overdraft: int) -> bool:
        return self._add_piece(message, self.scene.conversation.messages[message].said.strip(), overdraft)

    def add_thing(self, subject: Subject, overdraft: int) -> None:
        """With the words around it if they fit."""
        if not self.add_whole(subject.message, overdraft) and subject.thing.kind != "prose":
            self._add_piece(subject.message, f"…\n{subject.thing.body.rstrip()}", overdraft)

    def _add_piece(self, message: int, text: str, overdraft: int) -> bool:
        if message in self.replaced or not text or not self._lacks(message, text):
            return True
        own = [place for place in self.lines if place[0] == message]
        room = self.room + sum(self.lines[place][1] for place in own)
        # Counting is the dear step, so a text that is plainly too long is spared it.
        original = self.scene.conversation.messages[message]
        if 0.8 * original.tokens * len(text) / len(original.text) > room + overdraft - self._overdrawn:
            return False
        if (quote := self._line(message, text))[1] > room + overdraft - self._overdrawn:
            return False
        for place in own:
            del self.lines[place]
        self.lines[message, -1] = quote
        self.replaced.add(message)
        self.whole.append(message)
        self._overdrawn += max(quote[1] - room, 0)
        self.room = max(room - quote[1], 0) if room >= 0 else 0
        return True

    def _lacks(self, message: int, text: str) -> bool:
        scene = self.scene
        if head := scene.window.head:
            turn = scene.conversation.current_turn
            outdated = working_set(scene.conversation, head.tools).outdated.get(message, turn) < turn
            if outdated or not scene.origin <= message < min(scene.window.edge, turn):
                return False
            if message >= scene.window.start or message in scene.carried:
                return message in head.forms and text not in head.forms[message][0].text
        elif message >= scene.window.start:
            return message < scene.window.edge and scene.conversation.is_result(message)  # a stub
        return message >= scene.origin and not scene.shows(message, text)

    def _line(self, message: int, text: str) -> tuple[str, int]:
        conversation = self.scene.conversation
        # A fence or a table's header is only read as one at the start of a line.
        gap = "\n" if text.startswith(("```", "~~~", "|", " ", "\t")) else " "
        label = speaker_label(conversation, message, self.language)
        quote = line(f"[{conversation.turn_number(message)}] {label}:{gap}{text}")
        return quote, conversation.tokenizer.count(quote)
