"""The vectors of old turns outlast a process, and nothing else."""

import asyncio
import json
import sqlite3
from contextlib import closing

import pytest
from aiohttp import web

from gateway.config.settings import LogSettings
from gateway.store.deletion import apply_retention
from tests.support.conversations import assistant, chat, user
from tests.test_knowledge import calls_for, embeddings

FACT = "Refunds go out on Mondays."
# In a reply, which only recall brings back.
MESSAGES = [*chat(10), user("Any news?"), assistant(FACT), *chat(90, seed=1), user("When am I reimbursed?")]
SETTINGS = {"knowledge": {"embedding": {"model": "e"}}}


@pytest.fixture(autouse=True)
def embedder(upstream):
    upstream.on_other = embeddings


async def quiet(gateway):
    while running := set(gateway.services.tasks._running):
        await asyncio.wait(running)


async def ask(gateway, messages=MESSAGES, **options):
    response = await gateway.chat(messages, "layered", 2500, **options)
    await quiet(gateway)
    return response.headers.get("X-Context-Warning")


async def vectors(gateway):
    return await gateway.rows("SELECT tenant, session_id, value FROM memos WHERE kind = 'vector'")


def embedded(upstream):
    return sum(len(seen.body["input"]) for seen in calls_for(upstream, "embedding"))


@pytest.mark.storage
async def test_a_restart_and_another_worker_embed_nothing_and_send_the_same_prompt(start, upstream):
    gateway = await start(**SETTINGS)
    await ask(gateway)
    await ask(gateway)
    prompt, count = upstream.last.messages, embedded(upstream)
    assert FACT in upstream.last.text and count == len(await vectors(gateway))
    await gateway.restart()
    assert (await gateway.dry_run(MESSAGES, "layered", 2500))["request"]["messages"] == prompt
    for process in (gateway, await start(**SETTINGS)):
        assert await ask(process) is None
        assert (upstream.last.messages, embedded(upstream)) == (prompt, count)


async def test_another_tenant_or_model_shares_no_vector(start, upstream):
    gateway = await start(**SETTINGS)
    await ask(gateway)
    count = embedded(upstream)
    await ask(gateway, key="sk-another-tenants-key")
    await ask(await start(knowledge={"embedding": {"model": "other"}}))
    assert embedded(upstream) == len(await vectors(gateway)) == 3 * count


@pytest.mark.storage
@pytest.mark.parametrize("what", ["session", "conversation", "tenant"])
async def test_deletion_takes_them_from_the_database_and_from_memory(start, upstream, what):
    gateway, session = await start(**SETTINGS), None if what == "conversation" else "s"
    await ask(gateway, session=session)
    count, [row] = embedded(upstream), await gateway.logs()
    await ask(gateway, key="sk-another-tenants-key")
    path = f"/admin/tenants/{row['tenant']}" if what == "tenant" else f"/admin/sessions/{row['conversation_id']}"
    assert (await gateway.admin("DELETE", path)).status == 200
    left = await vectors(gateway)
    assert len(left) == count and row["tenant"] not in {item["tenant"] for item in left}
    await ask(gateway, session=session)
    assert embedded(upstream) == 3 * count


@pytest.mark.storage
async def test_embedding_that_is_under_way_does_not_undo_a_deletion(start, upstream):
    released = asyncio.Event()

    async def slow(request, seen):
        await released.wait()
        return embeddings(request, seen)

    upstream.on_other = slow
    gateway, other = await start(knowledge={**SETTINGS["knowledge"], "wait": 0.8}), await start()
    await gateway.chat(MESSAGES, "layered", 2500, session="s")
    await gateway.settle()
    assert (await other.admin("DELETE", "/admin/sessions/s")).status == 200
    released.set()
    await quiet(gateway)
    assert embedded(upstream) > 50 and not await vectors(gateway)


@pytest.mark.storage
async def test_retention_takes_them_with_their_request(start):
    gateway = await start(**SETTINGS)
    await ask(gateway)
    database, count = gateway.services.database, len(await vectors(gateway))
    await apply_retention(database, LogSettings(max_rows=1))
    assert len(await vectors(gateway)) == count > 0
    await gateway.chat([user("Hello")])
    await gateway.settle()
    await apply_retention(database, LogSettings(max_rows=1))
    assert not await vectors(gateway)


async def test_a_locked_database_costs_no_recall(start, upstream, db):
    gateway = await start(**SETTINGS)
    with closing(sqlite3.connect(db, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        await gateway.chat(MESSAGES, "layered", 2500)
    assert FACT in upstream.last.text


async def test_a_model_that_changes_its_size_is_asked_again(start, upstream):
    def longer(request, seen):
        if (usual := embeddings(request, seen)) is None:
            return None
        data = json.loads(usual.text)["data"]
        return web.json_response({"data": [{**item, "embedding": [*item["embedding"], 0]} for item in data]})

    gateway = await start(**SETTINGS)
    await ask(gateway)
    await gateway.restart()
    upstream.on_other, messages = longer, [*MESSAGES[:-1], user("Will I be reimbursed?")]
    assert "changed in size" in await ask(gateway, messages)
    assert await ask(gateway, messages) is None and FACT in upstream.last.text
