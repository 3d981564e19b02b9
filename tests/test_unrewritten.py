"""Model calls that no mode applies to."""

import aiohttp
import pytest
from aiohttp import web

CODEX = {"originator": "codex_exec", "User-Agent": "codex_exec/0.177.3"}


async def accept(request, _):
    socket = web.WebSocketResponse()
    await socket.prepare(request)
    await socket.send_str("connected")
    return socket


@pytest.mark.parametrize("path", ["/v1/responses", "/m/agent/v1/responses"])
async def test_codex_is_sent_back_to_http(gateway, upstream, path):
    with pytest.raises(aiohttp.WSServerHandshakeError) as refusal:
        await gateway.http.ws_connect(path, headers=CODEX)
    assert (refusal.value.status, upstream.others) == (426, [])


@pytest.mark.parametrize(
    ("path", "headers", "settings"),
    [
        ("/v1/responses", {}, {}),
        ("/v1/realtime", CODEX, {}),
        ("/m/off/v1/responses", CODEX, {}),
        ("/v1/responses", CODEX, {"mode": "off"}),
    ],
)
async def test_other_sockets_pass(start, upstream, path, headers, settings):
    gateway, upstream.on_other = await start(**settings), accept
    async with gateway.http.ws_connect(path, headers=headers) as socket:
        assert await socket.receive_str() == "connected"


@pytest.mark.storage
async def test_they_are_counted_across_restarts(gateway, upstream):
    gemini = "/v1beta/models/gemini-3-pro:streamGenerateContent?alt=sse"
    await gateway.http.post(gemini, json={})
    await gateway.restart()
    for path in (gemini, "/v1/completions", "/v1/embeddings", "/v1beta/models/gemini-3-pro:countTokens"):
        await gateway.http.post(path, json={})
    assert len(upstream.others) == 5
    await gateway.settle()

    stats = await (await gateway.admin("GET", "/admin/stats")).json()
    assert stats["unrewritten_calls"] == {"completions": 1, "gemini": 2}
    assert 'unrewritten_calls_total{api="gemini"} 2' in await (await gateway.admin("GET", "/metrics")).text()
    assert "2 model calls have passed with no rewrite: gemini" in await (await gateway.admin("GET", "/ui")).text()
