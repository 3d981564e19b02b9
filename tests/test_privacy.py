"""Credentials, and a log that keeps no content."""

import asyncio
import json

import pytest
from yarl import URL

from tests.support.conversations import chat, user
from tests.support.gateway import KEY
from tests.support.upstream import error

MARK = "my nurse Zebulon"


async def tenant_with(gateway, headers, query=""):
    body = {"model": "gpt-4o", "messages": [user("Hi")]}
    (await gateway.http.post(f"/v1/chat/completions{query}", json=body, headers=headers)).release()
    return (await gateway.logs())[-1]["tenant"]


async def test_every_credential_of_a_request_counts_towards_its_tenant(gateway):
    shared = {"Authorization": "Bearer placeholder"}
    tenants = [await tenant_with(gateway, shared), await tenant_with(gateway, shared, "?key=key-c")]
    tenants += [await tenant_with(gateway, shared | {"api-key": key}) for key in ("key-a", "key-b")]
    assert len(set(tenants)) == 4
    assert await tenant_with(gateway, {"x-api-key": KEY}) == await tenant_with(gateway, {})
    await gateway.http.post("/gateway/sessions/s/notes", json={"text": "A's"}, headers=shared | {"api-key": "key-a"})
    for key, notes in (("key-a", ["A's"]), ("key-b", [])):
        response = await gateway.http.get("/gateway/sessions/s", headers=shared | {"api-key": key})
        assert (await response.json())["notes"] == notes


async def test_a_malformed_header_does_not_put_its_key_on_stderr(gateway, caplog):
    reader, writer = await asyncio.open_connection("127.0.0.1", URL(gateway.url).port)
    writer.write(f"POST /v1/chat/completions HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {KEY}\r\r\n\r\n".encode())
    assert b" 400 " in await reader.readline()
    writer.close()
    assert "Authorization: [credential]" in caplog.text and KEY[8:] not in caplog.text


async def test_an_apps_key_is_taken_out_of_what_it_stores(gateway):
    request_id = (await gateway.chat([user("Hi")], session="s")).headers["X-Context-Request-Id"]
    escaped = json.dumps({"text": f"Use {KEY}"}).replace("-", "\\u002d")
    await gateway.http.post("/gateway/sessions/s/notes", data=escaped)
    await gateway.http.patch("/gateway/sessions/s/task", json={"slots": {"key": KEY}})
    await gateway.http.post("/gateway/feedback", json={"request_id": request_id, "rating": 1, "comment": KEY})
    stored = str([await gateway.rows(f"SELECT * FROM {table}") for table in ("sessions", "feedback")])
    assert KEY not in stored and stored.count("[credential]") == 3


@pytest.mark.parametrize(
    ("mode", "reply"),
    [
        ("summary", None),
        ("task", None),
        ("task", {"task": "book", "status": "active", "slots": {"people": MARK}}),
        ("task", {"task": "book", "status": "active", "slots": {MARK: 1}}),
        ("task", {"task": MARK, "status": "active", "slots": {}}),
        ("task", {"task": "book", "status": MARK, "slots": {}}),
    ],
)
async def test_without_content_no_warning_or_error_quotes_the_conversation(start, upstream, mode, reply):
    slots = {"type": "object", "properties": {"people": {"type": "integer"}}}
    gateway = await start(log={"content": False}, tasks={"declared": {"book": {"slots": slots}}})
    upstream.on_own_call = lambda request, seen: json.dumps(reply) if reply else error(f"Cannot read: {MARK}")
    for _ in range(2):
        await gateway.chat([user(MARK), *chat(40, 100)[1:], user(MARK)], mode, 2000)
        await gateway.settle()
    rows, calls = await gateway.logs(), await gateway.rows("SELECT * FROM model_calls")
    assert rows[-1]["warning"] and calls and "Zebulon" not in str([rows, calls])
    assert reply or calls[0]["error"] == "the upstream answered 400"


async def test_a_gateway_without_content_says_at_start_what_it_still_stores(spawn, tmp_path):
    (settings := tmp_path / "settings.yaml").write_text("log: {content: false}")
    async with spawn("--config", str(settings)) as served:
        announced = await asyncio.wait_for(served.process.stdout.readuntil(b"dashboard"), 30)
    assert b"summaries, task states" in announced and b"log.derived: false" in announced
