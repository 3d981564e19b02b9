"""Following one customer through the pages, in headless Chromium."""

import asyncio
import json
from contextlib import suppress

import openai
import pytest
from aiohttp import web
from playwright.async_api import async_playwright, expect

from tests.support.conversations import TOOLS, assistant, chat, prose, system, tool_loop, user
from tests.support.upstream import error
from tests.test_dashboard import CHROMIUM, LISTS, pytestmark, visit  # noqa: F401
from tests.test_dashboard import page as page

ORDER = "My order number is ZX-48213."


async def failing(gateway, upstream, *request, **options):
    upstream.on_chat = lambda request, seen: error("down", 500)
    with suppress(openai.InternalServerError):
        await gateway.chat(*request, **options)
    upstream.on_chat = None


async def events(page, gateway, session):
    await visit(page, gateway, f"/ui/session?id={session}")
    return await page.locator("#timeline .event .badge").all_text_contents()


async def test_previous_and_next_stay_in_the_session(page, gateway):
    for messages in ([user("Hello")], [user("Hello"), assistant("OK."), user("More")]):
        for session in "ab":
            await gateway.chat(messages, session=session)
    first, _, second, _ = [f"/ui/requests/{row['request_id']}" for row in await gateway.logs()]
    await gateway.admin("DELETE", "/admin/sessions/b")
    await visit(page, gateway, first)
    for name, path in (("Next →", second), ("← Previous", first)):
        await page.get_by_role("link", name=name).click()
        await expect(page).to_have_url(gateway.url + path)


async def test_an_error_inside_a_200_shows_as_a_failure_on_every_page(page, gateway, upstream):
    upstream.on_chat = lambda request, seen: web.json_response({"error": {"message": "provider overloaded"}})
    await gateway.chat([*chat(40, 100), user("Well?")], "sliding", 1000, "s")
    text = await visit(page, gateway, "/ui/session?id=s")
    assert "1 failed" in text and "cheaper" not in text and "Cut" not in text
    await visit(page, gateway, "/ui/requests?status=error")
    await page.get_by_role("link", name="Well?").click()
    await expect(page.locator(".hint.bad")).to_contain_text("provider overloaded")
    await expect(page.locator("#saving")).to_have_count(0)


async def test_a_failed_turn_adds_no_cut_and_no_switch(page, gateway, upstream):
    history = [*chat(30), user("One")]
    await gateway.chat(history, "sliding", 1500, "cut")
    history += [assistant("OK."), user("Two")]
    await failing(gateway, upstream, history, "sliding", 1500, "cut")
    await gateway.chat([*history, assistant("Sorry."), user("Three")], "sliding", 1500, "cut")
    assert await events(page, gateway, "cut") == ["Cut"]
    await gateway.chat([user("Hi")], "full", session="switch")
    second = [user("Hi"), assistant("OK."), user("More")]
    await failing(gateway, upstream, second, "sliding", session="switch")
    for _ in range(2):
        await gateway.chat(second, "sliding", session="switch")
    assert await events(page, gateway, "switch") == ["Mode switch"]


async def test_a_complaint_leads_to_what_the_model_lacked_and_what_would_keep_it(page, gateway):
    first = f"{ORDER} {prose(250, 1)} The parcel came crushed."
    await gateway.chat([user(first), assistant("Noted."), *chat(30), user("Where is my kettle?")], "summary", 1500)
    await visit(page, gateway, "/ui/requests?search=kettle+where")
    await page.get_by_role("link", name="Where is my kettle?").click()
    quoted = page.locator("[data-fate='partly quoted']")
    await expect(quoted).to_contain_text(ORDER)
    await expect(quoted).not_to_contain_text("crushed")
    for words, verdict in (("number order", "seen"), ("crushed parcel", "not seen word for word")):
        await page.get_by_label("Words to find").fill(words)
        await page.get_by_role("button", name="Find").click()
        await expect(page.locator("#trace li .badge")).to_have_text(verdict)
    await page.locator(".remedy", has_text="would keep it").last.get_by_role("link").click()
    await expect(page.locator("[data-fate=kept]").first).to_contain_text("crushed")


