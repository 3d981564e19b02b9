"""The policy for tool loops: old output becomes stubs, and only then are the oldest steps dropped.

A cut may fall after any finished tool exchange. Runs are often over before a broken cache is repaid, so below the
overall budget a cut that is due waits until it should pay for itself.
"""

from bisect import bisect_right

from middleware.cuts import reduce
from middleware.cuts.policy import Cut, Policy, Step
from middleware.wire.message import Message


class Agent(Policy):
    reduction = "old tool output stubbed"

    def after(self, cut: Cut) -> Step:
        conversation = self.conversation
        soft, hard, keep, cause = self._limits(cut)
        while True:
            over = self._overflow(cut.edge, soft)
            position = self._position(conversation.cuts, cut.edge, soft - keep, over)
            step = Step(position, cause, over < len(conversation), self._near(cut.edge, soft))
            if not step.due or position is None or soft >= hard or self._pays(cut, step, over):
                return step
            soft = min(max(soft, 1000) * 5 // 4, hard)

    def _pays(self, cut: Cut, step: Step, over: int) -> bool:
        conversation, prices, after = self.conversation, self.prices, self.advance(cut, step)
        now = self._reduced_tokens(cut) + conversation.tokens(cut.edge, over + 1)
        then = self._reduced_tokens(after) + conversation.tokens(min(after.edge, over + 1), over + 1)
        # A run is expected to go on for half as many steps as it has taken.
        steps_left = bisect_right(conversation.results, over) / 2 + bisect_right(conversation.turns, over) / 2
        return (now - then) * prices.read * steps_left >= then * (prices.write - prices.read)

    def _reduce(self, index: int) -> Message:
        return reduce.stub(self.conversation, index, self.recent.exempt_tools)
