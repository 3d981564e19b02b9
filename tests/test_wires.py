"""Reading and editing single messages, in each wire format."""

import asyncio

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.config import build_config
from gateway.engine.offline import Offline
from gateway.reports.explain import original_body
from gateway.store.transcripts import transcript_of
from middleware.codec import dumps, loads
from middleware.wire import CHAT, MESSAGES, RESPONSES
from tests.support.conversations import calls, chat

CONFIG = build_config({"upstream": "http://127.0.0.1:9"})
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


_WORDS = """type text content role user assistant system tool_use tool_result tool_use_id id input source data document
image search_result thinking citations enabled cache_control caller tool_id base64 usage delta message error"""
WORDS = st.sampled_from(_WORDS.split())
JUNK = st.recursive(
    st.one_of(WORDS, st.none(), st.booleans(), st.integers(-1, 1), st.just("Some words. " * 60)),
    lambda inner: st.one_of(st.lists(inner, max_size=3), st.dictionaries(WORDS, inner, max_size=4)),
    max_leaves=8,
)
BLOCKS = st.one_of(
    JUNK, st.builds(lambda kind, rest: {**rest, "type": kind}, WORDS, st.dictionaries(WORDS, JUNK, max_size=3))
)
ENTRIES = st.fixed_dictionaries(
    {
        "role": st.sampled_from(["user", "assistant", "system", None]),
        "content": st.one_of(JUNK, st.lists(BLOCKS, max_size=3)),
    }
)


@settings(max_examples=150)
@given(messages=st.lists(ENTRIES, max_size=6), system=JUNK, mode=st.sampled_from(["agent", "code", "brainstorm"]))
def test_messages_of_any_shape_are_rewritten_and_can_be_put_back(messages, system, mode):
    body = {"model": "claude-sonnet-4-5", "system": system, "messages": [*messages, *chat(2, 100), *messages]}
    offline = Offline(CONFIG)
    call = offline.call(mode, 400)
    prompt = asyncio.run(offline.rewrite(call, dumps(body), MESSAGES))[0].prompt
    assert not any("failed" in warning for warning in call.warnings) and b"gateway:" not in prompt.body()
    assert loads(original_body(transcript_of(prompt, {}))) == body
    MESSAGES.read_answer(dumps(system))
