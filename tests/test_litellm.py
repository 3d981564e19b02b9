"""Providers that are not OpenAI-shaped, reached through litellm."""

import asyncio
import json
import sys
import threading
from struct import pack
from zlib import crc32

import aiohttp
import httpx  # noqa: F401  (the SDK looks for it in sys.modules, and must not find it half imported by litellm)
import openai
import pytest
from aiohttp import web

from gateway.call import Call
from gateway.upstream.litellm_bridge import _litellm_loop
from gateway.upstream.transport import read_up_to
from tests.support import anthropic as native
from tests.support import rules
from tests.support.conversations import TOOLS, assistant, chat, prose, requests_of, system, tool_loop, user
from tests.support.gateway import KEY
from tests.support.upstream import error, event, stream

pytestmark = pytest.mark.filterwarnings("ignore:.*`ReadOnly` qualifier")  # as litellm itself does

HELD_KEY = "sk-ant-key-that-the-gateway-holds"
MODEL = "claude-sonnet-4-5"
HELLO = [user("Hello")]
THOUGHT = {"type": "thinking", "thinking": "Hm.", "signature": "signed-for-another-history"}


@pytest.fixture(autouse=True)
def fake_credentials(monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-ant-key-in-the-environment")


@pytest.fixture
async def claude():
    server = await native.Anthropic().start()
    yield server
    await server.stop()


@pytest.fixture
def start_claude(start, claude):
    def starting(entry=None, **settings):
        own = {"name": "claude", "models": ["claude-*"], "litellm": "anthropic/*", "url": claude.base, "key": HELD_KEY}
        return start(upstreams=[own | (entry or {})], **settings)

    return starting


@pytest.fixture
async def gateway(start_claude):
    return await start_claude()


async def streamed(gateway, messages=HELLO, **fields):
    return [chunk async for chunk in (await gateway.chat(messages, **{"model": MODEL, **fields}, stream=True)).parse()]


def usage_in(row):
    return row["prompt_tokens"], row["cached_tokens"], row["completion_tokens"]


async def test_an_answer_and_its_usage_come_back_in_openais_shape(gateway, claude):
    response = await gateway.chat([system(), *HELLO], model=MODEL, presence_penalty=0.5)
    answer = openai.types.chat.ChatCompletion.model_validate_json(response.content)
    assert (answer.choices[0].message.content, answer.choices[0].finish_reason) == ("OK.", "stop")
    assert (answer.usage.prompt_tokens, answer.usage.prompt_tokens_details.cached_tokens) == (2310, 2000)
    assert response.headers["request-id"] == "req_1"
    assert claude.last.body["model"] == MODEL
    assert HELD_KEY in str(claude.last.headers) and KEY not in str(claude.last.headers)
    (row,) = await gateway.logs()
    assert (*usage_in(row), row["cache_write_tokens"]) == (2310, 2000, 7, 300)


@pytest.mark.parametrize("asked", [False, True])
async def test_a_streams_usage_is_logged_but_gets_its_own_chunk_only_when_asked(gateway, claude, asked):
    claude.on_chat = lambda *_: "你好，世界"
    chunks = await streamed(gateway, **{"stream_options": {"include_usage": True}} if asked else {})
    spoken = chunks[:-1] if asked else chunks
    assert "".join(chunk.choices[0].delta.content or "" for chunk in spoken) == "你好，世界"
    assert spoken[0].choices[0].delta.role == "assistant"
    assert [chunk.choices[0].finish_reason for chunk in spoken] == [None] * (len(spoken) - 1) + ["stop"]
    if asked:
        assert (chunks[-1].choices, chunks[-1].usage.prompt_tokens) == ([], 2310)
    (row,) = await gateway.logs()
    assert (*usage_in(row), row["cache_write_tokens"], row["status"]) == (2310, 2000, 7, 300, 200)


async def test_tool_calls_are_mapped_streamed_or_not(gateway, claude):
    claude.on_chat = lambda *_: [native.tool_use("toolu_1", path="甲"), native.tool_use("toolu_2", path="b")]
    whole = (await gateway.chat(HELLO, model=MODEL, tools=TOOLS)).parse()
    tools = [{"type": "function", "function": {**TOOLS[0]["function"], "strict": True}}]
    async with gateway.client.chat.completions.stream(model=MODEL, messages=HELLO, tools=tools) as events:
        collected = await events.get_final_completion()
    for choice in (whole.choices[0], collected.choices[0]):
        made = [(call.id, json.loads(call.function.arguments)) for call in choice.message.tool_calls]
        assert (made, choice.finish_reason) == ([("toolu_1", {"path": "甲"}), ("toolu_2", {"path": "b"})], "tool_calls")


@pytest.mark.parametrize("mode", ["full", "sliding", "layered", "agent"])
async def test_the_native_api_sees_valid_sequences_and_well_placed_markers(gateway, claude, mode):
    history = [system(prose(1200, 0)), *chat(6, 200), user("Read them."), *tool_loop(10, 400)]
    for messages in requests_of(history):
        await gateway.chat(messages, mode, 4500, model=MODEL, tools=TOOLS)
        await gateway.settle()
        body = claude.last.body
        assert 1 <= rules.markers(body) <= 4
        assert body["system"][-1]["cache_control"] == {"type": "ephemeral"}
        if mode in ("full", "sliding"):  # the others may add to this turn, or cut too often for a marker to pay
            assert rules.markers(body["messages"][-1]) == 1
    assert not claude.refused
    assert len(body["messages"]) < len(history) - 10


async def test_a_clients_own_markers_arrive_alone(gateway, claude):
    marked = [{"type": "text", "text": prose(1500, 1), "cache_control": {"type": "ephemeral", "ttl": "1h"}}]
    await gateway.chat([system(prose(1500, 0)), user(marked), *chat(1)[1:], *HELLO], model=MODEL)
    assert rules.markers(claude.last.body) == 1
    assert claude.last.body["messages"][0]["content"] == marked


async def test_the_summariser_may_be_behind_litellm(start_claude, claude, upstream):
    gateway = await start_claude(summary={"model": "claude-haiku-4-5"})
    await gateway.chat([*chat(60), *HELLO], "summary", 2000)
    await gateway.settle()
    await gateway.chat([*chat(60), *HELLO], "summary", 2000)
    assert "Summary number" in upstream.last.text
    assert {seen.body["model"] for seen in claude.own_calls} == {"claude-haiku-4-5"}
    assert all(KEY not in str(seen.headers) for seen in claude.own_calls)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("status", [400, 401, 429, 529])
async def test_errors_keep_their_status_and_retry_headers(gateway, claude, status, stream):
    claude.on_chat = lambda *_: native.refusal(f"No, {HELD_KEY}.", status, **{"retry-after": "17"})
    with pytest.raises(openai.APIStatusError) as raised:
        await gateway.chat(HELLO, model=MODEL, stream=stream)
    assert (raised.value.status_code, raised.value.response.headers["retry-after"]) == (status, "17")
    assert "No, " in raised.value.body["message"] and HELD_KEY not in raised.value.body["message"]
    assert len(claude.chats) == 1
    assert (await gateway.logs())[0]["status"] == status


async def test_an_overflow_is_retried_smaller(gateway, claude):
    claude.window = 3000
    response = await gateway.chat([*chat(80), *HELLO], "full", model=MODEL)
    assert "too long" in response.headers["X-Context-Warning"]
    assert len(claude.refused) == 1


async def test_an_unreachable_provider_is_named(gateway, claude):
    await claude.stop()
    with pytest.raises(openai.APIStatusError, match="claude could not be reached") as raised:
        await gateway.chat(HELLO, model=MODEL)
    assert raised.value.status_code == 502


async def test_a_silent_provider_times_out(start_claude, claude):
    gateway = await start_claude(timeouts={"idle": 0.3, "drain": 1})
    claude.on_chat = lambda *_: asyncio.Event().wait()
    with pytest.raises(openai.APIStatusError) as raised:
        await gateway.chat(HELLO, model=MODEL)
    assert raised.value.status_code == 504


@pytest.mark.parametrize("ending", ["error event", "clean end", "reset"])
async def test_a_stream_that_fails_does_not_look_finished(gateway, claude, ending):
    received = asyncio.Event()

    async def breaking(request, _):
        response = await stream(request, native.events([native.text_block("Half an answer")])[:4])
        await received.wait()
        if ending == "error event":
            await response.write(native.named_event({"type": "error", "error": {"type": "x", "message": "Overloaded"}}))
        elif ending == "reset":
            request.transport.abort()
        return response

    claude.on_chat = breaking
    response = await gateway.http.post("/v1/chat/completions", json={"model": MODEL, "messages": HELLO, "stream": True})
    assert b"Half" in await response.content.readuntil(b"Half")
    received.set()
    if ending != "reset":
        rest = await response.content.read()
        assert b'data: {"error"' in rest and b"[DONE]" not in rest and b'"stop"' not in rest
    else:
        with pytest.raises(aiohttp.ClientPayloadError):
            await response.content.read()
    assert (await gateway.logs())[0]["error"]


@pytest.mark.parametrize("when", ["before the answer", "in mid-stream"])
async def test_a_client_that_leaves_cancels_the_call(gateway, claude, when):
    arrived, cancelled = asyncio.Event(), asyncio.Event()

    async def endless(request, _):
        try:
            if when == "in mid-stream":
                await stream(request, native.events([native.text_block("Half an answer")])[:4])
            arrived.set()
            await asyncio.Event().wait()
        finally:
            cancelled.set()

    claude.on_chat = endless
    body = {"model": MODEL, "messages": HELLO, "stream": when == "in mid-stream"}
    asking = asyncio.ensure_future(gateway.http.post("/v1/chat/completions", json=body))
    await arrived.wait()
    (await asking).close() if when == "in mid-stream" else asking.cancel()
    await asyncio.wait_for(cancelled.wait(), 10)


async def test_other_clients_are_served_while_litellm_is_busy(gateway, upstream):
    free = threading.Event()
    _litellm_loop().call_soon_threadsafe(free.wait, 30)
    waiting = asyncio.ensure_future(gateway.chat(HELLO, model=MODEL))
    assert (await gateway.chat(HELLO)).status_code == 200 and not waiting.done()
    free.set()
    assert (await waiting).status_code == 200


async def test_a_body_cannot_set_litellms_own_arguments(gateway, claude, upstream):
    own = {"api_base": upstream.url, "base_url": upstream.url, "api_key": "mine", "mock_response": "Mocked."}
    own |= {"extra_headers": {"x-mine": "1"}, "custom_llm_provider": "openai", "metadata": {"a": "b"}}
    response = await gateway.chat(HELLO, model=MODEL, extra_body=own)
    assert response.parse().choices[0].message.content == "OK."
    assert HELD_KEY in str(claude.last.headers) and "mine" not in str(claude.last.headers)
    assert not upstream.chats and not upstream.others
    assert all(name in response.headers["X-Context-Warning"] for name in own)


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"model": "claude-/../x"}, "not a model's name"),
        ({"messages": []}, "'messages'"),
        ({"messages": "Hello"}, "'messages'"),
        ({"tools": "read"}, "'tools'"),
        ({"tools": [{"type": "mcp", "server_url": "litellm_proxy"}]}, "'mcp'"),
    ],
)
async def test_bad_bodies_are_refused_by_name(gateway, claude, fields, named):
    response = await gateway.http.post("/v1/chat/completions", json={"model": MODEL, "messages": HELLO, **fields})
    assert response.status == 400 and named in (await response.json())["error"]["message"]
    assert not claude.chats


