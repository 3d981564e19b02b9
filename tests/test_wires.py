"""Edits to single messages, in each wire format."""

import pytest

from middleware.wire import CHAT, RESPONSES
from tests.support.conversations import calls

CUSTOM = {"id": "a", "type": "custom", "custom": {"name": "apply_patch", "input": "*** Begin Patch"}}


@pytest.mark.parametrize(
    ("wire", "message"),
    [
        (CHAT, calls("a", "b", reasoning_content="Hm.")),
        (CHAT, {"role": "assistant", "tool_calls": [CUSTOM]}),
        (CHAT, {"role": "assistant", "function_call": {"name": "read", "arguments": "{}"}}),
        (RESPONSES, {"type": "function_call", "call_id": "a", "name": "read", "arguments": "{}"}),
        (RESPONSES, {"type": "custom_tool_call", "call_id": "a", "name": "exec", "input": "ls"}),
    ],
)
def test_only_the_named_calls_arguments_are_replaced(wire, message):
    *others, last = wire.read(message).calls
    changed = wire.replace_arguments(message, len(others), '{"path":"x"}')
    assert wire.read(changed).calls == (*others, last._replace(arguments='{"path":"x"}'))
    assert (changed.keys(), wire.read(message).calls[-1]) == (message.keys(), last)


@pytest.mark.parametrize(
    ("on_first_call", "on_message"),
    [
        ({"extra_content": {"google": {"thought_signature": "s"}}}, {}),
        ({"provider_specific_fields": {"thought_signature": "s"}}, {}),
        ({"id": "a__thought__s"}, {}),
        ({}, {"reasoning_details": [{"type": "reasoning.encrypted", "format": "google-gemini-v1", "data": "s"}]}),
    ],
)
def test_a_signed_batch_keeps_its_arguments(on_first_call, on_message):
    message = calls("a", "b", **on_message)
    message["tool_calls"][0] |= on_first_call
    assert CHAT.replace_arguments(message, 1, "{}") is None
