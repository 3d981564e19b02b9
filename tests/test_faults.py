"""Things that break around the gateway. benchmarks/faults.py tries the slow and the large ones."""

import asyncio
import json
import signal
import sqlite3
from contextlib import closing, suppress

import aiohttp
import openai
import psutil
import pytest
from aiohttp import web
from sqlalchemy import event, make_url

from gateway.reports.explain import original_body
from gateway.store.database import Database
from gateway.store.transcripts import read_transcript
from tests.support.conversations import chat, prose, user
from tests.support.upstream import chunk, stream

CHAT = "/v1/chat/completions"
HELLO = {"model": "gpt-4o", "messages": [user("Hello")]}


async def logged_ids(db):
    database = Database(db)
    await database.open()
    async with database.read() as connection:
        ids = list((await connection.exec_driver_sql("SELECT request_id FROM logs")).scalars())
    await database.close()
    return ids


async def test_after_kill_9_under_load_the_database_opens_whole(spawn, db):
    async with spawn() as served:

        async def load(lane):
            with suppress(aiohttp.ClientError):
                for turn in range(100_000):
                    messages = [*chat(turn % 30, seed=lane), user(f"Number {turn}")]
                    await (await served.http.post(CHAT, json={**HELLO, "messages": messages})).read()

        lanes = asyncio.gather(*map(load, range(8)))
        async with asyncio.timeout(60):
            while len(await logged_ids(db)) < 50:
                await asyncio.sleep(0.05)
        served.process.kill()
        await lanes
    with closing(sqlite3.connect(db)) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        sizes = connection.execute("SELECT request_id, messages_before FROM logs WHERE status = 200").fetchall()
    database = Database(db)
    for request_id, size in sizes[-50:]:
        assert len(json.loads(original_body((await read_transcript(database, request_id))[0]))["messages"]) == size
    await database.close()


@pytest.mark.parametrize("workers", ["1", "2"])
async def test_sigterm_drains_streams_and_flushes_the_log(spawn, upstream, db, workers):
    released = asyncio.Event()

    async def slow(request, _):
        response = await stream(request, [chunk({"content": "first"})])
        await released.wait()
        await response.write(chunk({"content": "last"}) + b"data: [DONE]\n\n")
        return response

    upstream.on_chat = slow
    async with spawn("--workers", workers) as served:
        response = await served.http.post(CHAT, json={**HELLO, "stream": True})
        served.process.send_signal(signal.SIGTERM)
        async with asyncio.timeout(20):
            with pytest.raises(aiohttp.ClientError):
                while True:  # until it stops taking new requests
                    await served.http.get("/healthz", headers={"Connection": "close"})
        released.set()
        assert (await response.read()).endswith(b"[DONE]\n\n")
        assert await asyncio.wait_for(served.process.wait(), 30) == 0
    assert await logged_ids(db) == [response.headers["X-Context-Request-Id"]]


@pytest.mark.storage
async def test_workers_forward_one_prompt_pay_for_one_summary_and_are_replaced(spawn, upstream, db):
    body, headers = (
        {**HELLO, "messages": [*chat(38), user("Go on.")]},
        {"X-Context-Mode": "summary", "X-Context-Budget": "2500"},
    )
    async with spawn("--workers", "2") as served:
        await asyncio.gather(*(served.http.post(CHAT, json=body, headers=headers) for _ in range(30)))
        parent = psutil.Process(served.process.pid)
        victim = parent.children()[0]
        victim.kill()
        async with asyncio.timeout(30):
            while victim in parent.children() or len(parent.children()) < 2:
                await asyncio.sleep(0.1)
        async with aiohttp.ClientSession(headers=served.http.headers) as fresh:
            assert (await fresh.post(served.url + CHAT, json=body, headers=headers)).status == 200
    assert len(upstream.own_calls) == len({seen.raw for seen in upstream.own_calls}) > 0
    assert len({seen.raw for seen in upstream.chats if "Excerpts" not in seen.text}) == 1


async def test_a_full_disk_fails_no_request_and_rows_arrive_once_there_is_room(gateway):
    engine, pages = gateway.services.database.engine, [1]

    @event.listens_for(engine.sync_engine, "checkout")
    def limit(connection, *_):
        connection.cursor().execute(f"PRAGMA max_page_count = {pages[0]}")  # SQLite then reports a full disk

    for number in range(3):
        await gateway.chat([user(prose(20_000, number))])
    assert await gateway.logs() == []
    assert (await (await gateway.http.get("/healthz")).json())["log"] == {"writable": False, "waiting": 3, "dropped": 0}
    pages[0] = 10**6
    assert len(await gateway.logs()) == 3