async def test_a_responses_request_gets_a_clear_error(gateway, claude):
    with pytest.raises(openai.NotFoundError, match="use /v1/chat/completions"):
        await gateway.client.responses.create(model=MODEL, input="Hello")


def picture(url):
    return [user([{"type": "text", "text": "What is this?"}, {"type": "image_url", "image_url": {"url": url}}])]


async def test_media_is_passed_on_but_never_downloaded(gateway, claude, upstream):
    link = f"127.0.0.1:{upstream.port}/cat.png"
    with pytest.raises(openai.BadRequestError, match="data: URL"):
        await gateway.chat(picture(f"http://{link}"), model=MODEL)
    await gateway.chat(picture(f"https://{link}"), model=MODEL)
    assert claude.last.messages[0]["content"][1]["source"] == {"type": "url", "url": f"https://{link}"}
    await gateway.chat(picture("data:image/png;base64,iVBORw0KGgo="), model=MODEL)
    assert claude.last.messages[0]["content"][1]["source"]["data"] == "iVBORw0KGgo="
    assert not upstream.others


async def test_a_clients_own_key_is_forwarded_and_the_environments_is_not_spent(start_claude, claude):
    gateway = await start_claude({"key": None, "forward_key": True})
    await gateway.chat(HELLO, model=MODEL)
    assert KEY in str(claude.last.headers)
    body = {"model": MODEL, "messages": HELLO}
    await gateway.http.post("/v1/chat/completions", json=body, headers={"Authorization": ""})
    assert len(claude.chats) == 2 and "environment" not in str(claude.last.headers)


