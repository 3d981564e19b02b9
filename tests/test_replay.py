import json

import pytest
from sqlalchemy import text

from gateway.config import build_config
from tests.support import rules
from tests.support.conversations import TOOLS, chat, requests_of, system, tool_loop, user
from tests.support.measuring import command as command
from tests.support.measuring import locker_case, write_lines
from tests.support.upstream import error


async def test_a_file_goes_through_every_mode_with_no_model_call(command, upstream, tmp_path):
    file = write_lines(tmp_path / "chats.jsonl", [locker_case()])
    modes = (await command("replay", file, "--budget", 1500, "--json")).modes
    assert set(modes) == {mode.name for mode in build_config({}).modes}
    assert (modes["off"]["bill"], modes["off"]["facts_kept"]) == (1, 1)
    assert (modes["sliding"]["facts_kept"], modes["summary"]["facts_kept"]) == (0, 1)
    assert modes["sliding"]["largest_prompt"] <= 1500 < modes["off"]["largest_prompt"]
    assert modes["sliding"]["own_calls_cost"] == 0
    assert all(modes[name]["own_calls_cost"] for name in ("summary", "brainstorm", "lookback")), "each pays for its own"
    assert modes["layered"]["own_calls_cost"] == 0, "too short a chat to repay a summary"
    assert not (upstream.chats or upstream.own_calls or upstream.others)
    assert not list(tmp_path.glob("*.db"))


async def test_the_bill_is_the_documented_sum(command, tmp_path):
    messages = [system(), *chat(30)]
    sizes = [rules.prompt_tokens({"messages": sent}) for sent in requests_of(messages)]
    cached = sum(size for size in sizes[:-1] if size >= 1024)
    row = (await command("replay", write_lines(tmp_path / "c.jsonl", [messages]), "--mode", "off", "--json")).modes[
        "off"
    ]
    assert row["tokens"] == sum(sizes)
    assert row["cost"] == pytest.approx(sum(sizes) - 0.9 * cached, abs=1)


async def test_a_window_that_slides_every_turn_is_shown_as_a_loss(command, tmp_path):
    settings = tmp_path / "settings.yaml"
    settings.write_text("modes: {exact: {layers: {recent: {limit: 1500, exact: true}}}}")
    file = write_lines(tmp_path / "chats.jsonl", [locker_case(60)])
    arguments = ("replay", file, "--mode", "off,exact", "--config", settings)
    modes = (await command(*arguments, "--json")).modes
    assert modes["exact"]["tokens"] < modes["off"]["tokens"] and modes["exact"]["bill"] > 1
    assert "is a loss" in (await command(*arguments)).out


async def test_a_named_model_brings_its_prices(command, tmp_path):
    settings = tmp_path / "settings.yaml"
    settings.write_text("models: {mine: {prices: {input: 2, cache_read: 2}}}")
    run = {"messages": [user("Fix it."), *tool_loop(8)], "tools": TOOLS}
    arguments = ("replay", write_lines(tmp_path / "runs.jsonl", [run]), "--mode", "off", "--config", settings, "--json")
    assert (await command(*arguments)).modes["off"]["dollars"] is None
    row = (await command(*arguments, "--as-model", "mine")).modes["off"]
    assert row["dollars"] == pytest.approx(row["tokens"] * 2e-6)


@pytest.mark.storage
async def test_logged_traffic_is_replayed_as_it_was_served(command, gateway, upstream, db):
    for first, second in zip(*(requests_of([system(), *chat(12, 120, seed)]) for seed in (1, 2)), strict=True):
        await gateway.chat(first, "sliding", 1800, session="one")
        await gateway.chat(second, "sliding", 1800)
    upstream.on_chat = lambda *_: error("no")
    with pytest.raises(Exception, match="no"):
        await gateway.chat([user("A request that failed costs nothing.")])
    served, calls = [row for row in await gateway.logs() if row["status"] == 200], len(upstream.chats)

    replayed = await command("replay", "--db", db, "--mode", "off,sliding", "--budget", 1800, "--json")
    assert replayed.json["conversations"] == 2
    assert replayed.modes["off"]["tokens"] == sum(row["tokens_before"] for row in served)
    assert replayed.modes["sliding"]["tokens"] == sum(row["tokens_after"] for row in served)
    assert replayed.modes["off"]["cache_reuse"] > 0.5
    one = await command("replay", "--db", db, "--mode", "off", "--session", "one", "--limit", 5, "--json")
    assert (one.json["conversations"], one.modes["off"]["requests"]) == (1, 5)
    assert len(upstream.chats) == calls and not upstream.own_calls


async def test_a_logged_pause_outlasts_the_cache(command, gateway, db):
    for sent in requests_of([system(), *chat(2, 1200)]):
        await gateway.chat(sent, session="s")
    first = (await gateway.logs())[0]["request_id"]
    arguments = ("replay", "--db", db, "--mode", "off", "--json")
    assert (await command(*arguments)).modes["off"]["cache_reuse"] > 0
    async with gateway.services.database.write() as connection:
        earlier = "UPDATE logs SET created_at = datetime(created_at, '-2 hours') WHERE request_id = :id"
        await connection.execute(text(earlier), {"id": first})
    assert (await command(*arguments)).modes["off"]["cache_reuse"] == 0


async def test_an_empty_or_missing_log_says_what_to_do(command, gateway, db):
    assert "no answered request" in (await command("replay", "--db", db)).err
    assert "There is no database" in (await command("replay")).err
    assert "Valid modes" in (await command("replay", "example", "--mode", "slidin")).err


@pytest.mark.storage
async def test_bad_feedback_exports_as_cases_that_eval_reads(command, gateway, db, tmp_path):
    messages = [*locker_case()["messages"], user("我的储物柜密码是多少？")]
    for rating, sent in (("bad", messages), ("good", [user("Hello")])):
        request_id = (await gateway.chat(sent, "sliding", 1000)).headers["X-Context-Request-Id"]
        await gateway.settle()
        verdict = {"request_id": request_id, "rating": rating, "comment": "忘了"}
        assert (await gateway.http.post("/gateway/feedback", json=verdict)).ok

    (case,) = map(json.loads, (await command("export-cases", "--db", db)).out.splitlines())
    assert case["messages"] == messages
    assert case["logged"] == {"answer": "OK.", "comment": "忘了"}
    arguments = ("eval", tmp_path / "bad.jsonl", "--mode", "sliding,layered", "--budget", 1000, "--json")
    write_lines(tmp_path / "bad.jsonl", [case])
    assert (await command(*arguments)).modes["sliding"]["kept"] is None
    write_lines(tmp_path / "bad.jsonl", [{**case, "points": ["ZK-48213"]}])
    modes = (await command(*arguments)).modes
    assert (modes["sliding"]["kept"], modes["layered"]["kept"]) == (0, 1)
