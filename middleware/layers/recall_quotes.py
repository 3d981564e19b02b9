"""Fills recall's room with quotes, none of which the prompt already holds."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from middleware.cuts.working_set import working_set
from middleware.layers.base import speaker_label
from middleware.layers.scene import Scene
from middleware.text.language import Language
from middleware.text.quoting import line

if TYPE_CHECKING:
    from middleware.memory.made import Subject
    from middleware.memory.recall_index import RecallIndex

_MISSES_BEFORE_FULL = 8
_LEAST_OF_A_BLOCK, _LABEL_TOKENS = 200, 30


@dataclass(slots=True)
class Quotes:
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
            if (tokens := self._tokens(number)) <= room:
                self.lines[entry.message, number] = self._quote(number), tokens
                self._seen.add(entry.text)
                room -= tokens
                self.room -= tokens
            elif (misses := misses + 1) == _MISSES_BEFORE_FULL:
                break

    def add_the_best(self, number: int, most: int) -> None:
        """A small allowance must not lose the best match to lesser ones that are shorter."""
        if (tokens := self._tokens(number)) <= most:
            self.room = max(self.room, tokens)
            self.add([number], self.room)

    def _tokens(self, number: int) -> int:
        known, key = self.index.quoted, (number, self.language)
        if (tokens := known.get(key)) is None:
            tokens = known[key] = self.scene.conversation.tokenizer.count(self._quote(number))
        return tokens

    def _quote(self, number: int) -> str:
        message, text, whole = self.index.entries[number]
        return self._line(message, text if whole else f"…\n{text}" if "\n" in text else f"…{text}…")

    def add_whole(self, message: int, overdraft: int) -> bool:
        whole = self.scene.conversation.messages[message]
        return whole.role == "system" or self._add_piece(message, whole.said.strip(), overdraft)

    def add_thing(self, subject: Subject, overdraft: int, or_its_start: bool) -> None:
        """With the words around it if they fit. Of a block that is too large, whole lines from its start."""
        body = subject.thing.body.rstrip()
        if self.add_whole(subject.message, overdraft) or subject.thing.kind == "prose":
            return
        if not self._add_piece(subject.message, f"…\n{body}", overdraft) and or_its_start:
            room = self.room + overdraft - self._overdrawn - _LABEL_TOKENS
            head = self.scene.conversation.tokenizer.head(body, room).rpartition("\n")[0]
            if room >= _LEAST_OF_A_BLOCK and head:
                self._add_piece(subject.message, f"…\n{head}\n…", overdraft)

    def _add_piece(self, message: int, text: str, overdraft: int) -> bool:
        if message in self.replaced or not text or not self._lacks(message, text):
            return True
        own = [place for place in self.lines if place[0] == message]
        room = self.room + sum(self.lines[place][1] for place in own)
        # Counting is the dear step, so a text that is plainly too long is spared it.
        original = self.scene.conversation.messages[message]
        if 0.8 * original.tokens * len(text) / len(original.text) > room + overdraft - self._overdrawn:
            return False
        quote = self._line(message, text)
        if (tokens := self.scene.conversation.tokenizer.count(quote)) > room + overdraft - self._overdrawn:
            return False
        for place in own:
            del self.lines[place]
        self.lines[message, -1] = quote, tokens
        self.replaced.add(message)
        self.whole.append(message)
        self._overdrawn += max(tokens - room, 0)
        self.room = max(room - tokens, 0) if room >= 0 else 0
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

    def _line(self, message: int, text: str) -> str:
        conversation = self.scene.conversation
        # A fence or a table's header is only read as one at the start of a line.
        gap = "\n" if text.startswith(("```", "~~~", "|", " ", "\t")) else " "
        label = speaker_label(conversation, message, self.language)
        return line(f"[{conversation.turn_number(message)}] {label}:{gap}{text}")
