"""Whose conversation a request continues."""

import openai
import pytest

from tests.support.conversations import assistant, chat, user
from tests.support.upstream import error

pytestmark = pytest.mark.storage
HI = [user("Hi")]


def going_on(*texts, reply="OK."):
    return [*HI, *(message for text in texts for message in (assistant(reply), user(text)))]


async def conversations(gateway):
    found = {}
    for row in await gateway.logs():
        found.setdefault(row["conversation_id"], []).append(row["question"])
    return found


@pytest.mark.parametrize("flushes", [False, True])
async def test_customers_with_one_greeting_part_and_are_deleted_apart(start, flushes):
    workers = [await start(), await start()] if flushes else [await start()] * 2
    for number, messages in enumerate((HI, HI, going_on("A"), going_on("B"), going_on("A", "A2"), going_on("C"))):
        await workers[number % 2].chat(messages)
        if flushes:
            await workers[number % 2].settle()
    found = await conversations(workers[0])
    assert sorted(found.values()) == [["C"], ["Hi", "A", "A2"], ["Hi", "B"]]
    of_b = next(name for name, questions in found.items() if "B" in questions)
    assert (await workers[0].admin("DELETE", f"/admin/sessions/{of_b}")).status == 200
    assert sorted((await conversations(workers[0])).values()) == [["C"], ["Hi", "A", "A2"]]


async def test_customers_who_share_two_turns_part_at_the_third(gateway):
    for messages in (HI, HI, going_on("Help"), going_on("Help"), going_on("Help", "A"), going_on("Help", "B")):
        await gateway.chat(messages)
        await gateway.settle()
    assert sorted((await conversations(gateway)).values()) == [["Hi", "Help", "A"], ["Hi", "Help", "B"]]


async def test_the_reply_tells_whose_greeting_it_was(gateway, upstream):
    for reply in ("Hello!", "Good day."):
        upstream.on_chat = lambda request, seen, reply=reply: reply
        await gateway.chat(HI)
    await gateway.settle()
    await gateway.chat(going_on("A", reply="Hello!"))
    first, _, third = await gateway.logs()
    assert third["previous_request_id"] == first["request_id"]


async def test_a_regenerated_retried_or_abandoned_turn_stays_in_its_conversation(gateway, upstream):
    turns = [(HI, 200), (going_on("A"), 500), (going_on("B"), 200), (going_on("B"), 200)]
    turns += [(going_on("B", "C"), 500), (going_on("B", "C", "D"), 200)]
    for messages, status in turns:
        upstream.on_chat = lambda request, seen, status=status: error("down", 500) if status == 500 else None
        try:
            await gateway.chat(messages)
        except openai.InternalServerError:
            assert status == 500
        await gateway.settle()
    rows = await gateway.logs()
    assert len({row["conversation_id"] for row in rows}) == 1
    assert rows[-1]["previous_request_id"] == rows[3]["request_id"]


async def test_a_request_follows_only_its_own_session(gateway):
    for messages in (HI, going_on("more")):
        for session in ("a", "b", None):
            await gateway.chat(messages, session=session)
    rows = await gateway.logs()
    assert [row["previous_request_id"] for row in rows[3:]] == [row["request_id"] for row in rows[:3]]
    assert rows[5]["conversation_id"] == rows[2]["request_id"]


async def test_a_cache_miss_names_its_cause(gateway, upstream):
    async def cause(seed, first, second, fails_between=False):
        history = [*chat(12, 100, seed), user("One")]
        await gateway.chat(history, session=seed, **first)
        if fails_between:
            history += [assistant("OK."), user("Lost")]
            upstream.on_chat = lambda request, seen: error("down", 500)
            with pytest.raises(openai.InternalServerError):
                await gateway.chat(history, session=seed, **first)
            upstream.on_chat = None
        await gateway.chat([*history, assistant("OK."), user("Two")], session=seed, **second)
        return (await gateway.logs())[-1]["miss_cause"]

    assert await cause(1, {}, {"model": "gpt-4o-mini"}) == "change of model"
    assert await cause(2, {"mode": "full"}, {"mode": "sliding", "budget": 1500}) == "mode switch"
    assert await cause(3, {"mode": "full"}, {"mode": "full", "budget": 1500}) == "planned cut"
    assert await cause(4, {}, {"budget": 1500}) == "planned cut"
    assert await cause(5, {}, {}, fails_between=True) is None


async def test_a_request_follows_only_its_own_user(gateway):
    for session in (None, "shared"):
        for messages in (HI, going_on("more")):
            for name in ("ann", "bob"):
                await gateway.chat(messages, session=session, headers={"X-Context-User": name})
                await gateway.settle()
        rows = (await gateway.logs())[-4:]
        assert [row["previous_request_id"] for row in rows[2:]] == [row["request_id"] for row in rows[:2]]
