"""Pairs each result with the call behind it."""

from typing import NamedTuple

from middleware.history.conversation import Conversation
from middleware.steps.action import Action, of_call, of_text
from middleware.steps.outcome import Outcome, outcome_of
from middleware.steps.tools import ToolNames
from middleware.wire.message import Message, ToolCall, ToolResult

#: The number of a message's own words, as against its calls and results.
TEXT = -1


class Place(NamedTuple):
    """One of a message's calls or results. A command or output that was sent as text is number 0."""

    message: int
    number: int = 0


class Use(NamedTuple):
    call: Place
    result: Place
    action: Action
    outcome: Outcome
    output: str


def uses_in(conversation: Conversation, index: int, names: ToolNames) -> list[Use]:
    """One for each result in message `index`."""
    message = conversation.messages[index]
    callers = _callers(conversation, index)
    uses = []
    for number, result in enumerate(message.content.results or (ToolResult("", message.text),)):
        place, call = callers.get(result.call_id) or callers.get("") or (Place(index), None)
        if call is None and message.role == "tool":
            action = Action(message.content.name, "")
        else:
            action = _action(conversation.messages[place.message], call, names)
        if (key := (action, number)) not in message.derived:
            message.derived[key] = outcome_of(action, result.text, getattr(result, "failed", None))
        uses.append(Use(place, Place(index, number), action, message.derived[key], result.text))
    return uses


def _callers(conversation: Conversation, index: int) -> dict[str, tuple[Place, ToolCall | None]]:
    """By call id. Ids repeat across turns, so only the result's own exchange is searched."""
    callers: dict[str, tuple[Place, ToolCall | None]] = {}
    for earlier in range(conversation.unit_of(index).start, index):
        message = conversation.messages[earlier]
        for number, call in enumerate(message.content.calls):
            callers[call.id] = (Place(earlier, number), call)
        if message.role == "assistant" and conversation.messages[index].role == "user":
            callers[""] = (Place(earlier), None)
    return callers


def _action(message: Message, call: ToolCall | None, names: ToolNames) -> Action:
    if (key := (names, call)) not in message.derived:
        message.derived[key] = of_call(call.name, call.arguments, names) if call else of_text(message.text, names)
    action: Action = message.derived[key]
    return action
