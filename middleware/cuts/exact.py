"""The policy for upstreams with no cache: the longest window that fits, found anew on every turn."""

from middleware.cuts.policy import Cut, Policy, Step


class Exact(Policy):
    stable = False

    def after(self, cut: Cut) -> Step:
        conversation, room = self.conversation, self.room
        lead, turns, turn = conversation.lead, conversation.turns, conversation.current_turn
        if cut.edge > lead:
            return Step(None, "", due=False)
        first = turns[-room.turns] if room.turns and len(turns) > room.turns else lead
        cause = f"outside the last {room.turns} turns"
        positions = [position for position in conversation.cuts if position >= first]
        for position in positions if first > lead else [lead, *positions]:
            cut = Cut(position, position, cause)
            limit = room.whole if position == lead else room.recent
            within = position >= turn or conversation.tokens(position, turn + 1) <= limit
            if within and self.fits(cut):
                break
            cause = "outside the token limit of the exact window"
        return Step(cut.edge, cut.cause, due=cut.edge > lead)

    def advance(self, cut: Cut, step: Step) -> Cut:
        assert step.position is not None
        return Cut(step.position, step.position, step.cause)
