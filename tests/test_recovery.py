"""Refusals that the gateway recovers from, once and for later requests."""

import asyncio
import json

import openai
import pytest
from aiohttp import web

from gateway.upstream.overflow import read_overflow
from tests.support import anthropic as native
from tests.support import rules
from tests.support.blocks import as_chat, as_request
from tests.support.conversations import TOOLS, assistant, chat, prose, system, user
from tests.support.upstream import chunk, completion, error, event, stream

LONG = [system(), *chat(60), user("Carry on.")]
TOO_LONG = "The prompt is greater than the context length. The model is loaded with context length of only 2048 tokens."
FAILURE = {"code": "context_length_exceeded", "message": "Your input is too large."}
CREATED = native.named_event({"type": "response.created", "response": {"error": None, "tools": [{"name": "read"}]}})


@pytest.fixture
async def claude():
    server = await native.Anthropic().start()
    yield server
    await server.stop()


@pytest.mark.parametrize(
    ("said", "limit", "counted"),
    [
        ({"code": "1261", "message": "Prompt 超长"}, None, None),
        ("Prompt too long", None, None),
        ("Prompt exceeds max length", None, None),
        ("This model's maximum prompt length is 131072 but the request contains 537812 tokens.", 131072, 537812),
        ("invalid params, context window exceeds limit (2013)", None, None),
        ("The number of tokens to keep is greater than the context length (n_keep: 9000 >= n_ctx: 4096)", 4096, 9000),
        ("The model is loaded with context length of only 4096 tokens, which is not enough.", 4096, None),
        ("Please reduce the length of the messages or completion.", None, None),
        ("You passed 9,000 input tokens and requested 10 output tokens. However, the model's context length is only "
         "8192 tokens", 8192, 9000),
        ("maximum context length is 8192 tokens. Your prompt contains 90000 characters (more than 81920", 8192, None),
        ("maximum context length is 8192 tokens. Your prompt contains at least 8193 input tokens", 8192, 8193),
    ],
)  # fmt: skip
def test_each_wording_of_an_overflow_is_read(said, limit, counted):
    body = {"error": said if isinstance(said, dict) else {"message": said}}
    assert read_overflow(400, json.dumps(body).encode()) == (limit, counted)


async def slowly(request, chunks, kind="text/event-stream"):
    response = web.StreamResponse(headers={"Content-Type": kind})
    await response.prepare(request)
    for piece in chunks:
        await response.write(piece)
        await asyncio.sleep(0.01)
    return response


def refusing_long_prompts(upstream, refusal):
    def on_chat(request, seen):
        body = as_chat(seen.body) if "max_tokens" in seen.body else seen.body
        return refusal(request) if rules.prompt_tokens(body) > 3500 else None

    upstream.on_chat = on_chat


@pytest.mark.parametrize(
    ("streamed", "refusal"),
    [
        (False, lambda request: web.json_response({"error": TOO_LONG})),
        (False, lambda request: slowly(request, [b"\n ", json.dumps({"error": FAILURE}).encode()], "application/json")),
        (True, lambda request: web.json_response({"error": {"message": TOO_LONG}})),
        (True, lambda request: slowly(request, [b": wait\n\n", chunk({"content": ""}), event({"error": FAILURE})])),
        (True, lambda request: slowly(request, [b"event: error\n", event({"error": {"message": TOO_LONG}})])),
    ],
)
async def test_an_overflow_inside_a_200_is_retried_unseen_and_remembered(gateway, upstream, streamed, refusal):
    refusing_long_prompts(upstream, refusal)
    for _ in range(2):
        answer = (await gateway.chat(LONG, "full", stream=streamed)).parse()
        said = (
            [piece.choices[0].delta.content async for piece in answer]
            if streamed
            else [answer.choices[0].message.content]
        )
        assert "".join(filter(None, said)) == "OK."
    assert len(upstream.chats) == 3 and [row["error"] for row in await gateway.logs()] == [None, None]


