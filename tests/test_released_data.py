"""Databases that a release wrote still open, read and serve. tests/released/write.py made them."""

import json
import lzma
import re
import sqlite3
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest

pytestmark = pytest.mark.storage

FORMATS = sorted(path.parent for path in (Path(__file__).parent / "released").glob("*/sqlite.db.xz"))
#: The rows are older than the default retention.
KEEP_ALL = {"retention_days": 0}


def is_postgresql(db):
    return "://" in db


async def query(db, sql):
    """With the driver alone, since the gateway migrates what it opens."""
    if not is_postgresql(db):
        with closing(sqlite3.connect(db)) as connection:
            connection.row_factory = sqlite3.Row
            return [dict(row) for row in connection.execute(sql)]
    import asyncpg

    connection = await asyncpg.connect(db)
    try:
        return [dict(row) for row in await connection.fetch(sql)]
    finally:
        await connection.close()


async def tables(db):
    if is_postgresql(db):
        sql = "SELECT tablename AS name FROM pg_tables WHERE schemaname = 'public'"
    else:  # the text index cannot be scanned, but the tables that hold it can
        sql = "SELECT name FROM sqlite_master WHERE type = 'table' AND sql NOT LIKE 'CREATE VIRTUAL%'"
    names = {row["name"] for row in await query(db, sql)} - {"alembic_version"}
    return {name: await query(db, f'SELECT * FROM "{name}"') for name in names}


@pytest.fixture(params=FORMATS, ids=lambda folder: folder.name)
async def logged(request, db):
    """Puts the release's database at `db`, and gives its requests with what was sent upstream for each."""

    def unpacked(name):
        return lzma.decompress((request.param / f"{name}.xz").read_bytes())

    if not is_postgresql(db):
        Path(db).write_bytes(unpacked("sqlite.db"))
        return json.loads(unpacked("sqlite.requests.json"))
    import asyncpg

    connection = await asyncpg.connect(db)
    await connection.execute(unpacked("postgresql.sql").decode())
    await connection.close()
    return json.loads(unpacked("postgresql.requests.json"))


@pytest.fixture
async def gateway(start, logged):
    return await start(log=KEEP_ALL)


async def read(gateway, path, **query):
    response = await gateway.admin("GET", path, params=query)
    assert response.status == 200, await response.text()
    return await response.json()


async def resend(gateway, request):
    async with gateway.http.post(request["path"], json=request["body"], headers=request["headers"]) as response:
        answer = await response.text()
        assert response.status == 200, answer
        assert "X-Context-Warning" not in response.headers
    await gateway.settle()


async def test_every_row_keeps_its_values(start, db, logged):
    before = await tables(db)
    assert len(before["logs"]) == len(logged)
    assert {row["kind"] for row in before["memos"]} == {"summary", "task"}
    await (await start(log=KEEP_ALL)).stop()
    after = await tables(db)
    for name, rows in before.items():
        if rows:
            kept = Counter(tuple(row[column] for column in rows[0]) for row in after[name])
            assert not Counter(tuple(row.values()) for row in rows) - kept, name


async def test_the_log_gives_both_prompts_of_every_request(gateway, logged):
    assert {row["request_id"] for row in await read(gateway, "/admin/logs")} == {request["id"] for request in logged}
    for request in logged:
        row = await read(gateway, f"/admin/logs/{request['id']}")
        assert row["request"] == json.loads(request["sent"])
        assert row["original"] == request["body"]
        assert (row["mode"], row["status"]) == (request["mode"], 200)


async def test_notes_task_state_feedback_and_documents_are_read(gateway, logged):
    async with gateway.http.get("/gateway/sessions/noted") as response:  # the same key is still the same tenant
        assert (await response.json())["notes"] == ["Allergic to peanuts. 不吃花生。"]
    task = await read(gateway, "/admin/sessions/booking")
    assert (task["task"], task["status"], task["slots"]) == ("table", "active", {"time": "afternoon", "people": 4})
    assert (task["replaced"], task["set_by_app"]) == ({"time": ["10 am"]}, {"people": 4})
    assert "Summary number" in (await read(gateway, "/admin/sessions/summarised"))["summary"]["text"]
    rows = await read(gateway, "/admin/logs")
    rated = {row["request_id"]: (row["rating"], row["comment"]) for row in rows if row["rating"]}
    assert rated == {logged[0]["id"]: (-1, "答非所问"), logged[1]["id"]: (1, None)}
    for question, answer in (("When do refunds arrive?", "within 14 days"), ("保价费是多少？", "千分之五")):
        assert answer in (await read(gateway, "/admin/kb/shop/search", q=question))["passages"][0]["text"]


async def test_a_request_sent_again_gets_the_same_bytes_from_what_is_stored(gateway, upstream, logged):
    """Other bytes would cost every running conversation its cache at the upgrade."""
    for mode in ("sliding", "rag", "task", "summary"):
        requests = [request for request in logged if request["mode"] == mode]
        assert any('<context kind=\\"' in request["sent"] for request in requests), mode
        for request in requests:
            await resend(gateway, request)
            assert upstream.last.raw.decode() == request["sent"]
    assert upstream.own_calls == []


async def test_layered_uses_the_stored_summary(gateway, upstream, logged):
    [request] = [request for request in logged if request["mode"] == "layered"]
    await resend(gateway, request)
    # The release wrote the one that it sent, and the next one ahead of its cut.
    sent = int(re.search(r"Summary number (\d+)\.", request["sent"])[1])
    assert int(re.search(r"Summary number (\d+)\.", upstream.last.text)[1]) in (sent, sent + 1)
    assert upstream.own_calls == []
