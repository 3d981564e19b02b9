"""Forgotten means gone: from every table and every byte of the files, whatever was running at the time."""

import asyncio
import json
import random
import re
import subprocess
from pathlib import Path

import pytest
from aiohttp import web

from gateway.store import remnants, schema
from tests.support.conversations import assistant, chat, prose, user
from tests.support.gateway import KEY
from tests.support.measuring import command as command
from tests.support.upstream import error
from tests.test_admin_routes import get

GONE, KEPT = "Xylographer", "Quartermaster"
OTHER_KEY = "sk-test-key-of-another-tenant"
MODES = ("summary", "layered", "task", "sliding", "full", "off")
WIRES = {"chat/completions": "messages", "responses": "input", "messages": "messages"}


class Customer:
    """Puts its word into everything that it can store."""

    def __init__(self, word, key, chance):
        self.word, self.key, self.chance = word, key, chance
        self.session, self.user = f"session-{word[0]}", f"user-{word[0]}"

    def text(self, words):
        return " ".join(f"{prose(10, self.chance.random())} My code is {self.word}-{n}." for n in range(words // 10))

    async def send(self, gateway, method, path, body, **headers):
        headers["Authorization"] = f"Bearer {self.key}"
        async with gateway.http.request(method, path, json=body, headers=headers) as response:
            assert response.status < 300 or "refuse" in json.dumps(body), await response.text()
            await response.read()
            return response

    async def chat(self, gateway, mode, last="Go on.", wire=None):
        chance = self.chance
        wire, opening = wire or chance.choice(list(WIRES)), self.text(chance.choice((10, 600)))
        history = [user(opening), assistant(self.text(20)), *chat(20, 60, chance.random()), user(f"{last} {self.word}")]
        headers = {"X-Session-Id": self.session, "X-Context-User": self.user}
        headers |= {"X-Context-Mode": mode, "X-Context-Budget": "2000"}
        headers |= {"X-Context-History": chance.choice(("stored", "sent"))}
        body = {"model": "gpt-4o", "max_tokens": 50, "stream": chance.random() < 0.5, WIRES[wire]: history}
        return (await self.send(gateway, "POST", f"/v1/{wire}", body, **headers)).headers["X-Context-Request-Id"]

    async def plant(self, gateway):
        session = f"/gateway/sessions/{self.session}"
        for mode in self.chance.sample(MODES, 3):
            verdict = {"request_id": await self.chat(gateway, mode), "rating": -1, "comment": self.text(300)[:4000]}
            await self.send(gateway, "POST", "/gateway/feedback", verdict)
            await self.send(gateway, "POST", f"{session}/notes", {"text": self.text(300)[:2000]})
        await self.chat(gateway, "sliding", "Please refuse.")
        await self.send(gateway, "PATCH", f"{session}/task", {"slots": {"code": self.text(10)}})


class Model:
    """Repeats the word that it is sent, and can hold its answers back."""

    def __init__(self, upstream):
        self.may_answer, self.held = asyncio.Event(), 0
        self.may_answer.set()
        upstream.on_chat = upstream.on_own_call = upstream.on_other = self.answer

    async def answer(self, request, seen):
        word, purpose = GONE if GONE.encode() in seen.raw else KEPT, seen.headers.get("X-Context-Purpose")
        self.held += not self.may_answer.is_set()
        await self.may_answer.wait()
        if not purpose and re.search(rb'Please refuse\. \w+"', seen.raw[-100:]):  # and not where memory quotes it
            return error(f"Cannot read {word}")
        task = json.dumps({"task": "order", "status": "active", "slots": {"code": word}})
        text = task if purpose == "task-state" else f"The code is {word}."
        if request.path.endswith("/messages"):
            return web.json_response(
                {"role": "assistant", "content": [{"type": "text", "text": text}], "stop_reason": "end_turn"}
            )
        return text


async def holding(gateway, word):
    """The tables and files that hold the word."""
    found = [name for name in schema.metadata.tables if word in str(await gateway.rows(f"SELECT * FROM {name}"))]
    if path := gateway.services.database.path:
        found += [file.name for file in Path(path).parent.glob(f"{path.name}*") if word.encode() in read(file)]
    return found


def read(file):
    """In another process: closing a file in this one would drop SQLite's locks on it."""
    return subprocess.run(["cat", file], capture_output=True, check=True).stdout


@pytest.mark.storage
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("scope", ["session", "user", "tenant"])
async def test_deleted_text_is_nowhere_and_no_job_brings_it_back(start, upstream, scope, seed):
    chance, model = random.Random(f"{scope}{seed}"), Model(upstream)
    workers = [await start(tasks={"wait": 0.05}, summary={"wait": 0.05}) for _ in range(2)]
    gone, kept = Customer(GONE, KEY, chance), Customer(KEPT, OTHER_KEY if scope == "tenant" else KEY, chance)
    await asyncio.gather(*(customer.plant(chance.choice(workers)) for customer in (gone, kept)))
    if scope != "session":
        await gone.send(workers[0], "POST", f"/gateway/users/{gone.user}/items", {"text": gone.text(20)})
    for worker in workers:
        await worker.settle()
    assert {"logs", "messages", "details", "sessions", "feedback", "user_items"} <= set(await holding(workers[0], GONE))
    tenant = (await get(workers[0], f"/admin/sessions?session={gone.session}"))[0]["tenant"]

    model.may_answer.clear()
    running = [asyncio.create_task(gone.chat(chance.choice(workers), mode)) for mode in ("summary", "task", "full")]
    while model.held < 4:  # the requests, and at least one of the gateway's own calls
        await asyncio.sleep(0.02)
    if scope == "user":
        await gone.send(workers[0], "DELETE", f"/gateway/users/{gone.user}", None)
    else:
        path = f"/admin/sessions/{gone.session}" if scope == "session" else f"/admin/tenants/{tenant}"
        assert (await workers[0].admin("DELETE", path)).status == 200
    assert await holding(workers[0], GONE) == []
    model.may_answer.set()
    await asyncio.gather(*running)
    for worker in workers:
        await worker.settle()
    assert await holding(workers[0], GONE) == []
    assert (await workers[1].admin("GET", f"/admin/sessions/{gone.session}")).status == 404
    assert {"logs", "messages", "details", "sessions", "feedback", "user_items"} <= set(await holding(workers[0], KEPT))

    await gone.chat(workers[1], "sliding")
    assert "logs" in await holding(workers[1], GONE), "a request made after the deletion is logged as usual"


async def test_with_neither_content_nor_derived_text_no_conversation_is_stored(start, upstream):
    gateway, customer = await start(log={"content": False, "derived": False}), Customer(GONE, KEY, random.Random(0))
    Model(upstream)
    for mode in MODES:
        await customer.chat(gateway, mode)
        await gateway.settle()
    await customer.chat(gateway, "task", "Please refuse.")
    history = [user(customer.text(50)), *chat(40, 60)[1:], user("Well?")]
    for _ in range(2):
        await gateway.chat(history, "summary", 2000)
        await gateway.settle()
    assert f"The code is {GONE}." in upstream.last.text
    assert len(await gateway.logs()) == len(MODES) + 3 and await holding(gateway, GONE) == []


async def test_rows_that_moved_between_pages_leave_no_copy(gateway, command, db, monkeypatch, caplog):
    """Overwriting the deleted rows is not enough once pages have been merged."""
    chance, names = random.Random(0), [f"{GONE}{letter}" for letter in "abcdefgh"]
    for number in range(240):
        name = chance.choice(names)
        await gateway.chat([user(f"{name} {number} " * chance.choice((3, 10, 40)))], "off", session=name)
    for name in names[:4]:
        await gateway.admin("DELETE", f"/admin/sessions/{name}")
        assert await holding(gateway, name) == []
    monkeypatch.setattr(remnants, "REWRITTEN_BYTES", 0)
    for name in names[4:7]:
        await gateway.admin("DELETE", f"/admin/sessions/{name}")
    assert "delete remnants" in caplog.text
    assert (await command("delete", "remnants", "--db", db)).code == 0
    assert [name for name in names if await holding(gateway, name)] == names[7:]


@pytest.mark.storage
@pytest.mark.parametrize("is_new", [True, False])
async def test_a_summary_goes_with_its_user_while_its_request_is_still_being_answered(gateway, upstream, is_new):
    """Only the log says whose a summary is, and that request has no row yet."""
    arrived, may_answer = asyncio.Event(), asyncio.Event()

    async def hold(*_):
        arrived.set()
        await may_answer.wait()

    history, headers = [user(f"I am {GONE}."), *chat(40)[1:], user("Well?")], {"X-Context-User": "u"}
    if not is_new:
        await gateway.chat(history, "sliding", 2000, headers=headers)
    upstream.on_chat, upstream.on_own_call = hold, lambda *_: f"The user is {GONE}."
    running = asyncio.create_task(gateway.chat(history, "summary", 2000, headers=headers))
    await arrived.wait()
    await gateway.settle()
    assert "memos" in await holding(gateway, GONE)
    assert (await gateway.http.delete("/gateway/users/u")).status == 200
    assert await holding(gateway, GONE) == []
    may_answer.set()
    await running
    await gateway.settle()
    assert await holding(gateway, GONE) == []
