"""`auto`. What earlier turns chose is read from the history itself, so it follows edits and needs no session."""

from dataclasses import dataclass, field
from typing import NamedTuple

from middleware.codec import Json
from middleware.history.conversation import Conversation
from middleware.layers.needs import Brief, ChoiceNeed, Gathered, Need, PassagesNeed, TaskNeed
from middleware.prices import Prices
from middleware.routing.modes import AUTO, Mode, Modes
from middleware.routing.rules import Routing, Rule
from middleware.routing.spoken import spoken_mode
from middleware.text.intent import compares, refers_back
from middleware.text.text_protocol import STEADY_RUN

_DOCUMENT_TOKENS = 1600
_NEARLY_FULL = 0.9
_PASSAGES_WEIGHED = 4
# A conversation is an agent's when tool results reach the first share of its history, and a chat again below
# the second. The gap between them stops flapping.
_AGENT_SHARE, _CHAT_SHARE = 0.3, 0.15


@dataclass(frozen=True, slots=True)
class Route:
    mode: Mode
    reason: str
    #: Set when the mode was inferred: history stays whole up to this many tokens.
    whole_until: int | None = None
    signals: Json = field(default_factory=dict)
    #: What to fetch before this choice is final.
    needs: tuple[Need, ...] = ()


def early_needs(mode: Mode, brief: Brief) -> tuple[Need, ...]:
    """What a mode's layers ask for before the cut, and what `auto` routes by."""
    needs = [need for layer in mode.layers for need in layer.early_needs(brief)]
    if mode.name == AUTO:
        if brief.collections:
            needs.append(PassagesNeed(brief.collections))
        if brief.expects_tasks and TaskNeed(always=True) not in needs:
            needs.append(TaskNeed(always=False))
    return tuple(needs)


class _Held(NamedTuple):
    """A rule's choice, made at the start of turn number `turn`."""

    rule: Rule
    confidence: float
    matched: str
    turn: int


class _Earlier(NamedTuple):
    spoken: str | None = None
    held: _Held | None = None
    document: bool = False
    agent: bool = False
    result_tokens: int = 0
    turns: int = 0


