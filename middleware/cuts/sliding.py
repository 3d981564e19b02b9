"""The policy for chats: cut at a turn, rarely and deeply.

The budget binds every message. The mode's limit binds history up to the latest question, and spares that turn's tool
chain. A limit on turns, where the mode has one, cuts when it is reached before the tokens are. Only a single turn that
is too large by itself is cut inside, after one of its tool exchanges or between two of its replies.

The first cut writes a whole new prompt to the cache, record and all, before anything is saved. It waits until that adds
only a small part to the bill so far: under `auto` as far as the budget allows, and under a tight budget to twice
the limit.
"""

import math
from bisect import bisect_left, bisect_right

from middleware.cuts import costs, reduce
from middleware.cuts.policy import AT_BUDGET, Cut, Policy, Step
from middleware.wire.message import Message

_FIRST_CUT_SHARE = 0.085


class Sliding(Policy):
    def after(self, cut: Cut) -> Step:
        conversation, edge = self.conversation, cut.edge
        end, turns, turn = len(conversation), conversation.turns, conversation.current_turn
        soft, hard, keep, cause = self._limits(cut)
        if edge == conversation.lead and (self.room.cautious or self._is_squeezed):
            latest = hard if self.room.cautious else min(hard, 2 * soft)
            while soft < min(latest, conversation.tokens(edge, end)) and not self._first_cut_pays(soft, keep):
                soft = min(soft + soft // 16 + 1, latest)
            cause = AT_BUDGET if soft == hard else cause
        over, over_hard = self._overflow(edge, soft), self._overflow(edge, hard)
        if (by_turns := self._by_turns(edge, over)) is not None:
            return by_turns

        over_budget = over_hard < end
        over_mode_limit = over <= turn and edge < turn
        following = bisect_right(turns, edge)
        next_turn = turns[following] if following < len(turns) else end
        if next_turn < end and next_turn <= over:
            position = self._position(turns, edge, soft - keep, over)
            position = None if position is None else self._legal_from(position)
        elif over_hard < next_turn or next_turn == end:
            soft, cause = hard, AT_BUDGET
            position = self._position(conversation.cuts, edge, hard * self.recent.drop, over_hard)
        else:
            position = self._position(conversation.cuts, edge, soft - keep, over)
        return Step(position, cause, over_budget or over_mode_limit, self._near(edge, soft), over)

    @property
    def _is_squeezed(self) -> bool:
        """The budget has left the window less than its own limit, to make room for a record."""
        return self.room.memory.growing > 0 and self.room.recent < (self.recent.limit or 0)

    def _first_cut_pays(self, soft: int, keep: float) -> bool:
        conversation, memory, prices = self.conversation, self.room.memory, costs.reckoned(self.prices)
        lead, over = conversation.lead, self._overflow(conversation.lead, soft)
        start = min(self._position(conversation.turns, lead, soft - keep, over) or over, over)
        kept = min(costs.recorded(conversation, lead, start)[1], memory.growing) + memory.rewritten // 2
        # What came after the previous request is new to the cache either way.
        known = max(conversation.turn_of(over - 1) + 1, start)
        untouched = memory.fixed + conversation.tokens(lead, known)
        extra = costs.price(prices, memory.fixed + kept + conversation.tokens(start, known), memory.fixed)
        extra -= costs.price(prices, untouched, untouched)
        return extra <= _FIRST_CUT_SHARE * costs.untouched_bill(conversation, memory, prices, over + 2)

    def _by_turns(self, edge: int, over: int) -> Step | None:
        turns, most = self.conversation.turns, self.room.turns
        if most is None:
            return None
        first = bisect_left(turns, edge)
        spare = first + most - len(turns)
        reached = spare < 0 and turns[first + most] <= over
        if not (reached or (spare == 0 and over == len(self.conversation))):
            return None
        target = first + math.ceil(most * self.recent.drop)
        position = self._legal_from(turns[target]) if target < len(turns) else None
        return Step(
            position, f"older than a cut made at {most} turns", reached, True, turns[first + most] if reached else 0
        )

    def _reduce(self, index: int) -> Message:
        return reduce.shorten(self.conversation, index, self.recent.shorten_to, self.recent.keep)

    def _legal_from(self, position: int) -> int | None:
        cuts = self.conversation.cuts
        found = bisect_left(cuts, position)
        return cuts[found] if found < len(cuts) else None
