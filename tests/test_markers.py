"""Where cache markers go, and where they must not."""

import pytest

from gateway.config import build_config
from gateway.engine.offline import Offline
from middleware.codec import dumps, loads
from tests.support import rules
from tests.support.conversations import TOOLS, assistant, calls, chat, prose, result, system, user

LONG_SYSTEM = system(prose(1200, "system"))
QUESTION = user("Go on.")


def marked(messages):
    return [index for index, message in enumerate(messages) if rules.markers(message)]


async def test_markers_sit_at_the_system_prompt_and_the_end_of_the_stable_history(start, upstream):
    gateway = await start(cache_markers="cache_control")
    await gateway.chat([LONG_SYSTEM, *chat(3), QUESTION], "sliding")
    assert marked(upstream.last.messages) == [0, 7]
    part = {"type": "text", "text": "Go on.", "cache_control": {"type": "ephemeral"}}
    assert upstream.last.messages[7]["content"] == [part]


async def test_this_turns_additions_come_after_the_last_marker(start, upstream):
    gateway = await start(cache_markers="breakpoint")
    await gateway.chat([LONG_SYSTEM, *chat(90), user("What did I say about the violin?")], "layered", 5000)
    sent = upstream.last.messages
    assert 'kind="recall"' in sent[-1]["content"]
    assert marked(sent) == [0, 1, len(sent) - 2]  # the second is where the record ends
    assert sent[0]["content"][0]["prompt_cache_breakpoint"] == {"mode": "explicit"}


@pytest.mark.parametrize(
    ("messages", "fields", "mode"),
    [
        ([system(), *chat(3), QUESTION], {}, "sliding"),
        ([user(prose(2000, "lone question"))], {}, "sliding"),
        ([LONG_SYSTEM, *chat(3), QUESTION], {}, "off"),
        ([LONG_SYSTEM, *chat(3), QUESTION], {"tools": [{**TOOLS[0], "cache_control": {}}]}, "sliding"),
        ([LONG_SYSTEM, user([{"type": "text", "text": "Hi", "cache_control": {}}])], {}, "sliding"),
    ],
    ids=["too short", "cannot pay back", "off", "client marked a tool", "client marked a message"],
)
async def test_no_marker_is_added(start, upstream, messages, fields, mode):
    gateway = await start(cache_markers="cache_control")
    await gateway.chat(messages, mode, **fields)
    assert upstream.last.messages == messages


async def test_a_window_that_slides_every_turn_marks_only_the_system_prompt(start, upstream):
    gateway = await start(
        cache_markers="cache_control", modes={"last": {"layers": {"recent": {"turns": 2, "exact": True}}}}
    )
    await gateway.chat([LONG_SYSTEM, *chat(5), QUESTION], "last")
    assert marked(upstream.last.messages) == [0]


async def test_only_text_that_is_not_empty_is_marked(start, upstream):
    gateway = await start(cache_markers="cache_control")
    thinking = assistant([{"type": "text", "text": "Let me look."}, {"type": "thinking", "thinking": "Hm."}])
    await gateway.chat([LONG_SYSTEM, QUESTION, {**calls("a"), **thinking}, result("a", "")], "sliding")
    assert marked(upstream.last.messages) == [0, 2]
    assert marked(upstream.last.messages[2]["content"]) == [0]


@pytest.mark.parametrize(
    ("url", "model", "form", "cache_key"),
    [
        ("https://api.openai.com/v1", "gpt-4o", None, True),
        ("https://api.openai.com/v1", "gpt-5.6", "prompt_cache_breakpoint", True),
        ("https://openrouter.ai/api/v1", "anthropic/claude-sonnet-4.5", "cache_control", False),
        ("https://api.anthropic.com/v1", "claude-sonnet-4-5", None, False),
        ("https://api.groq.com/openai/v1", "llama-3.3-70b-versatile", None, False),
        ("https://example.openai.azure.com", "DeepSeek-V3", None, False),
        ("http://127.0.0.1:9/v1", "claude-sonnet-4-5", None, False),
    ],
)
async def test_each_provider_gets_only_what_it_accepts(url, model, form, cache_key):
    offline, sent = Offline(build_config({"upstream": url})), []  # offline: nothing is called
    for turns in (90, 91):
        body = dumps({"model": model, "messages": [LONG_SYSTEM, *chat(turns), QUESTION]})
        sent.append((await offline.rewrite(offline.call("sliding"), body))[0].prompt.body())
    found = [name for name in ("cache_control", "prompt_cache_breakpoint") if name.encode() in sent[0]]
    assert found == [form] * bool(form)
    first, second = (loads(body).get("prompt_cache_key") for body in sent)
    assert (first is not None, first) == (cache_key, second)
