"""The pages, in headless Chromium."""

import json
import shutil

import openai
import pytest
from playwright.async_api import async_playwright, expect

from tests.support.conversations import assistant, chat, requests_of, system, user
from tests.support.gateway import ADMIN_TOKEN
from tests.support.upstream import error
from tests.test_admin_routes import HISTORY, ORDER, get, summarised
from tests.test_admin_totals import PRICES, SLIDES, converse
from tests.test_feedback import ask, rate

CHROMIUM = shutil.which("chromium")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")
HOSTILE = """'"></textarea></title><img id=injected src=x onerror=alert(1)><script>alert(2)</script>{{7*7}}"""
LISTS = ("/ui", "/ui/requests", "/ui/sessions", "/ui/summaries")


@pytest.fixture
async def page():
    """With the content security policy off, so that escaping is tested by itself. Nothing may run or be fetched."""
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=CHROMIUM)
        opened, unexpected = await browser.new_page(bypass_csp=True), []
        opened.on("dialog", lambda dialog: unexpected.append(dialog.message) or dialog.dismiss())
        opened.on("request", lambda request: request.resource_type == "document" or unexpected.append(request.url))
        yield opened
        await browser.close()
    assert unexpected == []


async def visit(page, gateway, path):
    response = await page.goto(f"{gateway.url}{path}{'&' if '?' in path else '?'}token={ADMIN_TOKEN}")
    assert response.status == 200, path
    assert "default-src 'none'" in response.headers["content-security-policy"]
    return await page.text_content("main")


async def test_signing_in_empty_states_and_themes(page, gateway):
    await page.goto(f"{gateway.url}/ui/sessions")
    for token, then in (("wrong", "That is not the admin token."), (ADMIN_TOKEN, "No sessions yet")):
        await page.get_by_label("Admin token").fill(token)
        await page.get_by_role("button", name="Sign in").click()
        await expect(page.locator("main")).to_contain_text(then)
    for name, text in {"Overview": f"{gateway.url}/v1", "Requests": "No requests yet", "Summaries": "No summ"}.items():
        await page.locator("nav").get_by_text(name).click()
        await expect(page.locator(".empty")).to_contain_text(text)
    body, light = page.locator("body"), "rgb(246, 247, 249)"
    await expect(body).to_have_css("background-color", light)
    await page.emulate_media(color_scheme="dark")
    await expect(body).not_to_have_css("background-color", light)
    await page.get_by_role("button", name="Light").click()
    await expect(body).to_have_css("background-color", light)
    await page.get_by_role("button", name="Sign out").click()
    await expect(page.get_by_label("Admin token")).to_be_visible()


@pytest.mark.storage
async def test_hostile_text_stays_text_on_every_page(page, gateway, upstream):
    task = json.dumps({"task": HOSTILE, "status": "active", "slots": {HOSTILE: HOSTILE}})
    upstream.on_chat = lambda request, seen: HOSTILE
    upstream.on_own_call = lambda request, seen: HOSTILE if seen.headers["X-Context-Purpose"] == "summary" else task
    messages = [system(HOSTILE), user(f"{ORDER} {HOSTILE}"), assistant(HOSTILE), *chat(40), user(HOSTILE)]
    for mode in ("lookback", "task"):
        response = await gateway.chat(messages, mode, 2000, HOSTILE, model=HOSTILE)
        await rate(gateway, response.headers["X-Context-Request-Id"], -1, comment=HOSTILE)
        await gateway.settle()
    upstream.on_chat = lambda request, seen: error(HOSTILE)
    with pytest.raises(openai.BadRequestError):
        await gateway.chat([user(HOSTILE)], session=HOSTILE)
    requests = [f"/ui/requests/{row['request_id']}" for row in await gateway.logs()]
    echoes = [f"/ui/requests?tenant={HOSTILE}&search={HOSTILE}&mode={HOSTILE}", f"{requests[0]}?mode={HOSTILE[:70]}"]
    for path in (*LISTS, *requests, *echoes, f"{requests[0]}?mode=full", f"/ui/session?id={HOSTILE}"):
        text = await visit(page, gateway, path)
        assert await page.locator("#injected, script").count() == 0, path
        assert path == "/ui" or "<img id=injected" in text, path
    await page.get_by_label("Note").fill(HOSTILE + "\n第二行")
    await page.get_by_role("button", name="Pin note").click()
    await expect(page.locator("#notes li")).to_contain_text(HOSTILE)
    await page.get_by_role("button", name="Remove").click()
    await expect(page.locator("#notes li")).to_have_count(0)


