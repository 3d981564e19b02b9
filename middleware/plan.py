"""The first half of a rewrite: share out the budget and place the cut. What is gathered depends on it."""

from dataclasses import dataclass

from middleware.budget import Claim, ceiling, share
from middleware.layers.base import JOIN_TOKENS, Layer
from middleware.layers.facts import Facts
from middleware.modes import Mode
from middleware.pins import Pinned, Pins, find_pinned
from middleware.prices import Prices
from middleware.request import Request
from middleware.scene import Derived, Gathered, Scene
from middleware.window import Planner, Room, Window

JSON_REMINDER = "Reply in JSON."
CLEARED = "cleared at a topic switch"
_FACTS_AFTER_CLEARING = Facts(limit=300, floor=160)
_UNLIMITED = 1 << 40
# Room is worked out in steps, so that a clock in the system prompt does not move the cuts.
_ROOM_STEP = 32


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


@dataclass(slots=True)
class Plan:
    request: Request
    mode: Mode
    terms: Terms
    budget: int
    #: The active layers with their shares, highest priority first.
    shares: list[tuple[Layer, int]]
    instruction: str
    #: Providers demand the word "json" in some message, and a cut may remove the only mention.
    needs_json_reminder: bool
    pinned: Pinned
    planner: Planner
    scene: Scene


def make_plan(request: Request, mode: Mode, terms: Terms, gathered: Gathered, derived: Derived) -> Plan:
    conversation, recent = request.conversation, mode.recent
    budget = min(ceiling(terms.window, request.envelope.reply_tokens), terms.budget or _UNLIMITED)
    instruction = _instruction(request, mode)
    needs_json_reminder = _wants_json_mention(request)
    fixed = request.overhead + conversation.totals[conversation.lead]
    for text in ("" if mode.instruction_per_turn else instruction, JSON_REMINDER * needs_json_reminder):
        fixed += conversation.tokenizer.count(text) + JOIN_TOKENS if text else 0
    exact = budget - fixed
    available = exact - exact % _ROOM_STEP if exact > 16 * _ROOM_STEP else exact

    cautious = terms.whole_until is not None
    layers = [layer for layer in mode.layers if layer.active(gathered)]
    if gathered.cleared and mode.layer(Facts.name) is None:
        layers.append(_FACTS_AFTER_CLEARING)
    limit = recent.limit or max(available, 0)
    claims = [Claim(recent.floor, limit, (cautious and recent.roomy) or limit, recent.priority)]
    for layer in layers:
        wanted = Claim(layer.floor, layer.limit, (cautious and layer.roomy) or layer.limit, layer.priority)
        claims.append(Claim(0, 0, 0, 0) if layer.name in mode.unreserved else wanted)
    history, *granted = share(available, tuple(claims))
    shares = list(zip(layers, granted, strict=True))
    memory = always = always_memory = 0
    for layer, tokens in shares:
        memory += tokens if layer.place == "memory" else 0
        always += 0 if layer.from_history else tokens
        always_memory += tokens if layer.place == "memory" and not layer.from_history else 0

    whole = min(terms.whole_until or limit, available - always)
    if not always and whole == available and conversation.tokens(conversation.lead, len(conversation)) <= exact:
        whole = available = exact  # a request that fits is left alone, to the token
    turns = None if cautious else recent.turn_limit
    room = Room(history, whole, available - always_memory, available - memory, turns)
    pins = terms.pins.plus(mode.definition.pins)
    if recent.truncation == "stub":
        pins = pins.plus(Pins(first=1))
    pinned = find_pinned(conversation, pins)
    planner = Planner(conversation, recent, room, pinned, terms.prices)
    task = gathered.task if mode.layer("task") else None
    if request.envelope.history_is_upstream:
        window = Window(conversation.lead, conversation.lead, "")
        shares = [(layer, tokens) for layer, tokens in shares if layer.place == "turn"]
    else:
        window = _cleared(planner.plan(hold=task.end if task else None), gathered.cleared)
    scene = Scene(conversation, window, gathered, terms.prices, derived, carried(request, pinned, window.start))
    return Plan(request, mode, terms, budget, shares, instruction, needs_json_reminder, pinned, planner, scene)


def carried(request: Request, pinned: Pinned, start: int, thrifty: bool = False) -> dict[int, str]:
    conversation = request.conversation
    if start == conversation.lead:
        return {}
    kept = pinned.before(conversation, start, thrifty)
    turn = conversation.turn_of(start)
    if turn < start and conversation.opens_turn(turn) and turn not in kept:
        kept = dict(sorted({**kept, turn: "opens the turn that the cut falls in"}.items()))
    return kept


def _cleared(window: Window, position: int) -> Window:
    if position <= window.start:
        return window
    upcoming = window.upcoming if (window.upcoming or 0) > position else None
    return Window(position, max(position, window.edge), CLEARED, window.earlier, upcoming)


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
