"""The short form of an old step: what was done, how it ended, and none of the bulk."""

import re
from collections.abc import Collection
from typing import Any

from middleware.codec import Json, dumps
from middleware.cuts import reduce
from middleware.history.conversation import Conversation
from middleware.steps.action import STRING_LITERAL, command_span, parsed, unquoted
from middleware.steps.shell import with_bodies
from middleware.steps.uses import Place, Use, results_of
from middleware.text.tokens import Tokenizer
from middleware.wire.message import Message

_AGAIN = "[That earlier output was removed from this conversation, so here it is again:]"
_SMALLEST_STUBBED = 80
_SUBJECT_TOKENS = 24
_LAST_LINES, _LINE_TOKENS = 3, 30
_FILE_ENDING_TOKENS = 16
_THOUGHT_TOKENS = 40
#: In characters.
_LARGE_ARGUMENTS, _LONG_STRING, _STRING_OPENING = 600, 300, 100
_PATCH_HEADER = re.compile(r"(?m)^(?:\*\*\* [A-Z]|\+\+\+ ).{0,300}")
_MAX_HEADERS, _MAX_DEPTH = 20, 6


def with_stubs(
    conversation: Conversation, uses: list[Use], excerpts: dict[int, str], stale: Collection[int]
) -> Message:
    """A message whose results in `uses` give way to a note.

    By the result's number, `excerpts` holds text that stays, and `stale` those that point at something now gone.
    """
    message, tokenizer = conversation.messages[uses[0].result.message], conversation.tokenizer
    if message.tokens < _SMALLEST_STUBBED and not stale:
        return message
    key = ("stub", tuple(stale), *excerpts.items(), *((use.result.number, use.action) for use in uses))
    if key not in message.derived:
        data, alone = message.data(), len(message.content.results) < 2
        for use in uses if conversation.wire.editable(data) else ():
            number, name = use.result.number, use.action.tool or "command"
            if number in stale:
                subject = tokenizer.head(use.action.subject, _SUBJECT_TOKENS)
                data = conversation.wire.replace_result(data, number, f"[Old {name} output removed. {subject}]")
            elif (tokens := message.tokens if alone else tokenizer.count(use.output)) >= _SMALLEST_STUBBED:
                note = _note(tokenizer, use, tokens, excerpts.get(number, ""))
                if tokenizer.count(note) < 0.8 * tokens:
                    data = conversation.wire.replace_result(data, number, note)
        message.derived[key] = None if data == message.data() else reduce.edited(conversation, data)
    return message.derived[key] or message


def with_target(conversation: Conversation, message: Message, number: int, target: Place) -> Message:
    """`message` with the output at `target` added to its result `number`."""
    earlier = conversation.messages[target.message]
    if (key := ("target", number, earlier.id, target.number)) not in message.derived:
        note, output = results_of(message)[number].text, results_of(earlier)[target.number].text
        data = conversation.wire.replace_result(message.data(), number, f"{note}\n{_AGAIN}\n{output}")
        message.derived[key] = reduce.edited(conversation, data)
    longer: Message = message.derived[key]
    return longer


def last_lines(tokenizer: Tokenizer, use: Use, count: int) -> list[str]:
    """The end of the output, led by the line that tells of a failure if that came earlier."""
    evidence, lines = use.outcome.evidence, use.outcome.ending[-count:]
    shown = [] if not evidence or evidence in lines else [tokenizer.head(evidence, _LINE_TOKENS)]
    for text in lines:
        # An error is named at the start of its line; output with no line breaks has its verdict at the end.
        from_start = text == evidence and len(text) < 400
        kept = tokenizer.head(text, 2 * _LINE_TOKENS) if from_start else tokenizer.tail(text, _LINE_TOKENS)
        shown.append(text if kept == text else f"{kept}…" if from_start else f"…{kept}")
    return shown


