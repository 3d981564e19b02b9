"""The first half of a rewrite: share out the budget and place the cut. What is gathered depends on it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import msgspec

from middleware.cuts.costs import Memory
from middleware.cuts.pins import Pinned, Pins, find_pinned, openers_before
from middleware.cuts.planner import place_window, policy_for
from middleware.cuts.policy import Policy, Room
from middleware.cuts.window import Window
from middleware.history.request import Request
from middleware.history.shelf import Shelf
from middleware.layers.base import JOIN_TOKENS, Layer
from middleware.layers.decisions import Searched, Skipped
from middleware.layers.facts import Facts
from middleware.layers.needs import Gathered, Need
from middleware.layers.scene import Derived, Scene
from middleware.prices import Prices
from middleware.rewrite.budget import Claim, ceiling, share
from middleware.routing.modes import Mode

JSON_REMINDER = "Reply in JSON."
CLEARED = "cleared at a topic switch"
_FACTS_AFTER_CLEARING = Facts(limit=300, floor=160)
_FIRST_MESSAGE = Pins(first=1)
_EMPTY_SHELF = Shelf()
_UNLIMITED = 1 << 40
# Room is worked out in steps, so that a clock in the system prompt does not move the cuts.
_ROOM_STEP = 32
# A system prompt that varies keeps the room of its longest form, unless that wastes over this share of the rest.
_MOST_HELD_BACK = 0.5
# Long turns may stretch the window to this share of the room, which leaves recall a little.
_MOST_OF_THE_ROOM = 0.85


@dataclass(frozen=True, slots=True)
class Terms:
    """What the model, the operator and the client set for one request."""

    #: The model's window, less any margin for counting with another model's tokenizer.
    window: int
    budget: int | None = None
    prices: Prices = Prices()
    pins: Pins = Pins()
    #: Set when `auto` chose the mode: history stays whole up to here, and layers get their roomy limits.
    whole_until: int | None = None
    #: See `Scene`.
    compares_meaning: bool = False
    #: The most tokens that the conversation's tools and system messages have had.
    longest_head: int = 0


@dataclass(frozen=True, slots=True)
class Plan:
    request: Request
    mode: Mode
    terms: Terms
    budget: int
    scene: Scene
    #: None when the request is far from any cut and there is nothing to add.
    policy: Policy | None = None
    #: The active layers with their shares, highest priority first.
    shares: Sequence[tuple[Layer, int]] = ()
    instruction: str = ""
    #: Providers demand the word "json" in some message, and a cut may remove the only mention.
    needs_json_reminder: bool = False
    #: What the layers ask for, now that the cut is known.
    needs: tuple[Need, ...] = ()
    #: The conversation's shelf as the previous request left it.
    shelf_before: Shelf = _EMPTY_SHELF

    def given(self, gathered: Gathered) -> "Plan":
        return self if gathered is self.scene.gathered else replace(self, scene=replace(self.scene, gathered=gathered))


def without_weak_match(plan: Plan) -> tuple[Plan, Skipped | None]:
    """Under `auto`, a match that chose no mode does not touch a request that would otherwise go as it came."""
    gathered = plan.scene.gathered
    if not gathered.passages or plan.mode.instruction_per_turn or plan.scene.has_dropped:
        return plan, None
    skipped = Skipped(Searched.entry, "no match reached routing.knowledge_match")
    return plan.given(msgspec.structs.replace(gathered, passages=())), skipped


def make_plan(request: Request, mode: Mode, terms: Terms, gathered: Gathered, derived: Derived) -> Plan:
    conversation, recent, lead = request.conversation, mode.recent, request.conversation.lead
    budget = min(ceiling(terms.window, request.envelope.reply_tokens), terms.budget or _UNLIMITED)
    window, kept = Window(lead, lead, ""), {}
    history = conversation.totals[-1] - conversation.totals[lead]
    whole_limit = terms.whole_until or recent.limit or _UNLIMITED
    spare = budget - request.tokens
    if 0 < (unused := terms.longest_head - request.head_tokens) <= (budget - terms.longest_head) * _MOST_HELD_BACK:
        spare -= unused
    if history < spare and 2 * history < whole_limit and gathered.is_empty:
        if not (mode.definition.instruction or recent.turn_limit):
            return Plan(request, mode, terms, budget, Scene(conversation, window, gathered, terms.prices, derived, {}))

    instruction, needs_json_reminder = _instruction(request, mode), _wants_json_mention(request)
    for text in ("" if mode.instruction_per_turn else instruction, JSON_REMINDER if needs_json_reminder else ""):
        spare -= conversation.tokenizer.count(text) + JOIN_TOKENS if text else 0
    exact = spare + history
    available = exact - exact % _ROOM_STEP if exact > 16 * _ROOM_STEP else exact
    layers = [layer.sized(gathered) for layer in mode.layers if layer.active(gathered)]
    if gathered.cleared and mode.layer(Facts.name) is None:
        layers.append(_FACTS_AFTER_CLEARING)
    fixed = budget - available
    room, shares = _allot(mode, tuple(layers), available, fixed, terms.whole_until)
    pins = terms.pins.plus(mode.definition.pins)
    if recent.truncation == "stub":
        pins = pins.plus(_FIRST_MESSAGE)
    policy = policy_for(recent)(conversation, recent, room, find_pinned(conversation, pins), terms.prices)

    if request.envelope.history_is_upstream:
        shares = tuple(item for item in shares if item[0].place == "turn")
    else:
        holds = [position for layer in layers if (position := layer.holds_from(gathered)) is not None]
        window = place_window(policy, min(holds, default=None))
        if room.whole == available < history <= min(exact, whole_limit) and room.turns is None:
            window = Window(lead, lead, "", upcoming=window.start)  # it fits to the token, so the cut can wait
        window = _cleared(window, gathered.cleared)
        head = None if window.cause == CLEARED else window.head
        kept = head.carried if head else carried(request, policy.pinned, window.start)
    known = (terms.compares_meaning, {layer.name: tokens for layer, tokens in shares}, room)
    scene = Scene(conversation, window, gathered, terms.prices, derived, kept, *known)
    shelf = conversation.shelf.copy()
    conversation.rest(window.start)
    needs = tuple([need for layer, tokens in shares for need in layer.needs(scene, tokens)])
    return Plan(request, mode, terms, budget, scene, policy, shares, instruction, needs_json_reminder, needs, shelf)


@lru_cache(maxsize=512)
def _allot(
    mode: Mode, layers: tuple[Layer, ...], available: int, fixed: int, whole_until: int | None
) -> tuple[Room, tuple[tuple[Layer, int], ...]]:
    recent, cautious = mode.recent, whole_until is not None
    limit = recent.limit or max(available, 0)
    claims = [Claim(recent.floor, limit, (cautious and recent.roomy) or limit, recent.priority)]
    for layer in layers:
        wanted = Claim(layer.floor, layer.limit, (cautious and layer.roomy) or layer.limit, layer.priority)
        claims.append(wanted if layer.reserve else Claim(0, 0, 0, 0))
    history, *granted = share(available, claims)
    shares = tuple(zip(layers, granted, strict=True))
    memory = sum(tokens for layer, tokens in shares if layer.place == "memory")
    # Layers that hold dropped turns need no room before the first cut.
    uncut = [(layer.place, tokens) for layer, tokens in shares if not layer.from_history]
    whole = min(whole_until or limit, available - sum(tokens for _, tokens in uncut))
    hard_whole = available - sum(tokens for place, tokens in uncut if place == "memory")
    # A record of lower priority lends most of its room to a long tool chain or a large message.
    lent = sum(tokens for layer, tokens in shares if layer.grows and layer.priority < recent.priority) * 3 // 4
    hard = available - memory + (0 if recent.truncation == "stub" else lent)
    most = max(
        min(claims[0].roomy, int((available - sum(tokens for _, tokens in uncut) - memory) * _MOST_OF_THE_ROOM)),
        history,
    )
    growing = sum(tokens for layer, tokens in shares if layer.grows)
    turns, sizes = None if cautious else recent.turn_limit, Memory(fixed, growing, memory - growing)
    return Room(history, most, whole, hard_whole, hard, turns, cautious, sizes), shares


def carried(request: Request, pinned: Pinned, start: int, thrifty: bool = False) -> dict[int, str]:
    conversation = request.conversation
    if start == conversation.lead:
        return {}
    kept = pinned.before(conversation, start, thrifty)
    openers = {index: reason for index, reason in openers_before(conversation, start).items() if index not in kept}
    return dict(sorted({**kept, **openers}.items())) if openers else kept


def _cleared(window: Window, position: int) -> Window:
    if position <= window.start:
        return window
    upcoming = window.upcoming if (window.upcoming or 0) > position else None
    return Window(position, max(position, window.edge), CLEARED, window.cuts, upcoming, window.head)


def _instruction(request: Request, mode: Mode) -> str:
    """Its language is that of the first user message, which does not change as the conversation goes on."""
    if not mode.definition.instruction:
        return ""
    conversation = request.conversation
    return mode.instruction(conversation.language(conversation.turns[0] + 1 if conversation.turns else 0))


def _wants_json_mention(request: Request) -> bool:
    fields, conversation = request.envelope.fields, request.conversation
    if b'"json_object"' not in (fields.get("response_format") or fields.get("text") or b""):
        return False
    return not any("json" in message.text.lower() for message in conversation.messages[: conversation.lead])
