"""The log: exact, linear, private, and never in a request's way."""

import asyncio
import json
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import openai
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text

from gateway.config.settings import LogSettings
from gateway.errors import UsageError
from gateway.reports.explain import fates, forwarded_body, original_body
from gateway.store import schema
from gateway.store.database import Database, upgrade, utc
from gateway.store.deletion import apply_retention, delete_session
from gateway.store.knowledge_schema import INDEX_PREFIX
from gateway.store.transcripts import read_transcript
from tests.support.conversations import TOOLS, assistant, chat, prose, requests_of, system, tool_loop, user
from tests.support.gateway import KEY
from tests.support.upstream import error

HELLO = [user("Hello")]


async def transcript(gateway, response):
    await gateway.settle()
    return await read_transcript(gateway.services.database, response.headers["X-Context-Request-Id"])


def stored_bytes(db):
    return b"".join(path.read_bytes() for path in Path(db).parent.glob(f"{Path(db).name}*"))


async def test_a_row_is_readable_with_plain_sqlite_without_any_flush(gateway, db):
    await gateway.chat([*chat(60), *HELLO], "sliding", 1000, session="s")
    with closing(sqlite3.connect(db)) as connection:
        connection.row_factory = sqlite3.Row
        async with asyncio.timeout(10):
            while not (row := connection.execute("SELECT * FROM logs").fetchone()):
                await asyncio.sleep(0.05)
    assert (row["model"], row["mode"], row["status"], row["messages_before"]) == ("gpt-4o", "sliding", 200, 121)
    assert row["tokens_before"] > row["tokens_after"] == row["prompt_tokens"]
    filled = (
        "request_id created_at session_id reason messages_after cached_tokens completion_tokens overhead_ms ttft_ms"
    )
    assert None not in [row[name] for name in filled.split()]


@pytest.mark.storage
@pytest.mark.parametrize("mode", ["off", "sliding", "layered", "agent", "rag"])
async def test_both_prompts_and_the_answer_are_rebuilt_exactly(start, upstream, mode):
    gateway = await start(cache_markers="cache_control", pins={"first": 1})
    tools = [{"type": "function", "function": {"name": "read", "description": prose(100, "tool")}}]
    messages = [system(prose(1100, "s")), user("Begin \0 now."), assistant(prose(300, "a")), *chat(40)]
    messages += [user("what was that violin"), *tool_loop(12)]
    for request in requests_of(messages)[-14::3]:
        response = await gateway.chat(request, mode, 5000, tools=tools)
        stored, answer = await transcript(gateway, response)
        assert json.loads(forwarded_body(stored)) == upstream.last.body
        assert (json.loads(original_body(stored))["messages"], answer) == (request, "OK.")
        assert all(fate.reason for fate in fates(stored))
        assert sum(fate.forwarded_text is not None for fate in fates(stored)) == len(upstream.last.messages)


async def test_storage_grows_linearly_even_with_a_clock_and_an_image(gateway):
    image = user(
        [
            {"type": "text", "text": "See."},
            {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 200_000}},
        ]
    )
    sizes = []
    for number, request in enumerate(requests_of([image, assistant("A cat."), *chat(119)]), 1):
        await gateway.chat([system(f"It is second {number}."), *request], "sliding", tools=TOOLS)
        if number % 40 == 0:
            parts = ("sum(length(body)) FROM messages", "50 * count(*) FROM links", "sum(length(plan)) FROM details")
            sizes += (await gateway.rows("SELECT " + " + ".join(f"(SELECT {part})" for part in parts)))[0].values()
    assert sizes[2] - sizes[1] < 1.2 * (sizes[1] - sizes[0]) < 100_000


async def test_no_credential_is_stored_even_on_error_paths(gateway, upstream, db):
    upstream.on_own_call = lambda *_: f"The key is {KEY}."
    leaked = [user(f"My key is {KEY}"), assistant("Oh."), *chat(60), user(f"Is {KEY} safe")]
    await gateway.chat(leaked, "layered", 2500, extra_query={"api-key": KEY}, user=KEY)
    upstream.on_chat = lambda *_: error(f"Incorrect API key provided: {KEY}", 401)
    with pytest.raises(openai.AuthenticationError):
        await gateway.chat(leaked)
    await upstream.stop()
    with pytest.raises(openai.InternalServerError):
        await gateway.chat(leaked, extra_query={"api-key": KEY})
    await gateway.settle()
    assert len(await gateway.logs()) == 3
    assert KEY.encode() not in stored_bytes(db)