def _note(tokenizer: Tokenizer, use: Use, tokens: int, excerpt: str) -> str:
    action, size = use.action, f"{len(use.output.splitlines())} lines, {tokens} tokens"
    subject = tokenizer.head(action.subject, _SUBJECT_TOKENS)
    note = f"[Old {action.tool or 'command'} output removed ({size}). {subject}{'…' * (subject != action.subject)}"
    note += f" -> {use.outcome}."
    if excerpt:
        return f"{note} It came with these instructions:]\n{excerpt}"
    ending = "\n".join(last_lines(tokenizer, use, _LAST_LINES))
    if "read" in action.purposes and use.outcome.verdict != "failed":
        ending = tokenizer.tail(ending, _FILE_ENDING_TOKENS)
    return f"{note} It ended:\n{ending}]" if ending else f"{note}]"


def with_small_calls(conversation: Conversation, index: int, whole: Collection[int]) -> Message:
    """A message whose calls have lost their long strings, but for the numbers in `whole`."""
    message = conversation.messages[index]
    calls = enumerate(message.content.calls)
    large = [(n, call.arguments) for n, call in calls if n not in whole and len(call.arguments) > _LARGE_ARGUMENTS]

    def change(data: Json) -> Json:
        for number, arguments in large:
            if (shorter := _small_arguments(arguments)) != arguments:
                data = conversation.wire.replace_arguments(data, number, shorter) or data
        return data

    return reduce.changed_once(conversation, message, ("calls", *whole), change) if large else message


def with_short_command(conversation: Conversation, index: int) -> Message:
    """A text agent's step: the start of its reasoning, and its command."""
    message = conversation.messages[index]

    def change(data: Json) -> Json:
        if (span := command_span(message.text)) is None or not conversation.wire.editable(data):
            return data
        thought = message.text[: span[0]].strip()
        opening = conversation.tokenizer.leading_sentences(thought.partition("```")[0], _THOUGHT_TOKENS).strip()
        fence, _, command = message.text[span[0] : span[1] - len("```")].partition("\n")
        command = _small_arguments(command.rstrip()) if len(command) > _LARGE_ARGUMENTS else command.rstrip()
        text = f"{opening}{' […]' * (opening != thought)}\n\n{fence}\n{command}\n```"
        return conversation.wire.replace_text(data, text.lstrip(), keep_media=True)

    return message if message.tokens < _SMALLEST_STUBBED else reduce.changed_once(conversation, message, "step", change)


def _small_arguments(arguments: str) -> str:
    value = parsed(arguments)
    if not isinstance(value, str):
        return dumps(_small_value(value, _MAX_DEPTH)).decode()
    if arguments.lstrip().startswith("{"):
        return arguments  # broken JSON, which the result will have complained of
    if "tools." in arguments and not arguments.startswith("***"):
        return STRING_LITERAL.sub(_small_literal, arguments)
    return _small_text(arguments)


def _small_value(value: Any, depth: int) -> Any:
    if isinstance(value, str):
        return _small_text(value)
    if depth and isinstance(value, dict):
        return {key: _small_value(item, depth - 1) for key, item in value.items()}
    return [_small_value(item, depth - 1) for item in value] if depth and isinstance(value, list) else value


def _small_literal(literal: re.Match[str]) -> str:
    return literal[0] if len(literal[0]) < _LONG_STRING else dumps(_small_text(unquoted(literal[0]))).decode()


def _small_text(text: str) -> str:
    if len(text) < _LONG_STRING:
        return text
    if len(command := with_bodies(text, lambda body: _elided(body) + "\n" if len(body) > _LONG_STRING else body)) < min(
        len(text), 2 * _LARGE_ARGUMENTS
    ):
        return command
    return _elided(text)


def _elided(text: str) -> str:
    """Its opening; of a patch, the lines that name its files."""
    marker = f"[… {len(text)} characters in all; the rest was removed from this old call …]"
    if headers := _PATCH_HEADER.findall(text)[:_MAX_HEADERS]:
        ends = headers[-1].startswith("*** End")
        return "\n".join([*headers[: len(headers) - ends], marker, *headers[len(headers) - ends :]])
    return f"{text[:_STRING_OPENING]} {marker}"