async def test_new_sessions_on_a_locked_database_leave_connections_for_others_and_are_saved_later(gateway, db):
    names = [f"s{number}" for number in range(40)]
    with closing(sqlite3.connect(db, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        await asyncio.gather(*(gateway.chat([user("Hi")], "sliding", session=name) for name in names))
        assert gateway.services.database.engine.pool.checkedout() <= 2
    async with asyncio.timeout(30):
        while len(saved := await gateway.rows("SELECT session_id, state FROM sessions")) < len(names):
            await asyncio.sleep(0.05)
    assert {row["session_id"]: json.loads(row["state"]) for row in saved} == {key: {"mode": "sliding"} for key in names}


@pytest.mark.storage
async def test_requests_go_on_while_the_database_server_is_away(gateway, upstream, db):
    if not db.startswith("postgresql"):
        pytest.skip("SQLite has no server")
    import asyncpg

    name = make_url(db).database
    server = await asyncpg.connect(db, database="postgres")
    await server.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
    await server.execute("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = $1", name)
    response = await gateway.chat([*chat(40), user("Go on.")], "summary", 2500, session="s")
    assert "could not be read" in response.headers["X-Context-Warning"]
    assert "Summary number 1." in upstream.last.text
    await gateway.services.writer.flush()
    await server.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
    await server.close()
    await gateway.services.writer.flush()
    assert len(await gateway.logs()) == 1


async def test_an_upstream_that_stalls_is_given_up_on(start, upstream):
    gateway = await start(timeouts={"idle": 0.2, "drain": 1})

    async def stall(request, seen):
        if seen.body.get("stream"):
            await stream(request, [chunk({"content": "so far"})])
        await asyncio.sleep(60)

    upstream.on_chat = stall
    with pytest.raises(openai.InternalServerError, match="did not answer in time"):
        await gateway.chat(HELLO["messages"])
    with pytest.raises(aiohttp.ClientPayloadError):
        await (await gateway.http.post(CHAT, json={**HELLO, "stream": True})).read()
    assert [row["status"] for row in await gateway.logs()] == [504, 502]


@pytest.mark.parametrize("reply", [b"", b"not HTTP at all\r\n\r\n", b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n{"])
async def test_an_upstream_that_resets_or_talks_nonsense_gives_a_502(gateway, upstream, reply):
    def reset(request, _):
        request.transport.write(reply)
        request.transport.close()
        return web.Response()

    upstream.on_chat = reset
    response = await gateway.http.post(CHAT, json=HELLO)
    assert (response.status, (await response.json())["error"]["code"]) == (502, "upstream_unreachable")
    upstream.on_chat = None
    assert (await gateway.http.post(CHAT, json=HELLO)).status == 200


@pytest.mark.parametrize(("path", "logged"), [(CHAT, [499]), ("/v1/audio/speech", [])])
async def test_a_flood_waits_for_a_slow_reader_who_is_dropped_in_the_end(start, upstream, caplog, path, logged):
    gateway, sent, ended = await start(timeouts={"idle": 0.5, "drain": 1}), [], asyncio.Event()

    async def flood(request, _):
        response = await stream(request, [])
        try:
            for _ in range(2000):
                await response.write(b"x" * 2**20)
                sent.append(1)
        finally:
            ended.set()
        return response

    setattr(upstream, "on_chat" if path == CHAT else "on_other", flood)
    unread = await gateway.http.post(path, json={**HELLO, "stream": True})
    await asyncio.wait_for(ended.wait(), 20)
    unread.close()
    assert len(sent) < 64  # megabytes: what the sockets hold, not what the upstream could send
    assert [row["status"] for row in await gateway.logs()] == logged
    assert "gateway/server" not in caplog.text  # no traceback


async def test_a_bug_in_a_layer_lets_the_request_through(gateway, upstream, monkeypatch):
    monkeypatch.setattr("middleware.memory.stated_facts.find_facts", lambda *_, **__: 1 / 0)
    messages = [*chat(60, seed="unseen"), user("Go on.")]
    response = await gateway.chat(messages, "summary", 2500)
    assert "the rewrite failed" in response.headers["X-Context-Warning"]
    assert upstream.last.messages == messages


async def test_too_many_messages_are_refused(gateway):
    response = await gateway.http.post(CHAT, json={"messages": [{}] * 100_001})
    assert (response.status, "limit is 100,000" in await response.text()) == (413, True)


async def test_millions_of_values_are_refused_but_commas_in_text_are_not(gateway, upstream):
    upstream.on_chat = lambda *_: web.json_response({})
    response = await gateway.http.post(CHAT, json={**HELLO, "logit_bias": [0] * 1_000_001})
    assert (response.status, "1,000,000 JSON values" in await response.text()) == (413, True)
    assert (await gateway.http.post(CHAT, json={"messages": [user('"[,\\' * 600_000)]})).status == 200


@pytest.mark.parametrize("line", ["admin_token: 2026-13-45", "modes: &again {mine: *again}"])
async def test_settings_that_yaml_cannot_build_are_refused_and_the_next_are_read(start, monkeypatch, line):
    monkeypatch.setattr("gateway.engine.services._RELOAD_SECONDS", 0.02)
    gateway = await start()
    gateway.settings_file.write_text(line)
    async with asyncio.timeout(5):
        while not gateway.services.config_problem:
            await asyncio.sleep(0.02)
        assert "is not valid YAML" in gateway.services.config_problem
        gateway.write_settings(budget=5000)
        while gateway.services.config.settings.budget != 5000:
            await asyncio.sleep(0.02)