async def thinking_loop(gateway, claude, model, **fields):
    """An agent that hands back each answer whole, as Claude demands, and whose history gets cut."""
    claude.thinks = True
    claude.on_chat = lambda *_: [native.tool_use(f"toolu_{len(claude.chats)}")]
    messages = [user("Read everything.")]
    for step in range(12):
        response = await gateway.chat(messages, "agent", 2000, model=model, tools=TOOLS, **fields)
        reply = json.loads(response.content)["choices"][0]["message"]
        messages += [reply, {"role": "tool", "tool_call_id": reply["tool_calls"][0]["id"], "content": prose(300, step)}]
    return response


@pytest.mark.parametrize(
    "fields", [{}, {"reasoning_effort": "high"}, {"extra_body": {"thinking": {"type": "adaptive"}}}]
)
async def test_claude_is_asked_to_drop_thinking_that_a_cut_made_stale(gateway, claude, fields):
    await thinking_loop(gateway, claude, "claude-fable-5-1", **fields)
    assert any(native.stale_thinking(seen.body) for seen in claude.chats)
    assert not claude.refused
    assert claude.last.body.get("output_config", {}).get("effort") == fields.get("reasoning_effort")


async def test_a_model_not_known_to_bind_its_thinking_is_retried_without_it(gateway, claude):
    response = await thinking_loop(gateway, claude, MODEL)
    assert claude.refused and all("bound to a different conversation" in cause for cause in claude.refused)
    assert "thinking blocks" in response.headers["X-Context-Warning"]
    assert [row["status"] for row in await gateway.logs()] == [200] * 12