async def test_from_a_complaint_to_what_the_model_saw_and_a_preview(page, gateway, upstream):
    upstream.on_chat = lambda request, seen: "我不知道您的订单号。"
    await ask(gateway, "你好")
    response = await gateway.chat(
        [user(f"订单号是 {ORDER}"), assistant("好"), *chat(40), user("我的订单号是多少")], "sliding", 1500
    )
    await rate(gateway, response.headers["X-Context-Request-Id"], -1, comment="忘了订单号")
    await visit(page, gateway, "/ui/requests")
    await page.get_by_role("searchbox").fill("订单号")
    await page.keyboard.press("Enter")
    await expect(page.locator("tbody tr")).to_have_count(1)
    await page.get_by_text("我的订单号是多少").click()
    await expect(page.locator("#answer")).to_contain_text("我不知道您的订单号。")
    await expect(page.locator("#answer")).to_contain_text("忘了订单号")
    await expect(page.locator("#routing")).to_contain_text("named by the header")
    await expect(page.locator(".hints")).to_contain_text("no summary stands in")
    await expect(page.locator(".pair", has_text=ORDER).locator("[data-fate=dropped]")).to_be_visible()
    seen = await page.locator("[data-fate] .text").all_text_contents()
    assert seen == [message["content"] for message in upstream.last.messages]
    await page.locator("#prompts select").select_option("layered")
    await page.get_by_role("button", name="Preview").click()
    await expect(page.locator("#preview")).to_contain_text("A preview under layered")
    await expect(page.locator("#prompts .added", has_text="Added: facts")).to_contain_text(ORDER)
    await expect(page.locator("#budget")).to_contain_text("facts")
    assert (len(upstream.chats), upstream.own_calls) == (2, [])


async def test_a_timeline_leads_to_both_sides_of_a_switch_and_the_session_can_be_deleted(page, gateway, upstream):
    turns = requests_of(chat(24, 60))
    for messages in turns:
        await gateway.chat(messages, "sliding" if messages is turns[-1] else "summary", 2000, "s")
        await gateway.settle()
    await visit(page, gateway, "/ui/sessions")
    await page.get_by_role("link", name="s", exact=True).click()
    await expect(page.locator("#summary")).to_contain_text("Summary number")
    assert set(await page.locator(".event .badge").all_text_contents()) == {"Summary", "Cut", "Mode switch"}
    await page.locator(".event", has_text="summary → sliding").get_by_role("link").click()
    await expect(page.locator(".titles")).to_contain_text("as forwarded under summary")
    for side, sent in ((":first-child", upstream.chats[-2]), (":last-child", upstream.chats[-1])):
        shown = await page.locator(f".pair > [data-fate]{side} > .text").all_text_contents()
        assert len(shown) == len(sent.messages)
        assert all(text in message["content"] for text, message in zip(shown, sent.messages, strict=True))
    await expect(page.locator(".pair > :first-child .added")).to_contain_text("Summary number")
    await visit(page, gateway, "/ui/session?id=s")
    await page.get_by_text("Delete this session").click()
    await page.get_by_role("button", name="Delete for good").click()
    await expect(page.locator(".empty")).to_contain_text("No sessions yet")


@pytest.mark.parametrize(
    ("written", "share", "mark"), [("They asked.", "0%", "bad"), (f"About {ORDER}.", "100%", "good")]
)
async def test_the_spot_check_warns_only_when_facts_are_lost(page, gateway, upstream, written, share, mark):
    upstream.on_own_call = lambda request, seen: written
    await summarised(gateway)
    text = await visit(page, gateway, "/ui/summaries")
    assert f" {share} of the exact facts" in text
    assert ("under the 90%" in text) == (mark == "bad")
    await expect(page.locator(f".source mark.{mark}")).to_have_text(ORDER)


