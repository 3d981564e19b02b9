"""Task state. The extractor is scripted, so this is plumbing, not a model's skill."""

import asyncio
import json

import pytest

from tests.support.conversations import assistant, chat, requests_of, user
from tests.support.upstream import error
from tests.support.users import turns

SLOTS = {"time": {"type": "string"}, "people": {"type": "integer", "minimum": 1}}
BOOKING = {"triggers": {"keywords": ["book", "订"]}, "slots": {"properties": SLOTS, "required": ["time", "people"]}}
TASKS = {"declared": {"table": BOOKING}}
SCRIPT = {
    "Book a table at 10 am.": {"task": "table", "status": "active", "slots": {"time": "10 am"}},
    "No, make it the afternoon.": {"status": "active", "slots": {"time": "afternoon"}},
    "算了，改成下午": {"status": "active", "slots": {"time": "下午"}},
    "Is there parking nearby": {"status": "paused"},
    "Four of us.": {"status": "active", "slots": {"people": 4}},
    "Minus two.": {"status": "active", "slots": {"people": -2}},
    "Never mind.": {"status": "abandoned"},
    "Yes, confirm it.": {"status": "done"},
    "Actually, make it 8pm.": {"status": "active", "slots": {"time": "8pm"}},
}
BOOK, CORRECT, CORRECT_ZH, ASIDE, FOUR, INVALID, ABANDON, CONFIRM, _ = SCRIPT


def extractor(_, seen):
    new = seen.text.rpartition('<context kind="turns">')[2]
    updates = [SCRIPT[line[6:]] for line in new.splitlines() if line[6:] in SCRIPT] or [{"status": "none"}]
    slots = {name: value for update in updates for name, value in update.get("slots", {}).items()}
    return f"```json\n{json.dumps({**updates[0], **updates[-1], 'slots': slots})}\n```"


@pytest.fixture
async def gateway(start, upstream):
    upstream.on_own_call = extractor
    return await start(tasks=TASKS)


async def say(gateway, *texts, **options):
    return [await gateway.chat(request, **options) for request in requests_of(turns(*texts))]


async def test_the_prompt_carries_current_values_and_marks_replaced_ones(gateway, upstream):
    await say(gateway, BOOK, CORRECT, mode="task")
    state = upstream.last.messages[-1]["content"]
    assert "- time: afternoon\nStill needed: people\nReplaced, no longer valid: time was 10 am" in state
    assert "Do not ask again" in state
    assert [seen.headers["X-Context-Purpose"] for seen in upstream.own_calls] == ["task-state"] * 2
    assert BOOK not in upstream.own_calls[1].text  # only the new turns are sent


async def test_auto_enters_at_a_trigger_pauses_resumes_and_leaves(gateway, upstream):
    responses = await say(gateway, "Hello", BOOK, ASIDE, FOUR, ABANDON, "Nice day.")
    assert [r.headers["X-Context-Mode"] for r in responses] == ["full", "task", "task", "task", "full", "full"]
    paused, resumed, abandoned = (seen.messages[-1]["content"] for seen in upstream.chats[2:5])
    assert "paused" in paused
    assert "do not apply to this message" in paused
    assert "- time: 10 am\n- people: 4" in resumed
    assert "10 am" not in abandoned
    assert len(upstream.own_calls) == 4  # none before the trigger or after the end


async def test_the_state_follows_edits_and_forks(gateway, upstream):
    await say(gateway, BOOK, CORRECT, mode="task", session="s")
    await say(gateway, BOOK, CORRECT_ZH, mode="task", session="s")
    assert "- time: 下午" in upstream.last.text
    assert "afternoon" not in upstream.last.text
    assert len(upstream.own_calls) == 3


@pytest.mark.parametrize("failure", [lambda *_: error("down", 500), lambda *_: "Sure! The time is late."])
async def test_a_failed_or_invalid_update_keeps_the_old_state_and_the_turns(gateway, upstream, failure):
    await say(gateway, BOOK, mode="task")
    upstream.on_own_call = failure
    uncovered = [assistant("OK."), user(INVALID), assistant("Hm."), *chat(40), user("So?")]
    response = await gateway.chat([user(BOOK), *uncovered], "task")
    assert "task state was not updated" in response.headers["X-Context-Warning"]
    assert upstream.last.messages[1:-1] == uncovered[:-1]
    assert "not reflected here yet" in upstream.last.text
    assert "- time: 10 am" in upstream.last.text