@pytest.mark.parametrize(
    ("mode", "note", "mark"),
    [
        ("off", "VIP", "the mode off sends no notes"),
        ("bare", "VIP", "the mode bare sends no notes"),
        ("sliding", "龘靐齉爩" * 250, "notes.limit"),
        ("sliding", "VIP", None),
    ],
    ids=["off", "no layer", "too long", "sent"],
)
async def test_a_note_that_is_not_sent_says_so(page, start, upstream, mode, note, mark):
    gateway = await start(modes={"bare": {"extends": "sliding", "layers": {"notes": None}}})
    await gateway.http.post("/gateway/sessions/s/notes", json={"text": note})
    await gateway.chat([user("Hi")], mode, session="s")
    await visit(page, gateway, "/ui/session?id=s")
    shown = await page.text_content("#notes li")
    assert (note in upstream.last.text) == (mark is None) == ("not sent" not in shown)
    assert (mark or note) in shown


async def test_the_task_card_catches_up_with_a_slow_call(page, start, upstream):
    gateway, release = await start(tasks={"wait": 0.2}), asyncio.Event()

    async def extract(request, seen):
        if late := "9pm" in seen.text:
            await release.wait()
        return json.dumps({"task": "book", "status": "active", "slots": {"time": "9pm" if late else "7pm"}})

    upstream.on_own_call = extract
    await gateway.chat([user("Book a table at 7pm")], "task", session="s")
    await gateway.settle()
    await gateway.chat([user("Book a table at 7pm"), assistant("OK."), user("Make it 9pm")], "task", session="s")
    await visit(page, gateway, "/ui/session?id=s")
    await expect(page.locator("#task")).to_contain_text("updating")
    release.set()
    await gateway.settle()
    await page.reload()
    await expect(page.locator("#task dd")).to_contain_text("9pm")


@pytest.mark.parametrize("keeps_pages", [False, True])
async def test_the_controls_match_the_list_after_back(gateway, keeps_pages):
    """Playwright turns off the cache of whole pages, which a user's browser has."""
    await gateway.chat([user("Hi")])
    async with async_playwright() as playwright:
        left_out = ["--disable-back-forward-cache"] * keeps_pages
        browser = await playwright.chromium.launch(executable_path=CHROMIUM, ignore_default_args=left_out)
        page = await browser.new_page()
        await visit(page, gateway, "/ui/requests")
        await page.get_by_role("searchbox").fill("kettle")
        await page.get_by_label("status").select_option("error")
        await page.get_by_role("button", name="Search").click()
        await expect(page.locator("main")).to_contain_text("Nothing matches")
        await page.go_back(timeout=15_000)
        await expect(page.locator("tbody tr")).to_have_count(1)
        await expect(page.get_by_role("searchbox")).to_have_value("")
        await expect(page.get_by_label("status")).to_have_value("")
        await browser.close()


async def test_the_logout_address_asks_first(page, gateway):
    await visit(page, gateway, "/ui/logout")
    await page.get_by_role("button", name="Yes, sign out").click()
    await expect(page.get_by_label("Admin token")).to_be_visible()
    await page.goto(f"{gateway.url}/ui/logout")
    await expect(page.get_by_label("Admin token")).to_be_visible()


async def test_every_page_fits_a_phone(page, gateway):
    named = {"session": "s" * 80, "headers": {"X-Context-User": "u" * 80}}
    await gateway.chat([system(), user("Fix it"), *tool_loop(30)], "agent", 3000, tools=TOOLS, model="m" * 80)
    await gateway.chat([user(ORDER + "x" * 300), *chat(60)[1:], user("Well?")], "summary", 2000, **named)
    await gateway.settle()
    paths = [*LISTS, "/ui/users", f"/ui/session?id={'s' * 80}", f"/ui/user?id={'u' * 80}"]
    paths += [f"/ui/requests/{row['request_id']}?find=order" for row in await gateway.logs()]
    await page.set_viewport_size({"width": 320, "height": 640})
    too_wide = "[...document.querySelectorAll('html, .card:has(.listing)')].some(e => e.scrollWidth > e.clientWidth)"
    for path in paths:
        await visit(page, gateway, path)
        assert not await page.evaluate(too_wide), path
