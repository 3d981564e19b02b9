"""The Responses API gets the same modes, markers, logs and dry runs as Chat Completions."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.common import offline
from middleware.codec import dumps
from middleware.wire import RESPONSES
from tests.support import rules
from tests.support.conversations import TOOLS, assistant, calls, chat, prose, result, system, tool_loop, user
from tests.support.gateway import context_headers
from tests.support.items import as_items, as_tools
from tests.support.upstream import error

HELLO = [user("Hello")]
MODES = ["full", "sliding", "summary", "rag", "layered", "agent", "task", "auto", "code"]


async def respond(gateway, items, mode=None, budget=None, session=None, **fields):
    create, headers = gateway.client.responses.with_raw_response.create, context_headers(mode, budget, session)
    return await create(**{"model": "gpt-4o", **fields}, extra_body={"input": items}, extra_headers=headers)


@pytest.mark.parametrize("history", ['"Hello"', '[ {"role":"user","content":"caf\\u00e9"} ]'])
async def test_a_short_request_goes_as_the_bytes_that_came(gateway, upstream, history):
    body = f'{{ "model":"gpt-4o", "input":{history}, "x-vendor":1.10 }}'.encode()
    response = await gateway.http.post("/v1/responses", data=body)
    assert (response.status, upstream.last.raw, upstream.last.path) == (200, body, "/v1/responses")


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("mode", MODES)
async def test_every_mode_fits_the_budget_and_is_logged(gateway, upstream, mode, stream):
    items = as_items([system(), *chat(30), user("Read them."), *tool_loop(12), assistant("Done."), *HELLO], True)
    response = await respond(gateway, items, mode, 2000, stream=stream, instructions="Be brief.")
    answer = [event async for event in response.parse()][-1].response if stream else response.parse()
    assert answer.output_text == "OK."
    sent = upstream.last.messages
    assert rules.text_of(sent[0]).startswith(system()["content"]) and rules.text_of(sent[-1]).endswith("Hello")
    assert upstream.last.body["instructions"] == "Be brief."
    assert answer.usage.input_tokens <= 2000
    (row,) = await gateway.logs()
    assert (row["messages_before"], row["messages_after"]) == (len(items), len(sent))
    assert (row["prompt_tokens"], row["completion_tokens"]) == (answer.usage.input_tokens, answer.usage.output_tokens)
    assert row["status"] == 200 and row["ttft_ms"] is not None


async def test_a_dry_run_shows_the_items_that_would_go(gateway, upstream):
    body = {"model": "gpt-4o", "input": as_items([*chat(60), *HELLO], True)}
    headers = context_headers("sliding", 1000)
    dry = await gateway.http.post("/v1/responses", json=body, headers={**headers, "X-Context-Dry-Run": "true"})
    assert not upstream.chats
    await gateway.http.post("/v1/responses", json=body, headers=headers)
    assert (await dry.json())["request"] == upstream.last.body != body


async def test_summaries_work_on_an_upstream_with_only_this_api(gateway, upstream):
    upstream.on_own_call = lambda request, _: None if request.path == "/v1/responses" else error("No such route.", 404)
    items = as_items([*chat(60), *HELLO])
    await respond(gateway, items, "summary", 2000)
    await gateway.settle()
    await respond(gateway, items, "summary", 2000)
    assert "Summary number" in rules.text_of(upstream.last.messages[0])
    assert all(seen.body["store"] is False for seen in upstream.own_calls)


async def test_recall_brings_back_an_old_item(gateway, upstream):
    history = [*chat(20), user("My locker code is zebra seven."), assistant("Noted."), *chat(120, seed=1)]
    await respond(gateway, as_items([*history, user("What was my locker code again?")]), "layered", 4000)
    assert "zebra seven" in upstream.last.text and len(upstream.last.messages) < 120


@pytest.mark.parametrize("held", [{"previous_response_id": "resp_0"}, {"conversation": "conv_0"}])
@pytest.mark.parametrize("mode", ["sliding", "layered", "agent", "auto", "task"])
async def test_history_held_upstream_is_never_cut_and_the_log_says_why(gateway, upstream, held, mode):
    upstream.strict = False
    for items in (as_items([result("c0", prose(300, 0))]), as_items([*chat(30), *HELLO]), "Hello"):
        await respond(gateway, items, mode, 1000, **held)
        assert upstream.last.body == {"model": "gpt-4o", **held, "input": items}
    assert all("held upstream" in row["reason"] for row in await gateway.logs())
    assert not upstream.own_calls


async def test_history_held_upstream_still_gets_this_turns_context(gateway, upstream):
    await gateway.http.patch("/gateway/sessions/s/task", json={"slots": {"city": "Oslo"}})
    await respond(gateway, "Book it.", "task", session="s", previous_response_id="resp_0")
    assert "Oslo" in upstream.last.text and upstream.last.text.endswith("Book it.")
    assert upstream.last.body["previous_response_id"] == "resp_0"


@pytest.mark.parametrize(("form", "field"), [("breakpoint", "prompt_cache_breakpoint"), ("cache_control",) * 2])
async def test_markers_go_on_input_text_only(start, upstream, form, field):
    gateway = await start(cache_markers=form)
    await respond(gateway, as_items([system(prose(1200, 0)), *chat(2), *HELLO, *tool_loop(2)], True), "full")
    marked = [item for item in upstream.last.messages if rules.markers(item)]
    assert marked == [upstream.last.messages[0], upstream.last.messages[-1]]
    for item in marked:
        (part,) = item.get("content") or item["output"]
        assert part["type"] == "input_text" and field in part


@pytest.mark.parametrize(
    "item",
    [
        {"type": "compaction", "id": "cmp_1", "encrypted_content": "opaque"},
        {"type": "item_reference", "id": "msg_1"},
        {"type": "additional_tools", "role": "developer", "tools": []},
        {"type": "configuration_update", "reasoning": {"effort": "low"}},
        {"type": "invented_next_year", "data": [1.5, None]},
    ],
)
@pytest.mark.parametrize("place", [0, 5])
async def test_items_that_the_gateway_cannot_read_outlive_a_cut(gateway, upstream, item, place):
    items = as_items([*chat(60), *HELLO])
    await respond(gateway, [*items[:place], item, *items[place:]], "sliding", 1000)
    assert item in upstream.last.messages and len(upstream.last.messages) < 40


async def test_items_that_come_with_every_turn_leave_with_it(gateway, upstream):
    reminder = {"type": "current_time_reminder", "id": "t", "current_time": "2026-01-01T00:00:00Z"}
    items = [item for turn in range(60) for item in (user(prose(30, turn)), reminder, assistant("Yes."))]
    response = await respond(gateway, [*items, *HELLO], "sliding", 1000)
    assert int(response.headers["X-Context-Tokens-After"]) <= 1000


async def test_a_patch_counts_towards_the_budget(gateway, upstream):
    items = [user("Fix it.")]
    for step in range(20):
        operation = {"type": "update_file", "path": "a.txt", "diff": prose(300, step)}
        items += [{"type": "apply_patch_call", "call_id": f"p{step}", "operation": operation}]
        items += [{"type": "apply_patch_call_output", "call_id": f"p{step}", "status": "completed"}]
    await respond(gateway, items, "agent", 2000)
    assert rules.count(json.dumps(upstream.last.messages)) < 2500


async def test_a_program_stays_whole_with_the_calls_that_it_made(gateway, upstream):
    items = [user("Go.")]
    for step in range(12):
        items += [{"type": "program", "call_id": f"p{step}", "code": "run()", "fingerprint": "f"}]
        items += as_items(tool_loop(3, 60, seed=step))
        items += [{"type": "program_output", "call_id": f"p{step}", "result": "ok", "status": "completed"}]
    for budget in range(900, 1500, 70):
        await respond(gateway, items, "sliding", budget)
        assert upstream.last.messages[1]["type"] == "program" and len(upstream.last.messages) < len(items) / 2


async def test_an_overflow_is_retried_smaller(gateway, upstream):
    upstream.window = 3000
    assert (await respond(gateway, as_items([*chat(80), *HELLO], True), "full")).status_code == 200
    assert len(upstream.chats) == 2


async def test_the_routes_around_a_response_pass_through(gateway, upstream):
    for method, path in (("GET", "resp_1"), ("POST", "resp_1/cancel"), ("POST", "compact"), ("POST", "input_tokens")):
        await gateway.http.request(method, f"/v1/responses/{path}")
        assert (upstream.others[-1].method, upstream.others[-1].path) == (method, f"/v1/responses/{path}")


@settings(max_examples=60)
@given(
    turns=st.lists(st.lists(st.integers(1, 3), max_size=5), min_size=1, max_size=8),
    mode=st.sampled_from(MODES),
    budget=st.integers(100, 3000),
    reasoning=st.booleans(),
)
async def test_reasoning_calls_and_outputs_stay_together_at_any_budget(turns, mode, budget, reasoning):
    messages = [system()]
    for number, steps in enumerate(turns):
        messages.append(user(prose(40, number)))
        for parallel in steps:
            ids = [f"c{place}" for place in range(parallel)]
            messages += [calls(*ids, content="Reading." * (parallel % 2)), *(result(id, prose(120, id)) for id in ids)]
        messages += [assistant(prose(40, -number))] * (number < len(turns) - 1)
    items, gateway = as_items(messages, reasoning), offline()
    body = dumps({"model": "gpt-4o", "input": items, "tools": as_tools(TOOLS)})
    rewrite, _ = await gateway.rewrite(gateway.call(mode, budget), body, RESPONSES)
    sent = json.loads(rewrite.prompt.body())["input"]
    assert rewrite.mode != "off" and rules.responses_problem(sent) is None
    assert rules.text_of(sent[-1]).endswith(rules.text_of(items[-1]))
