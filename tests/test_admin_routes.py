"""Sessions, previews, deletion and metrics over HTTP."""

import html
import re
from pathlib import Path
from urllib.parse import quote

import pytest
from prometheus_client.parser import text_string_to_metric_families

from gateway.dashboard import search
from gateway.store import schema
from tests.support.conversations import assistant, chat, user
from tests.test_feedback import OTHER_KEY, ask, rate

ORDER = "A-20931-KX"
HISTORY = [user(f"My order is {ORDER}. " + "Please hurry. " * 900), assistant("Noted."), *chat(40), user("And now?")]


async def get(gateway, path):
    response = await gateway.admin("GET", path)
    assert response.status == 200, await response.text()
    return await response.json()


async def summarised(gateway, session="s", **options):
    response = await gateway.chat(HISTORY, "summary", 2000, session, **options)
    await gateway.settle()
    return response.headers["X-Context-Request-Id"]


@pytest.mark.storage
async def test_an_operator_reads_a_sessions_memory_and_pins_and_removes_a_note(gateway, upstream):
    session = "team/{a} b?"
    path = "/admin/sessions/" + quote(session, safe="")
    await summarised(gateway, session)
    memory = await get(gateway, path)
    assert memory["summary"]["text"] in upstream.last.text
    assert any(ORDER in fact for fact in memory["facts"])
    note = {"text": "VIP 客户"}
    assert (await (await gateway.admin("POST", path + "/notes", json=note)).json())["notes"] == ["VIP 客户"]
    await summarised(gateway, session)
    assert "VIP 客户" in upstream.last.text
    assert [(await gateway.admin("DELETE", path + "/notes", json=note)).status for _ in range(2)] == [200, 404]
    await summarised(gateway, session)
    assert "VIP 客户" not in upstream.last.text


@pytest.mark.storage
async def test_sessions_are_listed_once_for_each_tenant_and_an_id_that_two_use_needs_the_tenant(gateway):
    await rate(gateway, await ask(gateway, "first", session="s"), -1)
    await ask(gateway, "second", session="s")
    await ask(gateway, "theirs", session="s", key=OTHER_KEY)
    theirs, ours = await get(gateway, "/admin/sessions")
    assert (theirs["requests"], ours["requests"], ours["rated_bad"], ours["question"]) == (1, 2, 1, "second")
    assert [row["question"] for row in await get(gateway, "/admin/sessions?feedback=bad")] == ["first"]
    assert await get(gateway, f"/admin/sessions?before={theirs['request_id']}") == [ours]
    assert (await gateway.admin("DELETE", "/admin/sessions/s")).status == 409
    deleted = await gateway.admin("DELETE", f"/admin/sessions/s?tenant={ours['tenant']}")
    assert await deleted.json() == {"deleted_requests": 2}
    assert await get(gateway, "/admin/sessions") == [theirs]


async def test_a_preview_uses_the_tenants_stored_summary_and_changes_nothing(gateway, upstream):
    request_id = await summarised(gateway)
    before = (len(upstream.chats), len(upstream.own_calls), await gateway.rows("SELECT * FROM sessions"))
    same = await get(gateway, f"/admin/logs/{request_id}/preview?mode=summary")
    assert same["request"]["messages"] == upstream.last.messages
    whole = await get(gateway, f"/admin/logs/{request_id}/preview?mode=full&budget=50000")
    assert whole["request"]["messages"] == HISTORY
    assert (await gateway.admin("GET", f"/admin/logs/{request_id}/preview?mode=nonsense")).status == 400
    assert (len(upstream.chats), len(upstream.own_calls), await gateway.rows("SELECT * FROM sessions")) == before
    assert len(await gateway.logs()) == 1


