"""Where history is cut.

A cut forfeits the provider's prefix cache, so cuts are rare and deep. Each one is a function of the cut
before it and the messages that follow, never of when requests arrived. So every worker finds the same cuts,
and the next one is known before it is due, which gives the summariser time.
"""

from bisect import bisect_left, bisect_right

from middleware.cuts.agent import Agent
from middleware.cuts.exact import Exact
from middleware.cuts.policy import Cut, Policy, Step
from middleware.cuts.sliding import Sliding
from middleware.cuts.window import Recent, Window
from middleware.history.conversation import Conversation

_CUTS_REMEMBERED = 8


def policy_for(recent: Recent) -> type[Policy]:
    return Exact if recent.exact else Agent if recent.truncation == "stub" else Sliding


def place_window(policy: Policy, hold: int | None = None) -> Window:
    """`hold` keeps the messages from that position on, as far as the overall budget allows."""
    lead = policy.conversation.lead
    cuts, trail, step = _replay(policy)
    last = _last_position(policy.conversation)
    if hold is not None:
        held = [cut for cut in cuts if cut.start <= hold] or [Cut(lead, lead)]
        candidates = (held[-1], *(cut for cut in cuts if cut.start > hold))
        chosen = next((cut for cut in candidates if policy.fits(cut)), cuts[-1])
    else:
        chosen = cuts[-1]
    cut = chosen if chosen.head else Cut(min(chosen.start, last), min(chosen.edge, last), chosen.cause)
    if cut.start < cut.edge and not cut.head and not policy.fits(cut):
        cut = Cut(cut.edge, cut.edge, cut.cause)
    made = trail if chosen is cuts[-1] else tuple([item for item in trail if item.edge <= chosen.edge])
    upcoming = policy.advance(cuts[-1], step).start if step.near and step.position else None
    return Window(cut.start, cut.edge, cut.cause, made, upcoming if upcoming != cut.start else None, cut.head)


def _replay(policy: Policy) -> tuple[tuple[Cut, ...], tuple[Cut, ...], Step]:
    """The latest cuts, all of them without their heads, and the next one. It resumes from the previous request's."""
    conversation = policy.conversation
    key = (policy.recent, policy.room, policy.prices)
    origin = (Cut(conversation.lead, conversation.lead),)
    cuts, trail, pinned_then = conversation.notes.get(key, (origin, (), []))
    if pinned_then != _pins_before(policy, cuts[-1]):
        cuts, trail = origin, ()  # a later message has pinned an earlier one, which changes the room at every cut
    new = []
    while (step := policy.after(cuts[-1])).due and step.position is not None:
        cuts = (*cuts[-_CUTS_REMEMBERED:], made := policy.advance(cuts[-1], step))
        new.append(made._replace(head=None))
    if cuts is not origin and policy.stable:
        trail = (*trail, *new) if new else trail
        conversation.remember(key, (cuts, trail, _pins_before(policy, cuts[-1])))
    return cuts, trail, step


def _pins_before(policy: Policy, cut: Cut) -> list[int]:
    return policy.pinned.indexes[: bisect_left(policy.pinned.indexes, cut.edge)]


def _last_position(conversation: Conversation) -> int:
    """The user's unanswered messages and the latest tool exchange are never cut."""
    turn, result = conversation.current_turn, conversation.results[-1] if conversation.results else 0
    if result > turn:
        latest = result
    else:
        latest = conversation.request_at(turn) if conversation.previous == turn else len(conversation)
    found = bisect_right(conversation.cuts, latest)
    return conversation.cuts[found - 1] if found else conversation.lead