async def state_of(gateway, **change):
    response = await gateway.http.request("PATCH" if change else "GET", "/gateway/sessions/s/task", json=change or None)
    assert response.status == 200, await response.text()
    return await response.json()


@pytest.mark.parametrize(
    "people, kept", [("4", 4), (" ４ ", 4), ([4], 4), ("four", None), ("4.5", None), ("NaN", None), (-2, None)]
)
async def test_a_bad_value_is_converted_or_left_out_alone(gateway, upstream, people, kept):
    update = {"task": "table", "status": "active", "slots": {"time": 7, "people": people, "name": "Acme"}}
    upstream.on_own_call = lambda *_: json.dumps(update)
    [response] = await say(gateway, BOOK, session="s")
    state = await state_of(gateway)
    assert state["slots"] == {"time": "7", **({"people": kept} if kept else {})}
    assert set(state["refused"]) == ({"name"} if kept else {"name", "people"})
    assert ("people" in response.headers["X-Context-Warning"]) == (kept is None)


@pytest.mark.parametrize("mode", ["task", None])
async def test_a_finished_task_is_read_reopened_and_followed_by_another(gateway, upstream, mode):
    said = [BOOK, FOUR, CONFIRM, "Thanks."]
    await say(gateway, *said, mode=mode, session="s")
    state = await state_of(gateway)
    assert (state["status"], state["slots"]) == ("done", {"time": "10 am", "people": 4})
    assert "Task state" not in upstream.last.text
    await say(gateway, *said, CORRECT_ZH, mode=mode, session="s")
    assert "- time: 下午\n- people: 4" in upstream.last.text
    await say(gateway, *said, BOOK, mode=mode, session="s")
    assert (await state_of(gateway))["slots"] == {"time": "10 am"}


async def test_auto_stops_asking_soon_after_the_end_but_hears_a_late_correction(gateway, upstream):
    said = [BOOK, FOUR, CONFIRM, *(f"Tell joke {number}." for number in range(6))]
    await say(gateway, *said)
    assert len(upstream.own_calls) == 6
    await say(gateway, *said, "Actually, make it 8pm.")
    assert "- time: 8pm\n- people: 4" in upstream.last.text


@pytest.mark.storage
async def test_the_app_finishes_and_reopens_a_task_and_its_values_stay(gateway, upstream):
    assert (await gateway.http.patch("/gateway/sessions/s/task", json={"status": "active"})).status == 409
    await state_of(gateway, slots={"people": 6, "time": "noon"})
    said = [BOOK, CONFIRM, *(f"Tell joke {number}." for number in range(4))]
    for end in range(1, len(said) + 1):
        await gateway.chat(turns(*said[:end]), session="s")
    assert (await state_of(gateway))["slots"] == {"time": "noon", "people": 6}
    assert (await state_of(gateway, status="active"))["status"] == "active"
    await gateway.chat(turns(*said, "Hm."), session="s")
    assert "- time: noon\n- people: 6" in upstream.last.text
    await gateway.chat(turns(*said, "Hm.", CORRECT), session="s")
    assert "- time: afternoon\n- people: 6" in upstream.last.text
    await state_of(gateway, status="done")
    await gateway.chat(turns(*said, "Hm.", CORRECT, "Thanks."), session="s")
    assert ((await state_of(gateway))["status"], "Task state" in upstream.last.text) == ("done", False)


