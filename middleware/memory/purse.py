"""What the cuts have saved, and so what recall and summaries may spend.

Recalled tokens are never cached, so each costs ten cached ones. The purse takes in a share of every turn's saving, pays
for the cuts, and lets each turn draw a fraction that its wording sets. It books every allowance as spent, so it depends
on the history alone and is the same on every worker.
"""

from collections.abc import Sequence
from typing import NamedTuple

from middleware.cuts import costs
from middleware.cuts.costs import THINNED, Memory
from middleware.cuts.policy import Room
from middleware.cuts.window import Cut
from middleware.history.conversation import Conversation
from middleware.memory.wording import manner_of
from middleware.prices import Prices

# A turn sets aside enough for a few replies, a little more in a long chat, and a part of the user's words that the
# record lacks. The first and the sum are each held to a share of what the turn saves.
_A_FEW_REPLIES, _OF_THE_SAVING, _OF_THE_LACKING = 700, 0.02, 0.16
_FIRST_SHARE, _MOST_SHARE = 0.45, 0.9
_SUMMARY_SHARE, _FIRST_SUMMARY_SHARE = 0.08, 0.06
# What thinning rewrites for each token that a full record takes in.
_THINNING = THINNED / (1 - THINNED)


class Purse(NamedTuple):
    """As it stands at the start of a turn, in uncached tokens."""

    #: How many turns and cuts it has booked.
    turns: int = 0
    cuts: int = 0
    #: What the dropped turns leave in the record: see `costs.recorded`.
    words: int = 0
    recorded: int = 0
    #: The bill so far with no gateway, and what the cuts have saved of it.
    untouched: float = 0
    saved: float = 0
    #: What this turn saves, less the toll for recalling anything.
    spare: float = 0
    balance: float = 0
    #: What this turn may recall.
    allowance: int = 0


def purse_of(conversation: Conversation, cuts: Sequence[Cut], memory: Memory, prices: Prices) -> Purse:
    """At the current turn."""
    key, turns = (memory, prices, conversation.tokenizer, conversation.lead), conversation.turns
    purse: Purse = Purse()
    if held := conversation.shelf.get(Purse, key):
        known, booked, last, link = held.value
        same_history = last < len(conversation) and conversation.links[last + 1] == link
        # A pin or a hold may have moved an earlier cut.
        moved = cuts[: known.cuts] != booked or (len(cuts) > known.cuts and cuts[known.cuts].at <= last)
        if same_history and not moved:
            purse = known
    if purse.turns < len(turns):
        while purse.turns < len(turns):
            purse = _next_turn(purse, conversation, cuts, memory, prices)
        value = purse, cuts[: purse.cuts], turns[-1], conversation.links[turns[-1] + 1]
        conversation.shelf.put(Purse, key, value, 0, lasting=True)
    return purse


def without_cuts(conversation: Conversation, start: int, prices: Prices) -> Purse:
    """For a window that slides on every turn, or was cleared: the turn may spend a share of its own saving."""
    rate = conversation.tokens(conversation.lead, start) * prices.read
    return Purse(spare=rate, allowance=int(rate * _MOST_SHARE))


def _next_turn(purse: Purse, conversation: Conversation, cuts: Sequence[Cut], memory: Memory, prices: Prices) -> Purse:
    lead, turn = conversation.lead, conversation.turns[purse.turns]
    known = conversation.turns[purse.turns - 1] + 1 if purse.turns else lead
    whole, before = (memory.fixed + conversation.tokens(lead, end) for end in (turn + 1, known))
    untouched = costs.price(prices, whole, before if purse.turns else 0)
    made = purse.cuts
    while made < len(cuts) and cuts[made].at <= turn:
        made += 1
    if not made:
        return Purse(purse.turns + 1, untouched=purse.untouched + untouched)

    start, words, recorded = cuts[made - 1].edge, purse.words, purse.recorded
    if made > purse.cuts:
        new_words, new = costs.recorded(conversation, cuts[purse.cuts - 1].edge if purse.cuts else lead, start)
        words, recorded = words + new_words, recorded + new
    held = memory.holding(recorded)
    sent = held + conversation.tokens(start, turn + 1)
    steady = costs.price(prices, sent, held + conversation.tokens(start, max(known, start)))
    paid = steady
    if made > purse.cuts:
        lasting = min(purse.recorded, memory.growing)
        if recorded > memory.growing:
            lasting = max(int(min(lasting, held - memory.fixed) - (recorded - purse.recorded) * (1 + _THINNING)), 0)
        paid = costs.price(prices, sent, memory.fixed + lasting)

    # Recalled text goes in front of the user's message, so the next request cannot read that from the cache.
    toll = conversation.messages[turn].tokens * max(prices.write - prices.read, 0)
    rate, lacking = untouched - steady, max(words - memory.growing * THINNED, 0)
    wanted = min(_A_FEW_REPLIES + _OF_THE_SAVING * rate, _FIRST_SHARE * rate) + _OF_THE_LACKING * lacking
    share = min((wanted + toll) / rate, _MOST_SHARE) if rate > 0 else _MOST_SHARE
    balance = purse.balance + (untouched - paid) * share
    drawn = max(balance, 0) * manner_of(conversation, turn).draws
    allowance = max(int(drawn - toll), 0)
    totals = (purse.untouched + untouched, purse.saved + untouched - paid)
    return Purse(purse.turns + 1, made, words, recorded, *totals, rate - toll, balance - drawn, allowance)


def summary_funds(conversation: Conversation, earlier: Sequence[Cut], end: int, room: Room, prices: Prices) -> float:
    """What a summary for the cut at `end` may cost: a small part of what that cut saves before the next one."""
    lead, memory = conversation.lead, room.memory
    history, turns = conversation.tokens(lead, end), max(conversation.turn_number(end - 1), 1)
    held = memory.holding(costs.recorded(conversation, lead, end)[1]) - memory.fixed
    stretch = conversation.tokens(earlier[-1].start, end) if earlier else min(history, room.recent)
    funds = _SUMMARY_SHARE * (history - held) * prices.read * stretch * turns / history
    if earlier:
        return funds
    # The first cut has saved nothing yet, and writing the record to the cache is already on the bill.
    spent = held * (prices.write - prices.read)
    return min(funds, _FIRST_SUMMARY_SHARE * costs.untouched_bill(conversation, memory, prices, end) - spent)
