"""What is not rewritten is not touched."""

import asyncio
import gzip
import importlib
import json
import sys

import aiohttp
import openai
import pytest
from aiohttp import web

from tests.support.conversations import chat, user
from tests.support.gateway import KEY
from tests.support.upstream import chunk, completion, error, stream

HELLO = [user("Hello")]
CHAT = "/v1/chat/completions"


async def until(condition, seconds=5):
    async with asyncio.timeout(seconds):
        while not condition():
            await asyncio.sleep(0.01)


@pytest.mark.parametrize("mode", ["off", "full", "sliding", "auto", "layered"])
async def test_a_request_that_needs_no_rewrite_goes_as_the_bytes_that_came(gateway, upstream, mode):
    body = b'{ "x-vendor":1.10, "model":"gpt-4o",\n "messages":[ {"content":"caf\\u00e9","role":"user"} ] }'
    headers = {"X-Context-Mode": mode, "X-Vendor-Session": "abc", "Content-Type": "application/json"}
    await gateway.http.post(CHAT + "?v=a%26b", data=body, headers=headers)
    assert upstream.last.raw == body
    assert upstream.last.path == CHAT + "?v=a%26b"
    assert upstream.last.headers["X-Vendor-Session"] == "abc"
    assert upstream.last.headers["Authorization"] == f"Bearer {KEY}"
    assert "X-Context-Mode" not in upstream.last.headers


async def test_a_rewrite_keeps_unknown_fields_and_reports_itself(gateway, upstream):
    response = await gateway.chat([*chat(60), *HELLO], "sliding", 1000, extra_body={"vendor": {"a": [1, None]}})
    assert upstream.last.body["vendor"] == {"a": [1, None]}
    assert response.headers["X-Context-Mode"] == "sliding"
    assert int(response.headers["X-Context-Tokens-After"]) == response.parse().usage.prompt_tokens <= 1000
    assert int(response.headers["X-Context-Tokens-Before"]) > 4000
    assert (await gateway.logs())[0]["request_id"] == response.headers["X-Context-Request-Id"]


async def test_the_mode_can_be_in_the_url_and_ignores_case_and_spaces(gateway, upstream):
    response = await gateway.http.post("/m/Sliding" + CHAT, json={"model": "gpt-4o", "messages": HELLO})
    assert (response.headers["X-Context-Mode"], upstream.last.path) == ("sliding", CHAT)
    assert (await gateway.chat(HELLO, "Code Review")).headers["X-Context-Mode"] == "code_review"
    assert (await gateway.http.get("/m/sliding/v1/models")).status == 200


async def test_azure_paths(start, upstream):
    gateway = await start(upstream=upstream.url.removesuffix("/v1"))
    async with openai.AsyncAzureOpenAI(azure_endpoint=gateway.url, api_key=KEY, api_version="2024-10-21") as azure:
        headers = {"X-Context-Mode": "summary", "X-Context-Budget": "2000"}
        await azure.chat.completions.create(model="prod", messages=[*chat(60), *HELLO], extra_headers=headers)
    for seen in (upstream.last, upstream.own_calls[0]):
        assert seen.path == "/openai/deployments/prod/chat/completions?api-version=2024-10-21"
        assert seen.headers["api-key"] == KEY
    assert len(upstream.last.messages) < 60


async def test_other_routes_pass_through_with_their_bytes_and_encoding(gateway, upstream):
    packed = gzip.compress(b'{"ok": true}')
    upstream.on_other = lambda *_: web.Response(body=packed, status=201, headers={"Content-Encoding": "gzip"})
    response = await gateway.http.put("/v1/files/a%20b?x=1", data=b"\x00\xff" * 999, auto_decompress=False)
    assert (response.status, await response.read(), response.headers["Content-Encoding"]) == (201, packed, "gzip")
    seen = upstream.others[-1]
    assert (seen.method, seen.path, seen.raw) == ("PUT", "/v1/files/a%20b?x=1", b"\x00\xff" * 999)
    assert await gateway.logs() == []


async def test_websockets_pass_through(gateway, upstream):
    async def echo(request, _):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        async for message in socket:
            await socket.send_str(message.data.upper())
        return socket

    upstream.on_other = echo
    async with gateway.http.ws_connect("/v1/realtime?model=m") as socket:
        await socket.send_str("ping")
        assert await socket.receive_str() == "PING"