@pytest.mark.parametrize("model", [MODEL, "claude-fable-5-1"])
async def test_an_injection_that_vanishes_on_the_next_turn_causes_no_error(gateway, claude, model):
    claude.thinks = True
    await gateway.http.patch("/gateway/sessions/s/task", json={"slots": {"city": "Oslo"}})
    first = json.loads((await gateway.chat(HELLO, "task", session="s", model=model)).content)["choices"][0]["message"]
    assert "Oslo" in claude.last.text
    assert (await gateway.chat([*HELLO, first, *HELLO], "full", model=model)).status_code == 200
    assert native.stale_thinking(claude.chats[1].body)


@pytest.mark.parametrize("field", ["thinking_blocks", "reasoning_details"])
async def test_stale_thinking_is_dropped_for_an_http_upstream_too_unless_the_mode_is_off(gateway, upstream, field):
    refusal = "The block is bound to a different conversation."
    upstream.on_chat = lambda _, seen: error(refusal) if field in seen.messages[1] else None
    history = [*HELLO, {**assistant("Hi."), field: [THOUGHT]}, *HELLO]
    await gateway.chat(history)
    assert upstream.last.messages == [*HELLO, assistant("Hi."), *HELLO]
    with pytest.raises(openai.BadRequestError, match=refusal):
        await gateway.chat(history, "off")


def aws_event(kind, payload):
    """One frame of AWS's binary event stream."""
    named = {b":event-type": kind.encode(), b":message-type": b"event", b":content-type": b"application/json"}
    headers = b"".join(bytes([len(name)]) + name + pack(">BH", 7, len(text)) + text for name, text in named.items())
    data = json.dumps(payload).encode()
    frame = pack(">II", 16 + len(headers) + len(data), len(headers))
    frame += pack(">I", crc32(frame)) + headers + data
    return frame + pack(">I", crc32(frame))


@pytest.fixture
async def bedrock(start, upstream):
    def answer(_, seen):
        usage = {"inputTokens": 10, "outputTokens": 2, "totalTokens": 2012, "cacheReadInputTokens": 2000}
        if seen.path.endswith("/converse"):
            output = {"message": {"role": "assistant", "content": [{"text": "OK."}]}}
            return web.json_response({"output": output, "stopReason": "end_turn", "usage": usage})
        frames = {
            "messageStart": {"role": "assistant"},
            "contentBlockDelta": {"contentBlockIndex": 0, "delta": {"text": "OK."}},
            "contentBlockStop": {"contentBlockIndex": 0},
            "messageStop": {"stopReason": "end_turn"},
            "metadata": {"usage": usage, "metrics": {"latencyMs": 1}},
        }
        body = b"".join(aws_event(*frame) for frame in frames.items())
        return web.Response(body=body, content_type="application/vnd.amazon.eventstream")

    upstream.on_other = answer
    options = {"aws_region_name": "us-east-1", "aws_access_key_id": "AKIAFAKE", "aws_secret_access_key": "fake"}
    url = upstream.url.removesuffix("/v1")
    return await start(upstreams=[{"name": "aws", "litellm": "bedrock/*", "url": url, "litellm_options": options}])


async def test_bedrock_gets_cache_points_and_no_download(bedrock, upstream):
    model, history = "us.anthropic.claude-sonnet-4-5-20250929-v1:0", [system(prose(1500, 0)), *chat(1), *HELLO]
    assert (await bedrock.chat(history, model=model)).parse().choices[0].message.content == "OK."
    chunks = await streamed(bedrock, history, model=model)
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == "OK."
    for seen, row in zip(upstream.others, await bedrock.logs(), strict=True):
        assert "AKIAFAKE" in seen.headers["Authorization"]
        assert "cachePoint" in seen.body["system"][-1] and "cachePoint" in seen.messages[-1]["content"][-1]
        assert usage_in(row) == (2010, 2000, 2)
    with pytest.raises(openai.BadRequestError, match="data: URL"):
        await bedrock.chat(picture(f"https://127.0.0.1:{upstream.port}/cat.png"), model=model)


