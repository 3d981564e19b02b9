"""What a conversation costs with its cuts and without, in uncached tokens, worked out from its sizes alone."""

from typing import NamedTuple

from middleware.history.conversation import Conversation
from middleware.prices import Prices

#: Longer prose in a user's message is taken for a pasted document, of which the record keeps the two ends.
PASTED_TOKENS, FRAMING_TOKENS = 500, 100
LABEL_TOKENS = 22
#: The share of its room that a full record is thinned to.
THINNED = 0.7
_USUAL_READ, _NO_CACHE = 0.1, 0.75


class Memory(NamedTuple):
    """The room of what stands in front of the recent turns."""

    #: Tools and system messages.
    fixed: int = 0
    #: The record, which a cut adds to.
    growing: int = 0
    #: The layers that a cut rewrites.
    rewritten: int = 0

    def holding(self, recorded: int) -> int:
        """Tokens in use once the dropped turns have left `recorded` tokens. The rewritten layers are seldom full."""
        grown = recorded if recorded <= self.growing else int(self.growing * (1 + THINNED) / 2)
        return self.fixed + grown + self.rewritten // 2


def recorded(conversation: Conversation, start: int, end: int) -> tuple[int, int]:
    """About how many tokens some messages leave in the record: the user's words, and those with the labels."""
    words = labels = 0
    for message in conversation.messages[start:end]:
        if message.role == "user":
            words += message.tokens if message.tokens <= PASTED_TOKENS else 2 * FRAMING_TOKENS
        elif message.role == "assistant":
            labels += min(message.tokens, LABEL_TOKENS)
    return words, words + labels


def reckoned(prices: Prices) -> Prices:
    """The prices by which savings are counted before they are spent.

    A table that overstates the price of cached input would overstate them, so no cache counts for more than a tenth.
    """
    return prices._replace(read=_USUAL_READ) if _USUAL_READ < prices.read < _NO_CACHE else prices


def price(prices: Prices, tokens: int, shared: int) -> float:
    """Of a prompt whose first `shared` tokens were in the one before."""
    cached, prices = prices.cacheable(shared), prices.at(tokens)
    return cached * prices.read + (tokens - cached) * prices.write


def untouched_bill(conversation: Conversation, memory: Memory, prices: Prices, end: int) -> float:
    """Of the requests that end before message `end`, with no gateway."""
    bill, previous = 0.0, 0
    for turn in conversation.turns:
        if turn >= end:
            break
        tokens = memory.fixed + conversation.tokens(conversation.lead, turn + 1)
        bill, previous = bill + price(prices, tokens, previous), tokens
    return bill