@pytest.mark.storage
async def test_a_slow_extractor_is_not_waited_for_and_its_result_is_read_when_it_lands(start, upstream, monkeypatch):
    gateway, other = await start(tasks={**TASKS, "wait": 0.3}), await start(tasks=TASKS)
    release, waits, wait = asyncio.Event(), [], gateway.services.jobs.wait
    monkeypatch.setattr(gateway.services.jobs, "wait", lambda *given: waits.append(given) or wait(*given))

    async def slow(*given):
        await release.wait()
        return extractor(*given)

    upstream.on_own_call = slow
    await say(gateway, BOOK, FOUR, CORRECT, session="s")
    assert (len(waits), (await state_of(other))["updating"]) == (1, True)
    release.set()
    await gateway.settle()
    state = await state_of(other)
    assert (state["slots"], state["updating"]) == ({"time": "afternoon", "people": 4}, False)
    await gateway.chat(turns(BOOK, FOUR, CORRECT, CORRECT_ZH), session="s")
    assert "- time: 下午" in upstream.last.text  # it is quick again


async def test_covered_turns_are_dropped_and_slots_can_be_inferred(start, upstream):
    gateway = await start()
    upstream.on_own_call = extractor
    await gateway.chat([user(BOOK), assistant("OK."), *chat(40), user(FOUR)], "task")
    assert len(upstream.last.messages) < 50
    assert "- time: 10 am\n- people: 4" in upstream.last.text


async def test_one_chats_bad_update_neither_stops_nor_shows_in_another(gateway, upstream):
    await say(gateway, BOOK, INVALID)
    *_, response = await say(gateway, BOOK, FOUR)
    assert "X-Context-Warning" not in response.headers
    assert "- people: 4" in upstream.last.text


async def test_a_side_question_with_a_name_of_its_own_keeps_the_slots(gateway, upstream, monkeypatch):
    monkeypatch.setitem(SCRIPT, ASIDE, {"task": "parking", "status": "paused"})
    await say(gateway, BOOK, ASIDE, FOUR)
    assert "- time: 10 am\n- people: 4" in upstream.last.text


async def test_the_apps_values_end_with_their_task(gateway, upstream):
    await gateway.http.patch("/gateway/sessions/s/task", json={"slots": {"time": "noon"}})
    await say(gateway, BOOK, ABANDON, "Tell a joke.", mode="task", session="s")
    assert ["noon" in seen.text for seen in upstream.chats] == [True, False, False]


@pytest.mark.storage
async def test_the_app_reads_and_overrides_the_state_of_its_own_session_only(gateway, upstream):
    path = "/gateway/sessions/s/task"
    await say(gateway, BOOK, session="s")
    assert (await (await gateway.http.get(path)).json())["slots"] == {"time": "10 am"}
    assert (await (await gateway.http.get(path, headers={"Authorization": "Bearer other"})).json())["slots"] == {}

    refused = await gateway.http.patch(path, json={"slots": {"people": "many"}})
    assert (refused.status, "people" in (await refused.json())["error"]["message"]) == (400, True)
    await gateway.http.patch(path, json={"slots": {"time": "noon"}})
    await say(gateway, BOOK, FOUR, session="s")
    assert "- time: noon\n- people: 4" in upstream.last.text
    await say(gateway, BOOK, session="another")
    assert "noon" not in upstream.last.text


@pytest.mark.storage
async def test_requests_that_save_their_mode_overwrite_no_value_of_the_app(start):
    one, two = await start(), await start()

    async def set_values():
        for number in range(30):
            await one.http.patch("/gateway/sessions/s/task", json={"slots": {f"slot{number}": number}})

    async def switch_modes():
        for mode in ("sliding", "summary") * 15:
            await two.chat([user("Hi")], mode, session="s")

    await asyncio.gather(set_values(), switch_modes())
    state = await (await one.http.get("/gateway/sessions/s")).json()
    assert (state["mode"], state["set_by_app"]) == ("summary", {f"slot{number}": number for number in range(30)})


@pytest.mark.storage
async def test_concurrent_updates_from_two_processes_lose_nothing(spawn):
    async with spawn() as one, spawn() as two:

        async def update(number):
            http = (one, two)[number % 2].http
            response = await http.patch("/gateway/sessions/s/task", json={"slots": {f"slot{number}": number}})
            assert response.status == 200, await response.text()

        await asyncio.gather(*map(update, range(200)))
        state = await (await one.http.get("/gateway/sessions/s/task")).json()
    assert state["slots"] == {f"slot{number}": number for number in range(200)}
