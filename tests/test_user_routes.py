"""Reading, changing and erasing a user's memory: as an app, in the dashboard and from the command line."""

import json

import pytest

from tests.support.conversations import user
from tests.support.memory import block
from tests.support.process import run_command
from tests.support.users import is_stored, items, remembered, talk, turns

ALLERGY, HOME, DINNER = "I am allergic to xylocarp.", "I live in Oslo.", "Suggest something for dinner."
ANA, PATH = {"X-Context-User": "ana"}, "/gateway/users/ana"


@pytest.mark.storage
async def test_an_added_or_corrected_item_shows_on_the_next_request(start, upstream):
    app, other = await start(), await start()
    await talk(app, "ana", HOME)
    await talk(other, "ana", DINNER)
    opening = block(upstream.last, "user")
    added = await (await app.http.post(f"{PATH}/items", json={"text": "Gold member."})).json()
    await other.chat(turns(DINNER, "Thanks!"), headers=ANA)
    assert (added["source"], "Gold member." in upstream.last.text) == ("app", True)
    assert block(upstream.last, "user") == opening

    home = (await items(app, "ana"))[0]["id"]
    corrected = await (await app.http.patch(f"{PATH}/items/{home}", json={"text": "I live in Bergen."})).json()
    await talk(other, "ana", HOME)  # the old conversation, sent again
    await other.chat(turns(DINNER, "Thanks!", "And lunch?"), headers=ANA)
    assert (corrected["id"], "Bergen" in upstream.last.text, "Oslo" in upstream.last.text) == (home, True, False)


@pytest.mark.storage
@pytest.mark.parametrize("whole", [False, True])
async def test_what_is_deleted_is_gone_at_once_and_does_not_come_back(start, upstream, db, whole):
    app, other = await start(), await start()
    await talk(app, "ben", HOME)
    await talk(app, "ana", HOME, ALLERGY, "Noted?", session="s", headers={"X-Context-History": "stored"})
    await talk(other, "ana", DINNER)
    assert ALLERGY in upstream.last.text
    await other.settle()
    assert await is_stored(db, "xylocarp")
    path = PATH if whole else f"{PATH}/items/{(await items(app, 'ana'))[1]['id']}"
    assert (await app.http.delete(path)).status == 200
    assert not await is_stored(db, "xylocarp")
    await other.chat(turns(DINNER, "And lunch?"), headers=ANA)
    assert ("xylocarp" in upstream.last.text, "Oslo" in upstream.last.text) == (False, not whole)

    await talk(other, "ana", HOME, ALLERGY, "Noted?", "Something new.")
    left = await remembered(app, "ana")
    assert (ALLERGY in left, HOME in left, left[-1]) == (False, not whole, "Something new.")
    assert await remembered(app, "ben") == [HOME]
    await talk(other, "ana", "Please note this again.", ALLERGY)
    assert ALLERGY in await remembered(app, "ana")


@pytest.mark.storage
async def test_deleting_a_session_or_a_tenant_takes_what_was_learned_there(gateway, upstream, db):
    await talk(gateway, "ana", HOME)
    await talk(gateway, "ana", ALLERGY, session="s", headers={"X-Context-History": "stored"})
    await gateway.admin("DELETE", "/admin/sessions/s")
    await talk(gateway, "ana", DINNER)
    assert ("Oslo" in upstream.last.text, await is_stored(db, "xylocarp")) == (True, False)
    await gateway.admin("DELETE", f"/admin/tenants/{(await gateway.logs())[0]['tenant']}")
    await talk(gateway, "ana", DINNER)
    assert ("Oslo" in upstream.last.text, await is_stored(db, "Oslo")) == (False, False)


async def test_another_tenant_reads_and_changes_nothing(gateway):
    await talk(gateway, "ana", HOME)
    other = {"Authorization": "Bearer another-key"}
    assert (await gateway.http.patch(f"{PATH}/items/1", json={"text": "x"}, headers=other)).status == 404
    assert (await gateway.http.delete(f"{PATH}/items/1", headers=other)).status == 404
    assert (await (await gateway.http.delete(PATH, headers=other)).json())["deleted_items"] == 0
    assert await remembered(gateway, "ana") == [HOME]


async def test_a_long_memory_is_read_page_by_page(gateway):
    await gateway.chat(turns(*(f"Fact {number}." for number in range(25))), headers=ANA)
    found, before = [], ""
    while before is not None:
        page = await (await gateway.http.get(PATH, params={"limit": 10, "before": before})).json()
        found, before = found + [item["text"] for item in page["items"]], page["next"]
    assert (page["total"], found) == (25, [f"Fact {number}." for number in reversed(range(25))])


async def test_bad_input_is_refused_with_its_cause(gateway):
    body = {"model": "gpt-4o", "messages": [user("Hi")]}
    for headers, cause in (
        ({"X-Context-User": "x" * 257}, "256 characters"),
        ([("X-Context-User", "a"), ("X-Context-User", "b")], "twice"),
        ({"X-Context-History": "yes"}, "stored or sent"),
        ({"X-Context-History": "stored"}, "X-Session-Id"),
    ):
        response = await gateway.http.post("/v1/chat/completions", json=body, headers=headers)
        assert (response.status, cause in await response.text()) == (400, True)
    for given in ({"text": " "}, {"text": "x" * 2001}, {"text": 3}, {}):
        assert (await gateway.http.post(f"{PATH}/items", json=given)).status == 400
    for item in ("7", "x", "9" * 30):
        assert (await gateway.http.delete(f"{PATH}/items/{item}")).status == 404


async def test_the_dashboard_shows_text_as_text_and_changes_it(gateway):
    who = "<b>安娜</b>"
    await gateway.http.post(
        "/v1/chat/completions",
        json={"model": "m", "messages": [user("<script>1</script>")]},
        headers={"X-Context-User": who},
    )
    for path in ("/ui/users", "/ui/user"):
        page = await (await gateway.admin("GET", path, params={"id": who})).text()
        assert ("&lt;b&gt;安娜" in page, "<script>" in page) == (True, False)

    async def submit(path, **form):
        assert (await gateway.admin("POST", path, params={"id": who}, data=form)).status == 200

    await submit("/ui/user/items", text="Gold member.")
    await submit("/ui/user/items", item="2", text="Silver member.")
    await submit("/ui/user/items", item="1", text="", delete="1")
    assert await remembered(gateway, who) == ["Silver member."]
    assert [row["items"] for row in await (await gateway.admin("GET", "/admin/users")).json()] == [1]
    await submit("/ui/user/delete")
    assert await remembered(gateway, who) == []


async def test_the_command_line_does_the_same(gateway, upstream, db):
    async def users(*arguments):
        done = await run_command("users", *arguments, "--db", db)
        return done.stdout + done.stderr

    await talk(gateway, "ana", HOME, ALLERGY)
    assert "Added item 3" in await users("add", "ana", "Gold member.")
    await users("correct", "ana", 1, "I live in Bergen.")
    await users("remove", "ana", 2)
    assert [item["id"] for item in json.loads(await users("show", "ana", "--json"))["items"]] == [1, 3]
    await talk(gateway, "ana", DINNER)
    assert [word in upstream.last.text for word in ("Gold", "Bergen", "Oslo", "xylocarp")] == [True, True, False, False]
    assert "Deleted 3 items and 3 requests" in await users("erase", "ana", "--yes")
    assert "There is no user 'ana'" in await users("show", "ana")
