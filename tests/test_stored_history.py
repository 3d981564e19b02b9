"""Clients that send only the end of their history."""

import json
import random

import pytest
from aiohttp import web

from middleware.wire import CHAT, MESSAGES, RESPONSES
from middleware.wire.replies import reply_messages
from tests.support.conversations import (
    TOOLS,
    assistant,
    calls,
    chat,
    prose,
    requests_of,
    result,
    system,
    tool_loop,
    user,
)
from tests.support.upstream import chunk, completion, error, event, stream
from tests.support.users import turns

STORED = {"X-Context-History": "stored"}


async def send(gateway, messages, session="s", **options):
    return await gateway.chat(messages, session=session, headers=STORED, **options)


@pytest.mark.storage
@pytest.mark.parametrize("mode, last", [("layered", 6), ("summary", 5), (None, 2), ("sliding", 1)])
async def test_the_last_few_messages_get_the_prompts_of_the_whole(start, upstream, mode, last):
    workers, history = [await start(), await start()], chat(25, 60)
    upstream.on_chat = lambda *_: history[len(request)]["content"]
    for number, request in enumerate(requests_of(history)):
        await workers[0].chat([system(), *request], mode, 2000)
        await workers[0].services.jobs.idle()
        whole = upstream.last.body
        response = await send(workers[number % 2], [system(), *request[-last:]], mode=mode, budget=2000)
        assert upstream.last.body == whole
        assert "X-Context-Warning" not in response.headers
    assert len(whole["messages"]) < len(request)


@pytest.mark.parametrize("seed", range(4))
async def test_edits_regenerations_and_tool_calls_fork_as_the_client_does(gateway, upstream, seed):
    rng, history = random.Random(seed), [user("Hello.")]
    last = rng.choice([4, 6, 7])
    for step in range(50):
        await send(gateway, history[-last:], mode="full")
        assert upstream.last.messages == history
        roll, asked = rng.random(), [at for at, message in enumerate(history) if message["role"] == "user"]
        if roll < 0.1:
            continue  # regenerated
        if roll < 0.25 and len(asked) > 3:
            history = [*history[: rng.choice(asked[-2:])], user(f"Edited at {step}.")]
        elif roll < 0.4:
            history = [*history, calls(f"c{step}"), result(f"c{step}", prose(5, step))]
        else:  # the client's copy of an answer is never the logged one
            history = [*history, assistant(prose(5, step)), user(rng.choice(["Go on.", prose(6, -step)]))]


@pytest.mark.parametrize("last", [1, 2, 6])
async def test_a_conversation_that_repeats_itself_loses_no_turn(gateway, upstream, last):
    for request in requests_of(turns("Hi", *["Go on."] * 8)):
        await send(gateway, request[-last:])
        assert upstream.last.messages == request


async def test_a_streamed_tool_call_is_restored_for_its_result(gateway, upstream):
    opening = {"index": 0, "id": "c", "type": "function", "function": {"name": "read", "arguments": '{"n"'}}
    rest = {"index": 0, "function": {"arguments": ': "c"}'}}
    chunks = [chunk({"tool_calls": [opening]}), chunk({"tool_calls": [rest]}), chunk({}, "tool_calls")]
    upstream.on_chat = lambda request, _: stream(request, [*chunks, b"data: [DONE]\n\n"])
    async for _ in (await send(gateway, [user("Read it.")], tools=TOOLS, stream=True)).parse():
        pass
    upstream.on_chat = None
    await send(gateway, [result("c", "Text.")], tools=TOOLS)
    assert upstream.last.messages == [user("Read it."), calls("c"), result("c", "Text.")]


async def test_a_call_that_gets_no_result_and_a_refused_message_do_not_spoil_the_session(gateway, upstream):
    await send(gateway, [user("One.")])
    upstream.on_chat = lambda *_: error("refused")
    with pytest.raises(Exception, match="refused"):
        await send(gateway, [user("Forbidden.")])
    upstream.on_chat = lambda *_: web.json_response(completion(None, "tool_calls", tool_calls=calls("c")["tool_calls"]))
    await send(gateway, [user("Two.")])
    upstream.on_chat = None
    await send(gateway, [user("Three.")])
    assert upstream.last.messages == [*turns("One.", "Two."), assistant("[no reply]"), user("Three.")]


async def test_what_cannot_be_joined_goes_as_it_came_with_a_warning_and_is_continued(gateway, upstream):
    await send(gateway, turns("One.", "Two.", "Three."))
    other = turns("Red.", "Green.", "Blue.", "Black.")
    response = await send(gateway, other[:5])
    assert "does not continue the stored history" in response.headers["X-Context-Warning"]
    assert upstream.last.messages == other[:5]
    await send(gateway, other[-3:])
    assert upstream.last.messages == other