class Router:
    def __init__(self, modes: Modes, routing: Routing) -> None:
        self._modes = modes
        self._routing = routing

    def spoken(self, conversation: Conversation) -> Route | None:
        name = self._earlier(conversation).spoken
        return Route(self._modes[name], "the user asked for it") if name else None

    def route(self, conversation: Conversation, gathered: Gathered, prices: Prices, budget: int) -> Route:
        routing, earlier = self._routing, self._earlier(conversation)
        history = conversation.tokens(conversation.lead, len(conversation))
        base = self._modes["agent" if earlier.agent else routing.default]
        long_chat = routing.turns is not None and len(conversation.turns) > routing.turns and not earlier.agent
        whole_until = None if long_chat else routing.threshold
        trimming = long_chat or history > min(routing.threshold, budget - conversation.totals[conversation.lead])
        signals: Json = {"history_tokens": history, "turns": len(conversation.turns)}
        if earlier.agent:
            signals["tool_results"] = len(conversation.results)
        if history > _NEARLY_FULL * min(routing.threshold, budget):
            signals["budget_nearly_full"] = True

        def over_base(name: str, reason: str) -> Route:
            mode = self._modes[name].over(base)
            return Route(mode, reason, whole_until, signals, _own_collections(mode, gathered))

        if gathered.task is not None and gathered.task.unfinished:
            return over_base("task", f"the task {gathered.task.task!r} is unfinished")
        if (held := earlier.held) and earlier.turns - held.turn <= routing.cooldown:
            signals["rule_confidence"] = round(held.confidence, 2)
            age = earlier.turns - held.turn
            reason = f"rule: {held.matched}" + (f", held by the cooldown for {age} turns" if age else "")
            mode = self._modes[held.rule.mode]
            if held.rule.trim and self._trim_pays(conversation, mode, held, prices):
                return Route(mode, reason, None, signals, _own_collections(mode, gathered))
            return over_base(mode.name, reason)
        if gathered.choice:
            return over_base(gathered.choice, "the classifier chose it")

        votes = self._votes(conversation, gathered, earlier, trimming)
        signals.update({reason: round(confidence, 2) for confidence, _, reason in votes})
        confidence, name, reason = max(votes, default=(0.0, "", ""))
        if name and confidence >= routing.confidence:
            return over_base(name, reason)
        reason = "tool traffic" if earlier.agent else "a long chat"
        reason = f"{reason} past {routing.turns} turns" if long_chat else f"{reason} past the threshold"
        unsure = (ChoiceNeed(tuple(name for _, name, _ in votes)),) if votes and routing.classifier else ()
        return Route(base, reason, whole_until, signals, unsure + _own_collections(base, gathered))

    def _votes(
        self, conversation: Conversation, gathered: Gathered, earlier: _Earlier, trimming: bool
    ) -> list[tuple[float, str, str]]:
        """While history is whole, only passages add anything, so nothing else gets a vote."""
        votes = []
        if earlier.agent and trimming:
            return []
        if gathered.passages:
            best = max(passage.match for passage in gathered.passages[:_PASSAGES_WEIGHED])
            match = best / max(self._routing.knowledge_match, 1e-9)
            votes.append((min(match * self._routing.confidence, 0.85), "rag", "a knowledge-base match"))
        if not trimming:
            return votes
        question = conversation.question
        if earlier.document:
            votes.append((0.5, "document_qa", "an attached document"))
        if refers_back(question):
            votes.append((0.8, "lookback", "a back-reference"))
        if compares(question):
            votes.append((0.7, "compare", "a comparison"))
        return votes

    def _trim_pays(self, conversation: Conversation, mode: Mode, held: _Held, prices: Prices) -> bool:
        """Switching away and back rewrites the short prompt and then the whole one."""
        history = conversation.tokens(conversation.lead, conversation.turns[held.turn - 1])
        kept = min(mode.recent.limit or history, history)
        whole, short = prices.at(history), prices.at(kept)
        saved = (history * whole.read - kept * short.read) * (self._routing.cooldown + 1)
        return kept == history or saved >= kept * (short.write - short.read) + history * (whole.write - whole.read)

    def _earlier(self, conversation: Conversation) -> _Earlier:
        def advance(state: _Earlier, start: int) -> _Earlier:
            for index in range(start, len(conversation)):
                if conversation.opens_turn(index):
                    state = self._after_turn(state, conversation, index)
                    if state.agent and _tool_share(state, conversation, index) < _CHAT_SHARE:
                        state = state._replace(agent=False)
                elif conversation.is_result(index):
                    state = state._replace(result_tokens=state.result_tokens + conversation.messages[index].tokens)
                    mostly_tools = _tool_share(state, conversation, index + 1) >= _AGENT_SHARE
                    if mostly_tools and not state.agent and not _may_be_pasted(conversation, index):
                        state = state._replace(agent=True)
            return state

        return conversation.fold(self, _Earlier(), advance)

    def _after_turn(self, state: _Earlier, conversation: Conversation, index: int) -> _Earlier:
        routing, message, turn = self._routing, conversation.messages[index], state.turns + 1
        spoken, held = state.spoken, state.held
        if (said := spoken_mode(message.text, routing, self._modes)) is not None:
            spoken, held = (None if said == AUTO else said), None
        for rule in routing.rules:
            if (found := rule.match(message.text)) and found[0] >= routing.confidence:
                if held is None or held.rule.mode == rule.mode or turn - held.turn > routing.cooldown:
                    held = _Held(rule, *found, turn)
                break
        document = state.document or message.tokens > _DOCUMENT_TOKENS
        return _Earlier(spoken, held, document, state.agent, state.result_tokens, turn)


def _own_collections(mode: Mode, gathered: Gathered) -> tuple[Need, ...]:
    """`rag` that a rule chose searches its default, as it does when it is named."""
    if mode.name != "rag" or gathered.collections:
        return ()
    return early_needs(mode, Brief(mode.definition.collections, expects_tasks=False))


def _may_be_pasted(conversation: Conversation, index: int) -> bool:
    """Output in a user message shows an agent only once it has come several times in a row."""
    steps = (index - conversation.turn_of(index)) // 2
    return conversation.messages[index].role == "user" and steps < STEADY_RUN


def _tool_share(state: _Earlier, conversation: Conversation, end: int) -> float:
    return state.result_tokens / conversation.tokens(conversation.lead, end)