@pytest.mark.parametrize(
    ("body", "headers", "status", "named"),
    [
        (b'{"messages": [', {}, 400, "not valid JSON"),
        (b"[]", {}, 400, "must be a JSON object"),
        (b'{"messages": ["hi"]}', {}, 400, "Every entry of 'messages'"),
        (b'{"messages": [{"role": "user", "content": "\xff"}]}', {}, 400, "utf-8"),
        (b'{"a":' + b"[" * 50_000 + b"]" * 50_000 + b"}", {}, 400, "nested too deeply"),
        (b"{}", {"X-Context-Mode": "slidding"}, 400, "Valid modes: sliding, off, full"),
        (b"{}", {"X-Context-Budget": "4k"}, 400, "X-Context-Budget"),
        (b"{}", {"X-Context-Budget": "0"}, 400, "X-Context-Budget"),
        (b"{}", {"X-Context-Dry-Run": "ture"}, 400, "true or false"),
        (b" " * 300_000, {}, 413, "limit of 200,000 bytes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_bad_requests_are_refused_in_openais_shape_and_logged(start, upstream, body, headers, status, named):
    gateway = await start(max_body_bytes=200_000)
    response = await gateway.http.post(CHAT, data=body, headers=headers)
    assert response.status == status
    assert named in (await response.json())["error"]["message"]
    assert [(row["status"], named in row["error"]) for row in await gateway.logs()] == [(status, True)]
    assert upstream.chats == []


async def test_a_compressed_body_counts_by_its_real_size(start):
    gateway = await start(max_body_bytes=200_000)
    response = await gateway.http.post(CHAT, data=gzip.compress(b" " * 10**7), headers={"Content-Encoding": "gzip"})
    assert response.status == 413


async def test_an_unreachable_upstream_is_named(gateway, upstream):
    await upstream.stop()
    with pytest.raises(openai.APIStatusError, match="could not be reached") as raised:
        await gateway.chat(HELLO)
    assert raised.value.status_code == (await gateway.logs())[0]["status"] == 502


async def test_a_body_without_messages_passes_and_is_logged(gateway, upstream):
    upstream.on_chat = lambda *_: web.json_response(completion("fine"))
    assert (await gateway.http.post(CHAT, data=b'{"input": []}')).status == 200
    assert upstream.last.raw == b'{"input": []}'
    assert "no list in 'messages'" in (await gateway.logs())[0]["warning"]


async def test_a_body_over_aiohttps_default_limit_is_served(gateway, upstream):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 3_000_000}}
    response = await gateway.chat([user([{"type": "text", "text": "What is this?"}, image])], "sliding", 4000)
    assert int(response.headers["X-Context-Tokens-Before"]) < 1200  # an image is not counted as text
    assert upstream.last.messages[0]["content"][1] == image


async def test_streams_are_relayed_as_they_arrive_and_read_on_the_side(gateway, upstream):
    released = asyncio.Event()

    async def slow(request, _):
        response = await stream(request, [b": keep-alive\n\n", chunk(), chunk({"content": "one "})])
        await released.wait()
        usage = {"prompt_tokens": 9, "completion_tokens": 2, "prompt_cache_hit_tokens": 7}
        await response.write(chunk({"content": "two"}, "stop") + chunk(usage=usage) + b"data: [DONE]\n\n")
        return response

    upstream.on_chat = slow
    response, texts = await gateway.chat(HELLO, stream=True), []
    async for piece in response.parse():
        texts += [choice.delta.content for choice in piece.choices]
        if texts:
            released.set()
    assert texts == ["one ", "two"]
    assert response.headers["X-Accel-Buffering"] == "no"
    await until(lambda: gateway.services.writer.waiting)
    [row] = await gateway.rows("SELECT * FROM logs JOIN details USING (request_id)")
    assert (row["status"], row["answer"], row["prompt_tokens"], row["cached_tokens"]) == (200, "one two", 9, 7)
    assert 0 < row["overhead_ms"] < row["ttft_ms"] <= row["duration_ms"]
    assert "stream_options" not in upstream.last.body  # forcing usage would add a chunk that breaks clients


async def test_huge_events_and_split_characters_reach_the_client_unchanged(gateway, upstream):
    chinese = chunk({"content": "你好，世界"})
    pieces = [*(bytes([byte]) for byte in chinese), b"data: {broken\n\n", chunk({"content": "x" * 2_000_000})]
    upstream.on_chat = lambda request, _: stream(request, pieces)
    response = await gateway.http.post(CHAT, json={"model": "gpt-4o", "messages": HELLO, "stream": True})
    assert await response.read() == b"".join(pieces)
    await until(lambda: gateway.services.writer.waiting)
    assert (await gateway.rows("SELECT answer FROM details"))[0]["answer"].startswith("你好，世界xxx")


@pytest.mark.parametrize("encoding", ["gzip", "zstd"])
async def test_a_compressed_answer_is_not_mislabelled(gateway, upstream, encoding):
    zstd = importlib.import_module("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")
    packed = {"gzip": gzip, "zstd": zstd}[encoding].compress(json.dumps(completion("squeezed")).encode())
    headers = {"Content-Encoding": encoding, "Content-Type": "application/json"}
    upstream.on_chat = lambda *_: web.Response(body=packed, headers=headers)
    response = await gateway.chat(HELLO)
    assert response.parse().choices[0].message.content == "squeezed"
    assert "Content-Encoding" not in response.headers


async def test_more_than_a_hundred_streams_run_at_once_with_no_total_timeout(gateway, upstream):
    everyone = asyncio.Barrier(150)

    async def together(*_):
        await everyone.wait()

    upstream.on_chat = together
    async with aiohttp.ClientSession(gateway.url, connector=aiohttp.TCPConnector(limit=0)) as http, asyncio.timeout(20):
        body = {"model": "gpt-4o", "messages": HELLO, "stream": True}
        responses = await asyncio.gather(*(http.post(CHAT, json=body) for _ in range(150)))
        assert all([(await response.read()).endswith(b"[DONE]\n\n") for response in responses])
    assert gateway.services.transport.session.timeout.total is None


@pytest.mark.parametrize("when", ["before the first byte", "mid-stream", "not streamed"])
async def test_a_client_that_leaves_cancels_the_upstream_call(gateway, upstream, when):
    waiting, cancelled = asyncio.Event(), asyncio.Event()

    async def endless(request, _):
        if when == "mid-stream":
            await stream(request, [chunk({"content": "so far"})])
        try:
            waiting.set()
            await asyncio.sleep(60)
        finally:
            cancelled.set()

    async def ask():
        body = {"model": "gpt-4o", "messages": HELLO, "stream": when != "not streamed"}
        async with gateway.http.post(CHAT, json=body) as response:
            await response.read()

    upstream.on_chat = endless
    client = asyncio.create_task(ask())
    await waiting.wait()
    await asyncio.sleep(0.05)
    client.cancel()
    await asyncio.wait_for(cancelled.wait(), 5)
    assert [(row["status"], row["error"]) for row in await gateway.logs()] == [(499, "the client disconnected")]


async def test_a_stream_that_breaks_off_does_not_look_finished(gateway, upstream):
    async def broken(request, _):
        response = await stream(request, [chunk({"content": "half"})])
        await asyncio.sleep(0.05)
        request.transport.close()
        return response

    upstream.on_chat = broken
    response = await gateway.http.post(CHAT, json={"model": "gpt-4o", "messages": HELLO, "stream": True})
    with pytest.raises(aiohttp.ClientPayloadError):
        await response.read()
    assert len(upstream.chats) == 1
    assert (await gateway.logs())[0]["status"] == 502


async def test_upstream_errors_keep_their_status_body_and_headers(gateway, upstream):
    upstream.on_chat = lambda *_: error("slow down", 429, **{"Retry-After": "7", "x-ratelimit-remaining": "0"})
    with pytest.raises(openai.RateLimitError, match="slow down") as raised:
        await gateway.chat(HELLO)
    assert [raised.value.response.headers[name] for name in ("retry-after", "x-ratelimit-remaining")] == ["7", "0"]
    assert [(row["status"], row["error"], row["cost"]) for row in await gateway.logs()] == [(429, "slow down", None)]


async def test_one_tenants_cookie_is_not_replayed_for_another(start, upstream):
    gateway = await start(upstream=f"http://localhost:{upstream.port}/v1")
    upstream.on_chat = lambda *_: web.json_response(completion("hi"), headers={"Set-Cookie": "who=first"})
    await gateway.chat(HELLO)
    await gateway.http.post(CHAT, json={"messages": HELLO}, headers={"Authorization": "Bearer another-key"})
    assert "Cookie" not in upstream.last.headers


async def test_a_dry_run_calls_nothing_and_changes_nothing(gateway, upstream):
    answer = await gateway.dry_run([*chat(60), *HELLO], "layered", 2000, session="s")
    assert list(answer) == ["mode", "reason", "request", "decisions"]
    assert answer["request"]["messages"][-1] == HELLO[0]
    assert {"thinned", "kept"} <= {message["fate"] for message in answer["decisions"]["messages"]}
    await gateway.settle()
    assert upstream.chats == upstream.own_calls == upstream.others == []
    for table in ("logs", "memos", "sessions", "messages"):
        assert await gateway.rows(f"SELECT * FROM {table}") == []


async def test_connections_to_the_upstream_are_reused(gateway, upstream):
    peers = []
    upstream.on_chat = lambda request, _: peers.append(request.transport.get_extra_info("peername"))
    for streamed in (False, True, False):
        await (await gateway.http.post(CHAT, json={"messages": HELLO, "stream": streamed})).read()
    assert len(peers) == 3 > len(set(peers)) == 1


async def test_an_https_upstream_is_reached_through_https_proxy(start, upstream, monkeypatch):
    asked = []

    async def refuse(reader, writer):
        asked.append(await reader.readline())
        writer.write(b"HTTP/1.1 403 No\r\nContent-Length: 0\r\n\r\n")
        writer.close()

    async with await asyncio.start_server(refuse, "127.0.0.1", 0) as proxy:
        monkeypatch.setenv("https_proxy", f"127.0.0.1:{proxy.sockets[0].getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "")
        gateway = await start(upstream=f"https://127.0.0.1:{upstream.port}/v1", models={"*": {"window": 9000}})
        assert (await gateway.http.post(CHAT, json={"messages": HELLO})).status == 502
        assert (await gateway.http.get("/v1/files")).status == 502
    assert asked == [b"CONNECT 127.0.0.1:%d HTTP/1.1\r\n" % upstream.port] * 2
