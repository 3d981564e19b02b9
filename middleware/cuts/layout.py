"""Lays out what stays at an agent's cut, adding things in order of need while they fit."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable

from middleware.cuts import reduce, stubs
from middleware.cuts.pins import REPLY, Pinned, closing_reply, openers_before, request_at
from middleware.cuts.policy import SHORTENED
from middleware.cuts.window import Head, Recent
from middleware.cuts.working_set import Item, WorkingSet
from middleware.history.conversation import Conversation
from middleware.steps.uses import TEXT, Place, Use, uses_in
from middleware.wire.message import Message

_STUBBED, _SMALL_CALLS = "old tool output stubbed", "long arguments of an old call removed"
_OPENS = "opens the turn of a kept step"
_OLD_REPLY_TOKENS = 60


class Layout:
    """It begins with the required content alone: the pins, the request, and all from `edge` to `seen`."""

    def __init__(
        self, conversation: Conversation, recent: Recent, pinned: Pinned, known: WorkingSet, edge: int, seen: int
    ) -> None:
        self._conversation, self._recent, self._pinned, self._known = conversation, recent, pinned, known
        self.start = self.edge = edge
        self.seen = seen
        self._reasons = pinned.before(conversation, edge)
        self._required = {*self._reasons, *openers_before(conversation, edge)}
        self._reasons = openers_before(conversation, edge) | self._reasons
        #: What is in the prompt before the edge, in the form that it has there.
        self._forms = {index: pinned.replies.get(index, conversation.messages[index]) for index in self._reasons}
        self._whole: set[Place] = set()
        self._excerpts: dict[Place, tuple[str, ...]] = {}
        self.tokens = conversation.tokens(edge, seen) + sum(message.tokens for message in self._forms.values())

    def hold(self, item: Item, limit: float) -> bool:
        """Adds an item with what makes it a valid sequence, unless that takes the total past `limit`."""
        places = [place for place in item.places if place.message < self.edge and place not in self._whole]
        if not places:
            return True
        if self.tokens >= limit:
            return False
        before = self._whole.copy(), self._excerpts.copy()
        reasons: dict[int, str] = {}
        for place in places:
            if item.excerpt:
                self._excerpts[place] = (*self._excerpts.get(place, ()), item.excerpt)
            else:
                self._whole.add(place)
            unit = self._conversation.unit_of(place.message)
            reasons = self._frame(unit.start) | reasons | dict.fromkeys(unit, item.kind.reason)
        if not self._put({index: self._form(index) for index in self._spoken(reasons)}, limit):
            self._whole, self._excerpts = before
            return False
        self._reasons = reasons | self._reasons
        return True

    def keep_whole(self, earliest: int, limit: float) -> None:
        """Moves the edge back, a step at a time."""
        messages = self._conversation.messages
        for position in self._positions_back(earliest):
            relied_on = self._known.relied_on_between(position, self.edge)
            if any(item.pointer and item.places[0] not in self._whole for item in relied_on):
                return  # it would point at nothing
            if not self._reach(position, {index: messages[index] for index in range(position, self.edge)}, limit):
                return
            self.edge = position

    def keep_stubs(self, earliest: int, limit: float) -> None:
        """Moves the start back, a step at a time."""
        for position in self._positions_back(earliest):
            if not self._reach(position, {index: self._form(index) for index in range(position, self.start)}, limit):
                return

    def stubs_fit(self, earliest: int, limit: float) -> bool:
        tokens = self.tokens
        for index in range(self.start - 1, earliest - 1, -1):
            if (tokens := tokens + (0 if index in self._forms else self._form(index).tokens)) > limit:
                return False
        return True

    def head(self, room: int, crowded: bool) -> Head:
        conversation, messages = self._conversation, self._conversation.messages
        reasons = self._reasons | self._pinned.before(conversation, self.start)
        carried = {index: reasons[index] for index in sorted(self._forms) if index < self.start}
        forms = {
            index: (form, self._change(index))
            for index, form in self._forms.items()
            if index < self.edge and form is not messages[index]
        }
        tokens = self.tokens - conversation.tokens(self.edge, self.seen)
        return Head(self.seen, tokens, room, carried, forms, frozenset(self._whole), crowded, self._recent.tools)

    def _put(self, forms: dict[int, Message], limit: float) -> bool:
        more = sum(form.tokens - (self._forms[i].tokens if i in self._forms else 0) for i, form in forms.items())
        if more > 0 and self.tokens + more > limit:
            return False
        self._forms |= forms
        self.tokens += more
        return True

    def _reach(self, position: int, forms: dict[int, Message], limit: float) -> bool:
        conversation = self._conversation
        turn = conversation.turn_of(position)
        request = request_at(conversation, turn) if turn < position and conversation.opens_turn(turn) else []
        if not self._put(forms | {index: self._form(index) for index in request}, limit):
            return False
        self._reasons = dict.fromkeys(request, _OPENS) | self._reasons
        self.start = position
        return True

    def _positions_back(self, earliest: int) -> Iterable[int]:
        conversation = self._conversation
        cuts = conversation.cuts
        for at in range(bisect_left(cuts, self.start) - 1, bisect_left(cuts, earliest) - 1, -1):
            if not conversation.opens_turn(cuts[at]) or len(request_at(conversation, cuts[at])) == 1:
                yield cuts[at]
        if earliest == conversation.lead < self.start:
            yield earliest

    def _frame(self, index: int) -> dict[int, str]:
        """A step needs the request that it served and, if that is over, the reply that ended it."""
        conversation = self._conversation
        turns, turn = conversation.turns, conversation.turn_of(index)
        frame = {turn: _OPENS} if conversation.opens_turn(turn) else {}
        following = bisect_right(turns, index)
        if following < len(turns) and turns[following] <= self.edge:
            frame |= dict.fromkeys(closing_reply(conversation, turns[following] - 1), REPLY)
        return frame

    def _spoken(self, indexes: Iterable[int]) -> list[int]:
        """System messages are the pins' affair."""
        return [index for index in indexes if self._conversation.messages[index].role != "system"]

    def _form(self, index: int) -> Message:
        conversation, message = self._conversation, self._conversation.messages[index]
        words_stay = Place(index, TEXT) in self._whole
        if index in self._required and not words_stay:
            return self._pinned.replies.get(index, message)
        if conversation.is_result(index):
            return self._stubbed(index)
        if message.role != "assistant":
            return message
        if calls := message.content.calls:
            whole = [n for n, call in enumerate(calls) if Place(index, n) in self._whole or self._is_exempt(call.name)]
            return stubs.with_small_calls(conversation, index, whole)
        if words_stay or Place(index) in self._whole:
            return message
        if index + 1 < self.seen and conversation.is_result(index + 1):
            return stubs.with_short_command(conversation, index)
        return reduce.shorten(conversation, index, _OLD_REPLY_TOKENS, None)

    def _stubbed(self, index: int) -> Message:
        uses = uses_in(self._conversation, index, self._recent.tools)
        uses = [use for use in uses if use.result not in self._whole and not self._spares(use)]
        if not uses:
            return self._conversation.messages[index]
        excerpts = {use.result.number: "\n".join(texts) for use in uses if (texts := self._excerpts.get(use.result))}
        pointers = self._known.pointers
        stale = [
            use.result.number for use in uses if use.result in pointers and pointers[use.result] not in self._whole
        ]
        return stubs.with_stubs(self._conversation, uses, excerpts, stale)

    def _spares(self, use: Use) -> bool:
        if self._conversation.messages[use.result.message].role == "tool":
            return self._is_exempt(use.action.tool)
        command = self._conversation.messages[use.call.message].text
        return any(re.search(rf"(?m)(?:^|<|: ){re.escape(name)}\b", command) for name in self._recent.exempt_tools)

    def _is_exempt(self, tool: str) -> bool:
        return tool in self._recent.exempt_tools

    def _change(self, index: int) -> str:
        if self._conversation.is_result(index):
            return _STUBBED
        return _SMALL_CALLS if self._conversation.messages[index].content.calls else SHORTENED
