"""Prefix-cache markers: choose the stable boundaries, then write them in the provider's form."""

from bisect import bisect_left

from middleware.codec import Json, fingerprint
from middleware.cuts import reduce
from middleware.history.continuity import previous_end
from middleware.history.request import Request
from middleware.prices import Prices
from middleware.rewrite.prompt import Prompt
from middleware.rewrite.recurrence import Outlook
from middleware.wire import MarkerForm
from middleware.wire.base import MARKERS

#: OpenAI's automatic breakpoint is one of its four.
MOST_MARKERS = {"cache_control": 4, "breakpoint": 3}
# A provider looks back twenty blocks from a marker for an earlier write.
_LOOKBACK_BLOCKS = 18


def place_markers(prompt: Prompt, form: MarkerForm, prices: Prices, outlook: Outlook) -> str:
    """Returns what was done, for the log."""
    if prices.write - 1 >= 1 - prices.read:
        return "none: one read does not repay the write premium"
    lead = prompt.request.conversation.lead
    ends = stable_ends(prompt, outlook.until)
    around_record = stable_ends(prompt, len(prompt.request.conversation)) if outlook.record else ends
    record = mark_record(prompt, form, prices.min_cached, min(around_record, default=0))
    marked = [] if record is None else [record]
    if ends and form == "cache_control":
        ends += _out_of_reach(prompt, min(ends))
    for end in sorted([*ends, *([lead] if outlook.head else [])][: MOST_MARKERS[form] - len(marked)]):
        if (index := mark_before(prompt, end, form, prices.min_cached)) is not None:
            marked.append(index)
    if marked:
        return f"{form} on messages {', '.join(map(str, sorted(marked)))}"
    if outlook.until < len(prompt.request.conversation) - 1 and prices.cacheable(prompt.tokens):
        return "none: the start of the prompt has not been recurring"
    return f"none: no stable prefix of {prices.min_cached} tokens"


def cache_key(request: Request, prices: Prices) -> str:
    """It steers routing, so conversations that share a cacheable start share it. A cut is when it first appears."""
    conversation = request.conversation
    if not prices.cacheable(request.head_tokens):
        return fingerprint(b"cache key", conversation.chain[min(conversation.lead + 1, len(conversation))]).hex()
    return fingerprint(b"cache key", conversation.chain[0]).hex()


def stable_ends(prompt: Prompt, until: int) -> list[int]:
    """Positions up to which the next request will be the same: in this turn's tool loop, and in the next turn."""
    if until <= prompt.request.conversation.lead:
        return []
    if prompt.volatile is None or prompt.volatile >= until:
        return [until]
    return [prompt.volatile, until] if prompt.volatile < until - 1 else [prompt.volatile]


def mark_before(prompt: Prompt, end: int, form: MarkerForm, minimum: int, value: Json | None = None) -> int | None:
    """Marks the last message before position `end` that can take a marker, unless one is there already."""
    conversation, indexes = prompt.request.conversation, prompt.indexes()
    found = bisect_left(indexes, end)
    tokens = prompt.tokens - sum(prompt.message(index).tokens for index in indexes[found:])
    for index in reversed(indexes[:found]):
        message = prompt.message(index)
        data = message.data()
        if tokens < minimum or (marked := conversation.wire.mark(data, form, value)) == data:
            return None
        if marked is not None:
            prompt.edit(index, reduce.edited(conversation, marked, message.tokens), "cache marker")
            return index
        tokens -= message.tokens
    return None


def mark_record(prompt: Prompt, form: MarkerForm, minimum: int, before: int, value: Json | None = None) -> int | None:
    """Marks the record's last chapter, which the prompt after the next cut will still hold, if it precedes `before`."""
    if prompt.record_end is None:
        return None
    conversation, indexes = prompt.request.conversation, prompt.indexes()
    found = bisect_left(indexes, prompt.record_end[0])  # or the message that it was merged into
    if (index := indexes[found]) >= before:
        return None
    record = next(block for block in reversed(prompt.blocks) if block.parts)
    if prompt.tokens - sum(prompt.message(later).tokens for later in indexes[found:]) + record.tokens < minimum:
        return None
    message, (name, usual) = prompt.message(index), MARKERS[form]
    data = message.data()
    for part in data[conversation.wire.content_key(data)]:
        if isinstance(part, dict) and part.get("text") == record.parts[-1]:
            part[name] = value or usual
            prompt.edit(index, reduce.edited(conversation, data, message.tokens), "cache marker after the record")
            return index
    return None


def _out_of_reach(prompt: Prompt, end: int) -> list[int]:
    """Where the previous request had its marker, if many parallel calls or a long tool loop lie between."""
    conversation = prompt.request.conversation
    if (earlier := previous_end(conversation)) is None:
        return []
    if prompt.volatile is not None and prompt.volatile >= earlier:
        earlier = conversation.turn_of(earlier - 1)
    elif prompt.volatile is not None:
        end = len(conversation)
    between = (message.content for message in conversation.messages[earlier:end])
    blocks = sum(max(len(item.results), 1) + len(item.calls) + bool(item.hidden) for item in between)
    return [earlier] if blocks > _LOOKBACK_BLOCKS and earlier > prompt.start else []