@pytest.mark.parametrize(
    "failure",
    [
        {"type": "error", **FAILURE},
        {"type": "error", "error": FAILURE},
        {"type": "response.failed", "response": {"instructions": prose(3000, 1), "error": FAILURE, "output": []}},
    ],
    ids=["flat", "nested", "failed"],
)
async def test_an_overflow_in_a_responses_stream_is_retried(gateway, upstream, failure):
    refusing_long_prompts(upstream, lambda request: slowly(request, [CREATED, native.named_event(failure)]))
    events = await gateway.client.responses.create(model="gpt-4o", input=LONG, stream=True)
    assert [item.type async for item in events] == ["response.output_text.delta", "response.completed"]


async def test_an_overflow_in_a_messages_stream_is_retried(start, claude):
    failure = {"type": "error", "error": {"type": "invalid_request_error", "message": "prompt is too long"}}
    opening = native.events([native.text_block("Unused.")])[:2]
    refusing_long_prompts(claude, lambda request: slowly(request, [*opening, native.named_event(failure)]))
    gateway = await start(upstream=claude.url)
    async with gateway.anthropic.messages.stream(model="m", **as_request(LONG)) as events:
        assert await events.get_final_text() == "OK."


@pytest.mark.parametrize(
    "chunks",
    [
        [chunk({"content": "So"}), event({"error": FAILURE})],
        [chunk({"content": ""}), event({"error": {"message": "Overloaded."}})],
        [chunk({"content": json.dumps({"error": FAILURE})}), b"data: [DONE]\n\n"],
    ],
    ids=["after output", "another error", "the model's own words"],
)
async def test_any_other_stream_is_relayed_as_it_came(gateway, upstream, chunks):
    upstream.on_chat = lambda request, _: stream(request, chunks)
    response = await gateway.http.post("/v1/chat/completions", json={"model": "m", "messages": LONG, "stream": True})
    assert (await response.read(), len(upstream.chats)) == (b"".join(chunks), 1)


async def test_a_stream_with_no_output_yet_is_not_held_for_ever(gateway, upstream):
    relayed = asyncio.Event()

    async def thinking(request, _):
        response = await stream(request, [b": still here\n\n"])
        await relayed.wait()
        await response.write(chunk({"content": "Done."}))
        return response

    upstream.on_chat = thinking
    response = await gateway.http.post("/v1/chat/completions", json={"model": "m", "messages": LONG, "stream": True})
    assert await response.content.readany() == b": still here\n\n"
    relayed.set()
    assert b"Done." in await response.read()


@pytest.mark.parametrize(
    ("fields", "sampled"),
    [
        ({"thinking": {"type": "enabled", "budget_tokens": 2000}}, False),
        ({"reasoning_effort": "low"}, False),
        ({"reasoning": {"max_tokens": 2000}}, False),
        ({"thinking": {"type": "disabled"}}, True),
        ({"reasoning_effort": "none"}, True),
    ],
)
async def test_a_mode_adds_no_sampling_to_a_request_that_thinks(gateway, upstream, fields, sampled):
    await gateway.chat([user("Hi")], "code", model="claude-sonnet-4-5", extra_body=fields)
    assert ("temperature" in upstream.last.body) is sampled


@pytest.mark.parametrize(
    ("field", "said", "settings"),
    [
        ("temperature", "Invalid parameter.", {}),
        ("cache_control", "Unknown field cache_control.", {"cache_markers": "cache_control"}),
        ("prompt_cache_breakpoint", "prompt_cache_breakpoint is not supported.", {"cache_markers": "breakpoint"}),
        ("prompt_cache_key", "Unknown name prompt_cache_key.", {"models": {"*": {"prompt_cache_key": True}}}),
    ],
)
async def test_what_the_gateway_adds_never_fails_a_request(start, upstream, field, said, settings):
    upstream.on_chat = lambda _, seen: error(said) if field.encode() in seen.raw else None
    gateway = await start(**settings)
    first, second = [await gateway.chat(LONG, "brainstorm", 3500) for _ in range(2)]
    assert "retried without" in first.headers["X-Context-Warning"] and "X-Context-Warning" not in second.headers
    assert len(upstream.chats) == 3


async def test_a_remedy_that_did_not_help_is_not_remembered(gateway, upstream):
    upstream.on_chat = lambda *_: error("Your tools are wrong.")
    with pytest.raises(openai.BadRequestError, match="Your tools are wrong"):
        await gateway.chat([user("Hi")], "code")
    upstream.on_chat = None
    await gateway.chat([user("Hi")], "code")
    assert upstream.last.body["temperature"] == 0.2