async def test_a_retry_still_tells_what_became_of_the_stored_history(gateway, upstream):
    history = [*chat(30), user("Carry on.")]
    await send(gateway, history[:-2], mode="full")
    upstream.window = 2000
    await send(gateway, history[-3:], mode="full")
    row = (await gateway.logs())[-1]
    assert ("it was retried" in row["warning"], "58 messages were restored" in row["reason"]) == (True, True)
    other = turns(*(prose(100, number) for number in range(500, 530)))
    warning = (await send(gateway, other, mode="full", model="gpt-4o-mini")).headers["X-Context-Warning"]
    assert ("it was retried" in warning, "does not continue the stored history" in warning) == (True, True)


async def test_other_sessions_tenants_dry_runs_and_off_leave_it_alone(gateway, upstream):
    await send(gateway, [user("One.")])
    await send(gateway, [user("Other session.")], session="t")
    await send(gateway, [user("Other tenant.")], key="sk-another-key")
    await send(gateway, [user("Off.")], mode="off")
    assert [len(seen.messages) for seen in upstream.chats] == [1] * 4
    dry = await gateway.dry_run([user("Dry.")], session="s", headers=STORED)
    assert dry["request"]["messages"] == turns("One.", "Dry.")
    await send(gateway, [user("Two.")])
    assert upstream.last.messages == turns("One.", "Two.")


@pytest.mark.parametrize("history, headers", [("stored", {"X-OpenWebUI-Chat-Id": "c"}), ("matched", {})])
async def test_a_setting_serves_clients_without_our_headers(start, upstream, history, headers):
    gateway = await start(history=history)
    for request in requests_of([*chat(4), user("Read."), *tool_loop(3, 10)]):
        await gateway.chat(request[-6:], headers=headers)
        assert upstream.last.messages == request
    await gateway.chat([user("Something else.")])
    assert len(upstream.last.messages) == 1


async def test_the_warning_about_trimming_names_the_header(gateway):
    for request in requests_of(chat(8)):
        response = await gateway.chat(request[-5:])
    assert "X-Context-History: stored" in response.headers["X-Context-Warning"]


@pytest.mark.parametrize("streamed", [False, True])
async def test_responses_are_restored_too(gateway, upstream, streamed):
    for said in ("One.", "Two."):
        headers = {"X-Session-Id": "s", **STORED}
        answer = await gateway.client.responses.create(
            model="gpt-4o", input=said, stream=streamed, extra_headers=headers
        )
        _ = [item async for item in answer] if streamed else answer
    assert upstream.last.text.split() == ["One.", "OK.", "Two."]


async def test_a_clients_markers_do_not_pile_up(gateway, upstream):
    for number in range(7):
        await send(
            gateway, [user([{"type": "text", "text": f"Turn {number}.", "cache_control": {"type": "ephemeral"}}])]
        )
    assert (len(upstream.last.messages), upstream.last.raw.count(b"cache_control")) == (13, 1)


def test_a_stream_of_anthropics_is_put_together():
    blocks = [
        ({"type": "thinking", "thinking": ""}, [{"thinking": "Hm"}, {"thinking": "m."}, {"signature": "sig"}]),
        ({"type": "text", "text": ""}, [{"text": "Read"}, {"text": "ing."}]),
        (
            {"type": "tool_use", "id": "t", "name": "read", "input": {}},
            [{"partial_json": '{"n"'}, {"partial_json": ":1}"}],
        ),
    ]
    events = [{"type": "message_start", "message": {"content": []}}]
    for index, (block, deltas) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
    [whole] = reply_messages(MESSAGES, b"".join(map(event, [*events, {"type": "message_stop"}])), streamed=True)
    assert whole["content"] == [
        {"type": "thinking", "thinking": "Hmm.", "signature": "sig"},
        {"type": "text", "text": "Reading."},
        {"type": "tool_use", "id": "t", "name": "read", "input": {"n": 1}},
    ]
    [broken] = reply_messages(MESSAGES, b"".join(map(event, events[:-1])), streamed=True)
    assert broken["content"] == [{"type": "text", "text": "Reading."}]


@pytest.mark.parametrize("wire", [CHAT, RESPONSES, MESSAGES])
@pytest.mark.parametrize(
    "body", [None, [], {"choices": 3, "output": 3, "content": 3}, {"choices": [1], "output": [1], "content": [1]}]
)
def test_an_odd_response_is_no_reply(wire, body):
    assert reply_messages(wire, json.dumps(body).encode(), streamed=False) == []
