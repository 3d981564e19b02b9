"""A failure is logged as one, whatever its status or shape."""

import json

import pytest
from aiohttp import web

from tests.support.conversations import chat, user
from tests.support.upstream import chunk, completion, event, stream
from tests.test_admin_routes import get

WORDS = "provider overloaded"
REFUSALS = [
    (422, {"detail": WORDS}),
    (422, {"detail": [{"loc": ["body", "model"], "msg": WORDS}]}),
    (400, {"object": "error", "message": WORDS}),
    (429, [{"error": {"code": 429, "message": WORDS}}]),
    (400, {"errors": [{"message": WORDS}]}),
    (400, {"reason": WORDS}),
    (502, f"<html><style>p {{}}</style><h1>{WORDS}</h1></html>"),
    (503, WORDS),
]
INSIDE_A_200 = [
    {"error": {"message": WORDS}},
    {"object": "error", "message": WORDS},
    [{"error": {"message": WORDS}}],
    {"choices": None, "base_resp": {"status_code": 1008, "status_msg": WORDS}},
    f"<html>{WORDS}</html>",
    (event({"error": {"message": WORDS}}),),
    (chunk({"content": "Well"}), b"event: error\n" + event({"message": WORDS})),
]
PATHS = {"chat/completions": "messages", "responses": "input", "messages": "messages"}


async def send(gateway, upstream, path, status, body, **headers):
    def answer(request, seen):
        if isinstance(body, tuple):
            return stream(request, body)
        return web.Response(text=body if isinstance(body, str) else json.dumps(body), status=status)

    upstream.on_chat = upstream.on_other = answer
    request = {"model": "gpt-4o", "max_tokens": 50, PATHS[path]: [*chat(20, 100), user("Well?")]}
    headers = {"X-Context-Mode": "sliding", "X-Context-Budget": "1000", "X-Session-Id": "s"}
    async with gateway.http.post(f"/v1/{path}", json=request, headers=headers) as response:
        await response.read()
        assert response.status == status
    return (await gateway.logs())[-1]


@pytest.mark.parametrize("path", PATHS)
async def test_an_error_body_of_any_shape_is_logged(gateway, upstream, path):
    for status, body in REFUSALS:
        said = (await send(gateway, upstream, path, status, body))["error"]
        assert WORDS in said and "<" not in said and "p {}" not in said, body


@pytest.mark.storage
@pytest.mark.parametrize("path", PATHS)
async def test_an_error_inside_a_200_is_a_failure_and_saves_nothing(gateway, upstream, path):
    for body in INSIDE_A_200:
        row = await send(gateway, upstream, path, 200, body)
        assert (row["status"], row["error"], row["cost"], row["baseline_cost"]) == (200, WORDS, None, None), body
    count = len(INSIDE_A_200)
    for query in ("", "?session=s"):
        total = (await get(gateway, f"/admin/stats{query}"))["total"]
        assert (total["failed"], total["tokens_before"], total["cost"]) == (count, 0, {})
    assert [len(await get(gateway, f"/admin/logs?status={name}")) for name in ("error", "ok")] == [count, 0]
    assert (await get(gateway, "/admin/sessions"))[0]["failed"] == count


async def test_an_odd_answer_is_no_failure(gateway, upstream):
    for body in (completion("error"), completion(None, None) | {"message": "success"}, {"id": "x"}, (b": ping\n\n",)):
        assert (await send(gateway, upstream, "chat/completions", 200, body))["error"] is None, body