async def thinking_loop(gateway, claude):
    claude.thinks = True
    claude.on_chat = claude.on_chat or (lambda *_: [native.tool_use(f"toolu_{len(claude.chats)}")])
    request = {**as_request([user("Read everything.")], TOOLS), "thinking": {"type": "adaptive"}}
    for step in range(25):
        response = await gateway.messages(request, "agent", 3000, headers={"anthropic-beta": "other-beta"})
        reply = (await response.json())["content"]
        answer = {"type": "tool_result", "tool_use_id": reply[-1]["id"], "content": prose(300, step)}
        request["messages"] += [assistant(reply), user([answer])]
    return [seen for seen in claude.chats[-15:] if b'"signature"' in seen.raw]


async def test_claude_is_asked_to_drop_stale_thinking_from_the_first_refusal_on(start, claude):
    assert len(await thinking_loop(await start(upstream=claude.url), claude)) == 15
    assert len(claude.refused) == 1 and claude.last.headers["anthropic-beta"] == f"other-beta,{native.BINDING_BETA}"


async def test_where_it_cannot_be_asked_only_stale_thinking_is_removed(start, claude):
    def without_the_beta(_, seen):
        if "block_binding" in seen.body["thinking"]:
            return native.refusal("thinking.block_binding: Extra inputs are not permitted")
        return [native.tool_use(f"toolu_{len(claude.chats)}")]

    claude.on_chat = without_the_beta
    with_thinking = await thinking_loop(await start(upstream=claude.url), claude)
    assert (len(claude.chats), len(claude.refused)) == (27, 1) and len(with_thinking) >= 10


def thinks_by_default(_, seen):
    return web.json_response(completion("", "length")) if seen.body["max_tokens"] < 2000 else None


def thinks_only_in_streams(_, seen):
    if seen.body.get("enable_thinking") is not False and not seen.body.get("stream"):
        return error("parameter.enable_thinking must be set to false for non-streaming calls")
    return None


def only_streams(_, seen):
    if not seen.body.get("stream"):
        return error("This model only support stream mode, please enable the stream parameter to access the model.")
    return None


def only_streams_plainly(request, seen):
    return error("Extra inputs: stream_options", 422) if "stream_options" in seen.body else only_streams(request, seen)


@pytest.mark.parametrize(
    ("model", "behaviour", "wasted"),
    [
        ("deepseek-flash", thinks_by_default, 0),
        ("prod", thinks_by_default, 1),
        ("qwen3-32b", thinks_only_in_streams, 1),
        ("qwq-plus", only_streams, 1),
        ("prod", only_streams_plainly, 2),
    ],
)
async def test_summaries_adapt_to_the_model_once(gateway, upstream, model, behaviour, wasted):
    upstream.on_own_call = behaviour
    for seed in range(2):
        messages = [system(), *chat(45, seed=seed), user("Carry on.")]
        await gateway.chat(messages, "summary", 2500, model=model)
        await gateway.settle()
        await gateway.chat(messages, "summary", 2500, model=model)
        await gateway.settle()
        assert "Summary number" in upstream.last.text
    logged = await gateway.rows("SELECT error FROM model_calls")
    assert logged == [{"error": None}] * (len(upstream.own_calls) - wasted)


async def test_a_summary_whose_stream_breaks_off_is_not_stored(gateway, upstream):
    upstream.on_own_call = lambda request, seen: (
        only_streams(request, seen) or stream(request, [chunk({"content": "Half"})])
    )
    await gateway.chat(LONG, "summary", 2500)
    assert "Half" not in upstream.last.text
    assert "ended early" in (await gateway.rows("SELECT error FROM model_calls"))[0]["error"]


async def test_a_connection_that_llama_cpp_is_about_to_close_is_not_used_again(gateway, upstream):
    streamed_on = set()

    async def llama_cpp(request, _):
        if request.transport in streamed_on:
            request.transport.close()
        streamed_on.add(request.transport)
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream", "Server": "llama.cpp"})
        await response.prepare(request)
        await asyncio.sleep(0.05)
        await response.write(chunk({"content": "OK."}))
        return response

    upstream.on_chat = llama_cpp
    for _ in range(2):
        assert len([piece async for piece in (await gateway.chat([user("Hi")], stream=True)).parse()]) == 1