async def test_bedrock_is_asked_to_drop_stale_thinking_too(bedrock, upstream):
    answer = {"role": "assistant", "content": "Hi.", "thinking_blocks": [THOUGHT]}
    await bedrock.chat([*HELLO, answer, *HELLO], model="us.anthropic.claude-fable-5-1")
    fields = upstream.others[0].body["additionalModelRequestFields"]
    assert fields["thinking"]["block_binding"] == {"prefix_mismatch_behavior": "drop_block"}
    assert native.BINDING_BETA in fields["anthropic_beta"]


@pytest.fixture
async def gemini(start, upstream):
    async def answer(request, seen):
        if "mbedContents" in seen.path:
            return web.json_response({"embeddings": [{"values": [0.5, 0.25]} for _ in seen.body["requests"]]})
        candidate = {"content": {"role": "model", "parts": [{"text": "OK."}]}, "finishReason": "STOP"}
        usage = {"promptTokenCount": 5000, "candidatesTokenCount": 2, "cachedContentTokenCount": 4096}
        whole = {"candidates": [candidate], "usageMetadata": {**usage, "totalTokenCount": 5002}}
        return await stream(request, [event(whole)]) if "stream" in seen.path else web.json_response(whole)

    upstream.on_other = answer
    return await start(upstreams=[{"name": "google", "litellm": "gemini/*", "url": upstream.url, "key": "fake"}])


async def test_gemini_streams_and_gets_no_markers(gemini, upstream):
    chunks = await streamed(gemini, [system(prose(5000, 0)), *chat(1), *HELLO], model="gemini-2.5-flash")
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == "OK."
    assert [seen.path.partition("?")[0] for seen in upstream.others] == [
        "/v1/models/gemini-2.5-flash:streamGenerateContent"
    ]
    assert usage_in((await gemini.logs())[0]) == (5000, 4096, 2)


async def test_embeddings_work_for_clients_and_for_the_gateway(gemini):
    made = await gemini.client.embeddings.create(model="gemini-embedding-001", input=["甲", "b"])
    assert [item.embedding for item in made.data] == [[0.5, 0.25]] * 2
    config = gemini.services.config
    call, body = Call(config, config.upstreams[-1]), b'{"model": "gemini-embedding-001", "input": ["a"]}'
    reply = await gemini.services.own_transport.post(call, config.upstreams[0], "/v1/embeddings", body, [])
    assert json.loads(await read_up_to(reply, 10_000))["data"][0]["embedding"] == [0.5, 0.25]


_WATCHED_RUN = """
import asyncio, sys
from gateway.config import load_config
from gateway.server.run import listen, serving
import aiohttp
import httpx  # noqa: F401  (the SDK looks for it in sys.modules, and must not find it half imported by litellm)

def watch(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        host = arguments[1][0] if event == "socket.connect" else arguments[0]
        if host != "127.0.0.1":
            print("network:", host)
            raise OSError("refused by the test")

async def main(url, db, model):
    upstreams = [{"name": "a", "litellm": "anthropic/*", "url": url, "key": "k"}] * model.startswith("claude")
    listener = listen("127.0.0.1", 0)
    address = f"http://127.0.0.1:{listener.getsockname()[1]}/v1/chat/completions"
    config = load_config(upstream=url, upstreams=upstreams, db=db)
    async with serving(config, listener), aiohttp.ClientSession() as http:
        body = {"model": model, "messages": [{"role": "user", "content": "Hi"}], "stream": True}
        async with http.post(address, json=body) as response:
            print(b"[DONE]" in await response.read(), "litellm" in sys.modules)

sys.addaudithook(watch)
asyncio.run(main(*sys.argv[1:]))
"""


@pytest.mark.parametrize("model", ["gpt-4o", MODEL])
async def test_litellm_is_imported_only_when_needed_and_calls_nobody_else(claude, db, model, pytestconfig):
    command = [sys.executable, "-c", _WATCHED_RUN, claude.base, db, model]
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(*command, stdout=pipe, stderr=pipe, cwd=pytestconfig.rootpath)
    printed, complaints = await process.communicate()
    assert (printed.decode().strip(), complaints.decode()) == (f"True {model == MODEL}", "")