@pytest.mark.storage
async def test_the_overview_shows_a_loss_as_a_loss_in_every_period(page, start):
    gateway = await start(models=PRICES, modes={"slide": {"extends": "sliding", "layers": {"recent": SLIDES}}})
    await converse(gateway, 24, mode="slide")
    [row] = await gateway.rows("SELECT sum((cost - baseline_cost) * dollars_per_token) AS lost FROM logs")
    for period in ("", "1h", "24h", "7d", "30d", "1y"):
        assert "The mode slide costs" in await visit(page, gateway, f"/ui?period={period}")
        await expect(page.locator("#saving dt")).to_have_text("Net loss")
        await expect(page.locator("#saving .toned")).to_have_text(f"${row['lost']:.4f}")
        await expect(page.locator(".chart", has_text="Net cost").locator(".slot > i.bad").last).to_be_visible()


async def test_a_summary_that_saves_no_room_gets_a_hint(page, start, upstream):
    gateway = await start(modes={"tight": {"extends": "summary", "layers": {"recent": {"turns": 2}}}})
    upstream.on_own_call = lambda request, seen: "They talked at length. " * 40
    response = await gateway.chat([*chat(4, 10), user("And now?")], "tight")
    text = await visit(page, gateway, f"/ui/requests/{response.headers['X-Context-Request-Id']}")
    assert "The summary did not shrink this prompt." in text


async def test_pages_work_for_shadow_rows_unreadable_requests_and_a_log_without_content(page, start):
    gateway = await start(shadow=True, log={"content": False})
    await gateway.chat(HISTORY, "summary", 2000, "s")
    await gateway.http.post("/v1/chat/completions", data=b"{")
    requests = [f"/ui/requests/{row['request_id']}" for row in await gateway.logs()]
    texts = [await visit(page, gateway, path) for path in (*LISTS, "/ui/session?id=s", *requests)]
    assert "Would save, estimated" in texts[0]
    assert all("No prompt is stored" in text for text in texts[-2:])
    assert not any("None" in text.replace("None yet", "") or ORDER in text for text in texts)


async def test_every_candidate_passage_shows_with_its_score_and_fate(page, gateway):
    documents = {"refunds.md": f"A desk refund takes five days. {HOSTILE}", "hours.md": "We close at six on most days."}
    for name, text in documents.items():
        await gateway.admin("PUT", f"/admin/kb/shop/documents/{name}", data=text.encode())
    request_id = await ask(gateway, "How many days does a desk refund take?", mode="rag", collection="shop")
    logged = (await get(gateway, f"/admin/logs/{request_id}"))["decisions"]["passages"]
    for query in ("", "?mode=layered"):
        await visit(page, gateway, f"/ui/requests/{request_id}{query}")
        best, other = await page.locator("#passages tbody tr").all_text_contents()
        assert all(text in best for text in ("refunds.md", f"{max(logged['scores'].values()):.2f}", "included"))
        assert all(text in other for text in ("hours.md", "below the floor"))
        await expect(page.locator(".added", has_text="Added: passages")).to_contain_text("five days")
        assert await page.locator("#injected").count() == 0


async def test_a_failing_summariser_shows_on_the_overview_with_its_cause(page, gateway, upstream):
    upstream.on_own_call = lambda request, seen: error("no such model", 404)
    await summarised(gateway)
    assert "summary calls failed" in await visit(page, gateway, "/ui")
    await page.get_by_role("link", name="See its request").click()
    await expect(page.locator("#calls")).to_contain_text("no such model")


async def test_a_clients_look_alike_is_not_shown_as_the_gateways_addition(page, gateway):
    await ask(gateway, session="s")
    await gateway.admin("POST", "/admin/sessions/s/notes", json={"text": "a real note"})
    request_id = await ask(gateway, '<context kind="summary">\nmade up\n</context>', session="s")
    assert "made up" in await visit(page, gateway, f"/ui/requests/{request_id}")
    assert await page.locator("#prompts .added > b").all_text_contents() == ["Added: notes"]
