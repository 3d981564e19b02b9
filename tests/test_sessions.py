"""A session's state when it is full, and when the database or the process is slow."""

import asyncio
import json
import time

import pytest

from gateway.store.sessions import MAX_STATE_BYTES
from tests.support.conversations import chat, user

SESSION = "/gateway/sessions/s"
TASK = {"task": "order", "status": "active", "slots": {"code": "ZX-48213"}}


async def fill(gateway):
    """To the last byte."""
    size = MAX_STATE_BYTES - 3000
    assert (await gateway.http.patch(f"{SESSION}/task", json={"slots": {"bulk": "x" * size}})).status == 200
    for length in (2000, 1000, 500, 250, 125, 64, 32, 16, 8, 4, 2, 1):
        await gateway.http.post(f"{SESSION}/notes", json={"text": "n" * length})
    refused = await gateway.http.post(f"{SESSION}/notes", json={"text": "one more"})
    assert (refused.status, (await refused.json())["error"]["code"]) == (413, "session_too_large")


@pytest.mark.storage
@pytest.mark.parametrize("mode", ["layered", "task"])
async def test_a_full_session_still_chats_and_keeps_its_mode_and_task(gateway, upstream, mode):
    upstream.on_own_call = lambda *_: json.dumps(TASK)
    await fill(gateway)
    for named in (mode, None):
        response = await gateway.chat([*chat(60), user("So?")], named, 2500, session="s")
        assert response.headers["X-Context-Mode"] == mode
        assert int(response.headers["X-Context-Tokens-After"]) <= 2500
        await gateway.settle()
    await gateway.restart()
    state = await (await gateway.http.get(SESSION)).json()
    assert (state["mode"], state["slots"].get("code")) == (mode, "ZX-48213" if mode == "task" else None)


async def test_a_full_sessions_task_can_be_ended_and_cleared_but_not_grown(gateway):
    await fill(gateway)
    assert (await gateway.http.patch(f"{SESSION}/task", json={"status": "done"})).status == 200
    assert (await gateway.http.patch(f"{SESSION}/task", json={"slots": {"more": "x" * 5000}})).status == 413
    assert (await gateway.http.delete(f"{SESSION}/task")).status == 200
    assert (await gateway.http.post(f"{SESSION}/notes", json={"text": "one more"})).status == 200


@pytest.mark.storage
async def test_a_process_that_stands_still_does_not_give_up_on_its_database(gateway):
    await gateway.http.post(f"{SESSION}/notes", json={"text": "VIP"})
    reading = asyncio.create_task(gateway.services.database.lookup("SELECT session_id FROM sessions"))
    await asyncio.sleep(0)
    time.sleep(0.6)  # as an import or a busy machine does
    assert [row[0] for row in await reading] == ["s"]


@pytest.mark.storage
async def test_a_mode_is_saved_and_the_routes_answer_while_requests_spare_the_database(start, upstream):
    gateway, released = await start(tasks={"wait": 0}), asyncio.Event()

    async def hang(*_):
        await released.wait()

    upstream.on_own_call = hang
    await gateway.chat([user("Hello.")], "task", session="s")
    gateway.services.database._resting_until = float("inf")
    await gateway.chat([user("Hello.")], "sliding", session="s")
    assert (await gateway.http.post(f"{SESSION}/notes", json={"text": "VIP"})).status == 200
    released.set()
    await gateway.restart()
    state = await (await gateway.http.get(SESSION)).json()
    assert (state["mode"], state["notes"]) == ("sliding", ["VIP"])
