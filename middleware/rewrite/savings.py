"""What a request cost, against the same request untouched and cached. A loss comes out as a loss."""

from typing import NamedTuple

from middleware.codec import fingerprint
from middleware.prices import Prices
from middleware.rewrite.prompt import Prompt

FIRST_REQUEST = "first request seen"
PLANNED_CUT = "planned cut"
MEMORY_CHANGED = "summary or notes changed"
MODE_SWITCH = "mode switch"
MODEL_CHANGED = "change of model"
SYSTEM_CHANGED = "the client changed its system prompt or tools"
CLIENT_TRIMS = "the client trimmed or edited its history"
EXPIRED = "cache expired"
TOO_SHORT = "prefix below the provider's minimum"
PROVIDER_MISS = "the provider did not use its cache"
# No tokenizer counts this many times more than the gateway's, so the rest is something that the gateway did not see.
_LARGEST_SCALE = 3


class Footprint(NamedTuple):
    """As much of a request as the next one needs, to work out what the provider has cached."""

    at: float
    mode: str
    #: Stands for the tools and the client's system messages.
    system_key: bytes
    shape: str
    #: Stands for this turn's additions, which stay the same through a tool loop.
    turn_key: bytes | None
    tokens_before: int
    tokens_after: int
    stable_tokens: int
    #: The mode is what a whole history turns into when it grows too long, and nobody asked for another.
    outgrew: bool = True


class Usage(NamedTuple):
    prompt: int | None = None
    cached: int | None = None
    written: int | None = None
    completion: int = 0
    #: The prompt's count includes history that is held upstream.
    includes_stored: bool = False


class Costs(NamedTuple):
    cost: float
    baseline: float
    predicted_cached: int
    miss_cause: str | None
    estimated: bool


def footprint(prompt: Prompt, mode: str, at: float) -> Footprint:
    request = prompt.request
    conversation, fields = request.conversation, request.envelope.fields
    system = [message.digest for message in conversation.messages[: conversation.lead]]
    tools = [fields[name] for name in conversation.wire.prompt_fields if name in fields]
    turn_key = None if prompt.volatile is None else prompt.message(prompt.volatile).digest
    system_key = fingerprint(conversation.chain[0], *system, *tools)
    return Footprint(at, mode, system_key, prompt.shape, turn_key, request.tokens, prompt.tokens, prompt.stable_tokens)


def lasting_shape(opening: bytes, tokens: int) -> str:
    """The end of a shape: `tokens` after the system messages, which a prompt with the same `opening` repeats."""
    return f":{opening[:4].hex()}+{tokens}"


def lasting_tokens(now: str, previous: str) -> int:
    (opening, _, tokens), (earlier, _, earlier_tokens) = (
        shape.rpartition(":")[2].partition("+") for shape in (now, previous)
    )
    return min(int(tokens), int(earlier_tokens)) if tokens and opening == earlier else 0


def reusable(now: Footprint, previous: Footprint | None, head: int, prices: Prices) -> tuple[int, int, str | None]:
    """Cached tokens expected with the gateway and without it, and why the first falls short.

    `head` is how much of the tools and system prompt is known to be cached.
    """
    if previous is None:
        return head, head, FIRST_REQUEST
    if now.at - previous.at > prices.ttl_seconds:
        return head, head, EXPIRED
    if now.system_key != previous.system_key:
        return head, head, SYSTEM_CHANGED
    untouched = min(previous.tokens_before, now.tokens_before)
    if now.shape == previous.shape:
        same_turn = now.turn_key == previous.turn_key
        return (
            min(previous.tokens_after if same_turn else previous.stable_tokens, now.tokens_after),
            untouched,
            None,
        )
    head += lasting_tokens(now.shape, previous.shape)
    if now.shape.partition(":")[0] == previous.shape.partition(":")[0]:
        return head, untouched, MEMORY_CHANGED if now.mode == previous.mode else MODE_SWITCH
    first_cut = previous.mode == "full" and now.outgrew
    return head, untouched, PLANNED_CUT if now.mode == previous.mode or first_cut else MODE_SWITCH


def account(
    now: Footprint,
    previous: Footprint | None,
    head: int,
    prices: Prices,
    usage: Usage,
    has_cache: bool = True,
) -> Costs:
    """Reported usage is used where there is some; the untouched side is scaled to match it.

    `has_cache` is false when the provider ignored its cache last time too.
    """
    expected, untouched, cause = reusable(now, previous, head, prices)
    if cause is None and not prices.cacheable(expected):
        cause = TOO_SHORT
    scale = usage.prompt / now.tokens_after if usage.prompt and now.tokens_after else 1.0
    unseen = 0
    if usage.prompt and (usage.includes_stored or scale > _LARGEST_SCALE):
        scale, unseen = 1.0, usage.prompt - now.tokens_after
    predicted = round(prices.cacheable(expected) * scale)
    prompt = round(now.tokens_after * scale) + unseen
    cached = predicted if usage.cached is None else min(usage.cached, prompt)
    hit_rate = 1.0 if has_cache or cached else 0.0
    if cause is None and predicted:
        hit_rate = min(cached / predicted, 1.0)
        cause = PROVIDER_MISS if hit_rate < 0.5 else None
    written = prompt - cached if usage.written is None else usage.written
    cost = prices.at(prompt).cost(prompt, cached, usage.completion, written if prompt >= prices.min_cached else 0)
    if not now.shape and now.tokens_before == now.tokens_after:
        baseline = cost
    else:
        before = max(round(now.tokens_before * scale) + unseen, 0)
        cached_before = min(round(prices.cacheable(untouched) * scale * hit_rate), before)
        if unseen:
            cached_before = min(max(cached + cached_before - round(predicted * hit_rate), 0), before)
        elif cause in (FIRST_REQUEST, EXPIRED, SYSTEM_CHANGED):
            # Whatever share the provider did find, it would have found of the untouched prompt too.
            cached_before = min(cached if cached <= head * scale * 1.2 else before * cached // prompt, before)
        premium = before - cached_before if before >= prices.min_cached and usage.written != 0 else 0
        baseline = prices.at(before).cost(before, cached_before, usage.completion, premium)
    return Costs(cost, baseline, predicted, cause, not usage.prompt or usage.cached is None)
