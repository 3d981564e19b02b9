"""Prefix-cache markers: choose the stable boundaries, then write them in the provider's form."""

from middleware.cuts import reduce
from middleware.prices import Prices
from middleware.rewrite.prompt import Prompt
from middleware.wire import MarkerForm


def place_markers(prompt: Prompt, form: MarkerForm, prices: Prices, slides: bool) -> str:
    """Marks at most three messages, leaving one of four for a provider's automatic breakpoint.

    `slides` says that the history's start moves on every turn. Returns what was done, for the log.
    """
    if prompt.request.client_marked:
        return "none: the client placed its own"
    if prices.write - 1 >= 1 - prices.read:
        return "none: one read does not repay the write premium"
    conversation = prompt.request.conversation
    indexes = prompt.indexes()
    ends = {conversation.lead}
    # A lone question may never be continued, and then its write premium would be lost.
    continues = len(conversation) - conversation.lead > 1 or prompt.request.envelope.has_tools
    if continues and not slides:
        if prompt.volatile in indexes:
            ends.add(indexes.index(prompt.volatile))
        if prompt.volatile is None or prompt.volatile < len(conversation) - 1:
            ends.add(len(indexes))
    marked: list[int] = []
    for end in sorted(ends):
        index = _mark_before(prompt, indexes[:end], form, prices.min_cached, marked)
        marked += [] if index is None else [index]
    if not marked:
        return f"none: no stable prefix of {prices.min_cached} tokens"
    return f"{form} on messages {', '.join(map(str, marked))}"


def _mark_before(prompt: Prompt, indexes: list[int], form: MarkerForm, minimum: int, marked: list[int]) -> int | None:
    """Mark the last of `indexes` that can take a marker."""
    conversation = prompt.request.conversation
    tokens = prompt.request.overhead + sum(prompt.message(index).tokens for index in indexes)
    for index in reversed(indexes):
        if tokens < minimum or index in marked:
            return None
        message = prompt.message(index)
        if (data := conversation.wire.mark(message.data(), form)) is not None:
            prompt.edit(index, reduce.edited(conversation, data, message.tokens), "cache marker")
            return index
        tokens -= message.tokens
    return None