@pytest.mark.storage
@pytest.mark.parametrize("what", ["sessions", "tenants"])
async def test_a_deletion_leaves_nothing_derived_not_even_a_queued_row(gateway, upstream, db, what):
    await rate(gateway, await summarised(gateway), -1, comment=ORDER)
    await gateway.admin("POST", "/admin/sessions/s/notes", json={"text": ORDER})
    name = "s" if what == "sessions" else (await gateway.logs())[0]["tenant"]
    await ask(gateway, ORDER, session="s")
    assert await (await gateway.admin("DELETE", f"/admin/{what}/{name}")).json() == {"deleted_requests": 2}
    for table in schema.metadata.tables.keys() - {"meta", "request_totals", "call_totals"}:
        assert await gateway.rows(f"SELECT * FROM {table}") == [], table
    assert (await get(gateway, "/admin/stats"))["modes"] == []
    assert (await gateway.admin("DELETE", f"/admin/{what}/{name}")).status == 404
    if gateway.services.database.is_sqlite:
        stored = b"".join(file.read_bytes() for file in Path(db).parent.glob("gateway.db*"))
        assert ORDER.encode() not in stored
        assert b"Please hurry" not in stored
    calls = len(upstream.own_calls)
    await summarised(gateway)
    assert len(upstream.own_calls) > calls  # the summary is gone from memory too


async def scrape(gateway):
    text = await (await gateway.http.get("/metrics", headers={"Authorization": ""})).text()
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]

    def value(name, **labels):
        return sum(
            s.value for s in samples if s.name == f"context_gateway_{name}" and labels.items() <= s.labels.items()
        )

    return text, value


@pytest.mark.storage
async def test_metrics_cover_all_workers_hold_nothing_private_and_never_fall(start, upstream):
    one, other = await start(), await start()
    await rate(one, await summarised(one, "private-session"), -1)
    await ask(other, "private words", model="private-model")
    await other.settle()
    text, value = await scrape(one)
    rows = await one.logs()
    assert text == (await scrape(other))[0]
    assert "private" not in text
    assert rows[0]["tenant"] not in text
    assert value("requests_total", outcome="served") == value("ttft_seconds_bucket", le="+Inf") == 2
    assert value("tokens_total", kind="after") == sum(row["tokens_after"] for row in rows)
    assert value("own_calls_total", purpose="summary") == len(upstream.own_calls)
    assert value("feedback", rating="bad") == value("database_up") == 1
    await one.admin("DELETE", "/admin/sessions/private-session")
    later = (await scrape(one))[1]
    for name in ("requests_total", "cost_dollars_total", "own_call_cost_dollars_total"):
        assert later(name) == value(name) > 0


@pytest.mark.storage
async def test_odd_queries_get_a_page_or_a_clear_refusal(gateway):
    request_id = await summarised(gateway)
    filters = ("search", "status", "since", "before", "tenant")
    read = {
        "/ui": ("period", "mode"),
        "/ui/requests": filters,
        "/ui/sessions": filters,
        "/ui/session": ("id",),
        "/ui/summaries": ("request",),
        f"/ui/requests/{request_id}": ("mode", "mode=full&budget"),
        "/admin/logs": ("limit", "format"),
        "/admin/stats": ("since", "until"),
    }
    for path, names in read.items():
        for query in (
            f"{name}={odd}" for name in names for odd in ("%00%27%25", "9" * 30, "0001-01-01", "9999-12-31T23:59")
        ):
            assert (await gateway.admin("GET", f"{path}?{query}")).status in (200, 400, 404), (path, query)


@pytest.mark.storage
@pytest.mark.parametrize("seconds", [0, 60])
async def test_paging_through_a_search_shows_each_match_once(gateway, monkeypatch, seconds):
    for name, value in {"_PAGE": 2, "_STRETCH_ROWS": 3, "_SECONDS": seconds}.items():
        monkeypatch.setattr(search, name, value)
    ids = {number: await ask(gateway, f"{'Refund' if number % 5 < 2 else 'Hello'} {number}") for number in range(12)}
    path, shown, stops = "/ui/requests?search=refund", [], 0
    while path:
        page = await (await gateway.admin("GET", path)).text()
        shown += re.findall(r'href="/ui/requests/(\w+)"', page)
        stops += "Searched back to" in page
        path = next((html.unescape(link) for link in re.findall(r'href="([^"]*before=[^"]*)"', page)), None)
    assert shown == [ids[number] for number in (11, 10, 6, 5, 1, 0)]
    assert bool(stops) == (seconds == 0)
