"""Pairs each result with the call behind it."""

from typing import NamedTuple

from middleware.history.conversation import Conversation
from middleware.steps.action import Action, of_call, of_text
from middleware.steps.outcome import Outcome, outcome_of
from middleware.steps.tools import ToolNames
from middleware.wire.message import Message, ToolCall, ToolResult

#: The number of a message's own words, as against its calls and results.
TEXT = -1
_NUMBERS = "call numbers by id"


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


def results_of(message: Message) -> tuple[ToolResult, ...]:
    return message.content.results or (ToolResult("", message.text),)


def uses_in(conversation: Conversation, index: int, names: ToolNames) -> list[Use]:
    """One for each result in message `index`."""
    message = conversation.messages[index]
    uses = []
    for number, result in enumerate(results_of(message)):
        place, call = _caller(conversation, index, result.call_id)
        if call is None and message.role == "tool":
            action = Action(message.content.name, "")
        else:
            action = _action(conversation.messages[place.message], call, names)
        if (key := (action, number)) not in message.derived:
            message.derived[key] = outcome_of(action, result.text, result.failed)
        uses.append(Use(place, Place(index, number), action, message.derived[key], result.text))
    return uses


def _caller(conversation: Conversation, index: int, call_id: str) -> tuple[Place, ToolCall | None]:
    """Ids repeat across turns, so only the result's own exchange is searched."""
    messages, start = conversation.messages, conversation.unit_of(index).start
    for earlier in range(start, index) if messages[index].role == "tool" else ():
        if calls := messages[earlier].content.calls:
            if _NUMBERS not in messages[earlier].derived:
                messages[earlier].derived[_NUMBERS] = {call.id: number for number, call in enumerate(calls)}
            if (number := messages[earlier].derived[_NUMBERS].get(call_id)) is not None:
                return Place(earlier, number), calls[number]
    speakers = (earlier for earlier in range(index - 1, start - 1, -1) if messages[earlier].role == "assistant")
    return Place(next(speakers, index)), None


def _action(message: Message, call: ToolCall | None, names: ToolNames) -> Action:
    if (key := (names, call)) not in message.derived:
        message.derived[key] = of_call(call.name, call.arguments, names) if call else of_text(message.text, names)
    action: Action = message.derived[key]
    return action
