"""Correcting, discarding and rewriting a summary. The summariser is a mock, so this is plumbing."""

import asyncio
import re

import pytest

from tests.support.conversations import assistant, chat, prose, requests_of, user
from tests.support.memory import block
from tests.support.upstream import error

REQUESTS, RIGHT = requests_of(chat(60, 100)), "The user lives in Bergen."
PATH = "/gateway/sessions/s/summary"


async def go_on(gateway, requests, mode="summary"):
    for request in requests:
        await gateway.chat(request, mode, 3000, "s")
        await gateway.settle()


@pytest.mark.storage
@pytest.mark.parametrize("content", [True, False])
async def test_a_correction_is_used_by_every_worker_and_built_on(start, upstream, content):
    app, other = await start(log={"content": content}), await start(log={"content": content})
    await go_on(other, REQUESTS[:24])
    wrong = (await (await app.http.get(PATH)).json())["text"]
    assert wrong in block(upstream.last, "summary")
    assert (await app.http.put(PATH, json={"text": RIGHT})).status == 200
    made = len(upstream.own_calls)
    await go_on(other, REQUESTS[23:24])
    assert (RIGHT in upstream.last.text, wrong in upstream.last.text) == (True, False)
    await go_on(other, REQUESTS[24:32])
    assert RIGHT in upstream.own_calls[made].text
    assert int(re.search(r"Summary number (\d+)", upstream.last.text)[1]) > made


@pytest.mark.parametrize("mode", ["summary", "layered"])
async def test_a_summary_is_discarded_and_written_again(gateway, upstream, mode):
    requests = REQUESTS[:24]
    await go_on(gateway, requests)
    await go_on(gateway, requests[-1:], mode)  # `layered` would not pay for a summary here, but uses one
    assert "Summary number" in upstream.last.text
    assert (await (await gateway.admin("DELETE", "/admin/sessions/s/summary")).json())["state"] == "discarded"
    await go_on(gateway, requests[-1:], mode)
    assert "Summary number" not in upstream.last.text
    await gateway.http.post(f"{PATH}/rewrite")
    upstream.on_own_call = lambda *_: RIGHT
    await go_on(gateway, requests[-1:], mode)
    assert RIGHT in upstream.last.text
    assert (await (await gateway.http.get(PATH)).json())["text"] == RIGHT


async def test_a_request_to_write_it_again_outlasts_a_pause_after_a_failure(gateway, upstream):
    await go_on(gateway, REQUESTS[:24])
    await gateway.http.post(f"{PATH}/rewrite")
    upstream.on_own_call = lambda *_: error("Slow down.", 429)
    await gateway.chat([*chat(30, 100)[2:], user("Another conversation.")], "summary", 3000)
    await gateway.settle()
    upstream.on_own_call = lambda *_: RIGHT
    await go_on(gateway, REQUESTS[23:24], "layered")
    assert (await (await gateway.http.get(PATH)).json()).get("state") == "to be written again"
    gateway.services.jobs.retry_now()
    await go_on(gateway, REQUESTS[23:24], "layered")
    assert RIGHT in upstream.last.text


@pytest.mark.storage
@pytest.mark.parametrize("mode", ["summary", "layered"])
@pytest.mark.parametrize("status", [429, 400, 200])
async def test_a_request_to_write_it_again_outlasts_its_own_failure(gateway, upstream, mode, status):
    await go_on(gateway, REQUESTS[:24])
    await gateway.http.post(f"{PATH}/rewrite")
    upstream.on_own_call = lambda *_: " " if status == 200 else error("No.", status)
    await go_on(gateway, REQUESTS[23:24] * 2, mode)
    assert "Summary number" not in upstream.last.text  # an earlier summary may hold the same mistake
    assert (await (await gateway.http.get(PATH)).json()).get("state") == "to be written again"
    upstream.on_own_call = lambda *_: RIGHT
    gateway.services.jobs.retry_now()
    await go_on(gateway, REQUESTS[23:24], mode)
    assert RIGHT in upstream.last.text


async def test_a_summary_in_flight_is_made_again_from_the_correction(gateway, upstream):
    await go_on(gateway, REQUESTS[:22])
    release, made = asyncio.Event(), len(upstream.own_calls)

    async def held(_, seen):
        await release.wait()
        return "Built on the right one." if RIGHT in seen.text else "Built on the wrong one."

    upstream.on_own_call, rest = held, iter(REQUESTS[22:])
    while len(upstream.own_calls) == made:
        await gateway.chat(next(rest), "summary", 3000, "s")
        await asyncio.sleep(0.05)
    await gateway.http.put(PATH, json={"text": RIGHT})
    release.set()
    await go_on(gateway, [next(rest) for _ in range(4)])
    assert "Built on the right one." in upstream.last.text


async def test_the_sessions_page_does_the_same(gateway, upstream):
    await go_on(gateway, REQUESTS[:24])
    for form, shown in (
        ({"text": RIGHT}, RIGHT),
        ({"discard": "1"}, "Discarded."),
        ({"again": "1"}, "write it again."),
    ):
        page = await gateway.admin("POST", "/ui/session/summary", params={"id": "s"}, data=form)
        assert shown in await page.text()


async def test_the_sessions_page_shows_every_chapter_of_the_record(gateway, upstream):
    for request in requests_of([m for n in range(30) for m in (user(f"Point {n}."), assistant(prose(400, n)))]):
        await gateway.chat(request, "layered", 6000, "s")
    assert upstream.last.text.count('<context kind="record">') > 1
    record = (await (await gateway.admin("GET", "/admin/sessions/s")).json())["record"]
    assert (record[0], "[15] Point 14." in record) == ("[1] Point 0.", True)
    assert "[15] Point 14." in await (await gateway.admin("GET", "/ui/session", params={"id": "s"})).text()


async def test_no_summary_another_tenant_and_bad_text_are_refused(gateway):
    assert (await gateway.http.delete(PATH)).status == 404
    await go_on(gateway, REQUESTS[:24])
    assert (await gateway.http.put(PATH, json={"text": RIGHT}, headers={"Authorization": "Bearer x"})).status == 404
    assert [(await gateway.http.put(PATH, json={"text": text})).status for text in ("", "x" * 6001)] == [400, 400]
