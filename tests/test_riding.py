"""The summary call that repeats the cached prompt."""

import pytest
from aiohttp import web

from tests.support import rules
from tests.support.conversations import TOOLS, assistant, chat, prose, requests_of, system, user
from tests.support.memory import block, converse
from tests.support.upstream import completion

HISTORY = [system(), *chat(45, words=100)]


def rides(call, upstream):
    start = call.messages[:-1]
    return bool(start) and any(seen.messages[: len(start)] == start for seen in upstream.chats)


async def test_the_call_repeats_a_forwarded_prompt_with_its_tools(gateway, upstream):
    await converse(gateway, HISTORY, "summary", 4000, tools=TOOLS, stop=["\n"], n=1)
    assert len(upstream.own_calls) >= 2
    for call in upstream.own_calls:
        assert rides(call, upstream)
        assert (call.body["model"], call.body["tools"], call.messages[-1]["role"]) == ("gpt-4o", TOOLS, "user")
        assert {"stop", "n", "stream"}.isdisjoint(call.body)
    assert "Summary number 1." in upstream.own_calls[1].text
    assert "Summary number" in block(upstream.last, "summary")


@pytest.mark.parametrize(
    "fields",
    [
        {"response_format": {"type": "json_object"}},
        {"tools": TOOLS, "tool_choice": "required"},
        {"tools": [{"type": "web_search"}]},
    ],
)
async def test_it_does_not_where_the_request_would_shape_the_reply_or_run_a_tool(gateway, upstream, fields):
    await converse(gateway, HISTORY[:50], "summary", 4000, **fields)
    assert upstream.own_calls
    assert all(len(call.messages) == 1 and fields.keys().isdisjoint(call.body) for call in upstream.own_calls)


async def test_a_model_that_answers_with_no_text_is_asked_afresh(gateway, upstream):
    upstream.on_own_call = lambda _, seen: web.json_response(completion(None)) if seen.messages[1:] else "Afresh."
    await converse(gateway, HISTORY[:50], "summary", 4000, tools=TOOLS)
    assert block(upstream.last, "summary").endswith("Afresh.\n")


async def test_layered_buys_a_summary_only_where_the_cut_repays_it(gateway, upstream):
    history = [system(), *(m for n in range(260) for m in (user(prose(10, n)), assistant(prose(150, -n))))]
    await converse(gateway, history[:101], "layered", 4000)
    assert upstream.own_calls == []
    assert not any(row["warning"] for row in await gateway.logs())
    assert (await gateway.dry_run(history[:100], "layered", 4000))["decisions"]["summary"][
        "state"
    ] == "not worth its price"

    await converse(gateway, history, None, None)
    assert upstream.own_calls
    assert all(rides(call, upstream) for call in upstream.own_calls)
    assert upstream.last.text.index('kind="record"') < upstream.last.text.index("Summary number")


async def test_arguments_written_out_again_find_the_same_summary(gateway, upstream):
    for arguments in ('{"city": "Zürich", "n": 1}', '{"n":1,"city":"Z\\u00fcrich"}'):
        call = {"id": "a", "type": "function", "function": {"name": "read", "arguments": arguments}}
        exchange = [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": "a", "content": "x"}]
        await gateway.chat([user("Look."), *exchange, assistant("Seen."), *chat(40), user("Go on.")], "summary", 2500)
        assert "Summary number 1." in upstream.last.text
    assert len(upstream.own_calls) == 1


async def test_the_repeated_part_is_marked_where_the_client_marks_only_its_latest_message(start, upstream):
    gateway = await start(cache_markers="cache_control")
    for messages in requests_of(HISTORY[:60]):
        latest = user([{"type": "text", "text": messages[-1]["content"], "cache_control": {"type": "ephemeral"}}])
        await gateway.chat([*messages[:-1], latest], "summary", 4000)
        await gateway.settle()
    assert [rules.markers(call.messages[-2]) for call in upstream.own_calls[:1]] == [1]
