"""A client's own cache markers stay where they are, as far as a rewrite lets them do their work."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from middleware.codec import Json
from middleware.cuts import reduce
from middleware.prices import Prices
from middleware.rewrite.markers import MOST_MARKERS, mark_before, mark_record, stable_ends
from middleware.rewrite.prompt import Prompt
from middleware.wire import MarkerForm
from middleware.wire.base import MARKERS
from middleware.wire.message import Message

_FORMS: tuple[MarkerForm, ...] = ("cache_control", "breakpoint")
_TOOLS = -1


class _Marker(NamedTuple):
    #: The index of its message. The tools come before all, and the request's own field after.
    position: int
    form: MarkerForm
    value: Json


def keep_client_markers(prompt: Prompt, prices: Prices, may_add: bool) -> str:
    """Replaces those that a cut removed. Returns what was done, for the log.

    This turn's additions are gone in the next turn, so whatever is written after them is never read there. One marker
    must come before them: a spare one, or else the first of those that follow.
    """
    conversation = prompt.request.conversation
    if not prompt.rewritten or not (sent := _markers(prompt, dict(enumerate(conversation.messages)))):
        return "none: the client placed its own"
    form, volatile, placed = sent[-1].form, prompt.volatile, []
    most = max(len(sent), MOST_MARKERS[form]) if may_add else len(sent)
    ends = stable_ends(prompt, len(conversation))
    for end in (*ends, prompt.start + 1 if volatile is None else min(prompt.start + 1, volatile), conversation.lead):
        kept = _markers(prompt, {index: prompt.message(index) for index in prompt.indexes()})
        shields = end == volatile and volatile > prompt.start
        if any(min(marker.position, len(conversation) - 1) == end - 1 for marker in kept):
            continue
        if len(kept) >= (most if shields else len(sent)) and not (shields and _free_one(prompt, kept, end, prices)):
            continue
        # Longer lifetimes must come first, so a new marker takes that of the one after it.
        value = next((marker for marker in kept if marker.position >= end), sent[-1]).value
        if (index := mark_before(prompt, end, form, prices.min_cached, value)) is not None:
            placed.append(index)
    kept = _markers(prompt, {index: prompt.message(index) for index in prompt.indexes()})
    if prompt.record_end and len(kept) < most:
        # It adds no write where a later marker covers it, and the lifetimes stay in order if none is on its message.
        later = [marker for marker in kept if marker.position >= prompt.record_end[0]]
        if later and later[0].position > prompt.start:
            index = mark_record(prompt, form, prices.min_cached, ends[0], later[0].value)
            placed += [] if index is None else [index]
    moved = f"the client's own, and for the rewrite {form} on messages {', '.join(map(str, sorted(placed)))}"
    return moved if placed else "none: the client placed its own"


def _markers(prompt: Prompt, messages: dict[int, Message]) -> list[_Marker]:
    envelope = prompt.request.envelope
    marks_tools = any(MARKERS[form][0].encode() in envelope.fields.get("tools", b"") for form in _FORMS)
    places: list[tuple[int, Any]] = [(_TOOLS, envelope.get("tools") if marks_tools else None)]
    places += [(index, message.data()) for index, message in messages.items() if message.content.marked]
    places.append((len(prompt.request.conversation), {"cache_control": envelope.get("cache_control")}))
    return [_Marker(index, form, holder[MARKERS[form][0]]) for index, data in places for form, holder in _holders(data)]


def _holders(value: Any) -> Iterator[tuple[MarkerForm, Json]]:
    """In the prompt's order. A call's arguments and a tool's schema are not searched: any key may occur there."""
    if isinstance(value, list):
        for item in value:
            yield from _holders(item)
    elif isinstance(value, dict):
        for name in ("content", "output", "tool_calls", "source", "function"):
            yield from _holders(value.get(name))
        yield from ((form, value) for form in _FORMS if isinstance(value.get(MARKERS[form][0]), dict))


def _free_one(prompt: Prompt, kept: list[_Marker], end: int, prices: Prices) -> bool:
    """Takes away the first marker after position `end`; or the last before it, if a tool loop needs the other."""
    conversation = prompt.request.conversation
    movable = [marker.position for marker in kept if _TOOLS < marker.position < len(conversation)]
    later = [index for index in movable if index >= end]
    in_loop = end < len(conversation) - 1
    choices = (later[:-1] if in_loop else later) or [index for index in reversed(movable) if index < end]
    if not choices or not prices.cacheable(prompt.stable_tokens):
        return False
    message = prompt.message(choices[0])
    form, holder = next(_holders(data := message.data()))
    del holder[MARKERS[form][0]]
    prompt.edit(choices[0], reduce.edited(conversation, data, message.tokens), "its cache marker moved")
    return True