async def test_a_metadata_only_log_holds_no_text(start, upstream, db):
    gateway = await start(log={"content": False})
    upstream.on_chat = lambda *_: "The marmot answers."
    assert await transcript(gateway, await gateway.chat([user("Ask the marmot.")])) is None
    assert (await gateway.logs())[0]["completion_tokens"] > 0
    assert b"marmot" not in stored_bytes(db)


async def test_a_locked_database_fails_no_request_and_rows_arrive_later(gateway, upstream, db):
    with closing(sqlite3.connect(db, isolation_level=None)) as other:
        other.execute("BEGIN EXCLUSIVE")
        await asyncio.gather(*(gateway.chat(HELLO) for _ in range(200)))
        await gateway.chat([*chat(60), *HELLO], "summary", 2500, session="s")
        assert "Summary number 1." in upstream.last.text
        assert (await gateway.chat(HELLO, session="s")).headers["X-Context-Mode"] == "summary"
    await gateway.services.tasks.finish(10)
    assert len(await gateway.logs()) == 202
    assert len(await gateway.rows("SELECT * FROM memos WHERE value IS NOT NULL")) >= 1


@pytest.mark.storage
async def test_a_full_queue_drops_and_counts_and_later_rows_are_still_whole(gateway):
    writer = gateway.services.writer
    writer._queue_bytes = 0
    await gateway.chat([*chat(3), *HELLO])
    await writer.flush()
    writer._queue_bytes = 10**6
    messages = [*chat(3), *HELLO, assistant("Hi."), *HELLO]
    stored, _ = await transcript(gateway, await gateway.chat(messages))
    assert json.loads(original_body(stored))["messages"] == messages
    assert await gateway.rows("SELECT value FROM meta WHERE name = 'dropped_log_rows'") == [{"value": "1"}]


@pytest.mark.storage
async def test_retention_removes_old_rows_and_only_their_own_messages(gateway):
    database, shared = gateway.services.database, [system(), *chat(3)]
    old = await gateway.chat([*shared, user("An old secret.")])
    new = await gateway.chat([*shared, user("Still wanted.")])
    await gateway.settle()
    async with database.write() as connection:
        aged = schema.logs.update().where(schema.logs.c.request_id == old.headers["X-Context-Request-Id"])
        await connection.execute(aged.values(created_at=utc(time.time() - 31 * 86400)))
    assert await apply_retention(database, LogSettings()) == 1
    assert "secret" not in str(await gateway.rows("SELECT body FROM messages"))
    stored, _ = await transcript(gateway, new)
    assert json.loads(original_body(stored))["messages"] == [*shared, user("Still wanted.")]


@pytest.mark.storage
async def test_a_conversation_that_goes_on_after_its_deletion_is_logged_whole(gateway):
    first, second = requests_of([*chat(3), *HELLO])[-2:]
    await gateway.chat(first, session="s")
    await delete_session(gateway.services.database, (await gateway.logs())[0]["tenant"], "s")
    assert await gateway.rows("SELECT hash FROM links UNION SELECT hash FROM messages") == []
    stored, _ = await transcript(gateway, await gateway.chat(second, session="s"))
    assert json.loads(original_body(stored))["messages"] == second


@pytest.mark.storage
async def test_the_migrations_build_the_same_schema_as_a_new_database(db):
    database = Database(db)
    async with database.write() as connection:
        await connection.run_sync(upgrade)
        changes = await connection.run_sync(lambda c: compare_metadata(MigrationContext.configure(c), schema.metadata))
        # The full-text index is made by its own statements, outside the metadata.
        assert [change for change in changes if not getattr(change[1], "name", "").count(INDEX_PREFIX)] == []
        assert await connection.scalar(text("SELECT version_num FROM alembic_version")) == schema.REVISION
    await database.close()


async def test_a_database_from_a_newer_version_or_another_program_is_left_alone(tmp_path):
    scripts = {
        "newer version": "CREATE TABLE alembic_version (version_num); INSERT INTO alembic_version VALUES ('9999')",
        "not the gateway's": "CREATE TABLE logs (line)",
    }
    for cause, script in scripts.items():
        with closing(sqlite3.connect(tmp_path / cause)) as connection:
            connection.executescript(script)
        with pytest.raises(UsageError, match=f": it .*{cause}"):
            await Database(str(tmp_path / cause)).open()
