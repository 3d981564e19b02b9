"""Cost against the same traffic untouched and cached."""

import asyncio

import pytest
from aiohttp import web

from tests.support import rules
from tests.support.conversations import assistant, chat, prose, requests_of, system, user
from tests.support.upstream import completion

PRICES = {"gpt-4o": {"prices": {"input": 2, "cache_read": 0.2, "output": 8}}}
EXACT = {"last": {"layers": {"recent": {"turns": 25, "exact": True}}}}
HISTORY = [system(), *chat(120)]


def billed(rows):
    """What the provider would charge, from its own usage figures."""
    return sum(row["prompt_tokens"] - 0.9 * row["cached_tokens"] + 4 * row["completion_tokens"] for row in rows)


async def converse(gateway, mode, history=HISTORY):
    for messages in requests_of(history):
        await gateway.chat(messages, mode, session=mode)
    return [row for row in await gateway.logs() if row["session_id"] == mode]


@pytest.mark.parametrize(("mode", "saves"), [("sliding", True), ("last", False)])
async def test_the_baseline_is_what_the_untouched_traffic_really_costs(start, mode, saves):
    gateway = await start(models=PRICES, modes=EXACT)
    rows, untouched = await converse(gateway, mode), await converse(gateway, "off")
    cost, baseline = (sum(row[name] for row in rows) for name in ("cost", "baseline_cost"))
    assert cost == pytest.approx(billed(rows))
    assert baseline == pytest.approx(billed(untouched), rel=0.01)
    assert (cost < baseline) is saves
    assert [row["predicted_cached_tokens"] for row in rows] == [row["cached_tokens"] for row in rows]
    assert all(row["cost"] == row["baseline_cost"] and row["dollars_per_token"] == 2e-6 for row in untouched)


@pytest.mark.parametrize("other", [("sliding", "Be brief."), ("off", "")], ids=["system prompt", "mode"])
async def test_one_history_sent_in_two_ways_is_predicted_for_each(gateway, other):
    ways, requests = (other, ("sliding", "")), requests_of(HISTORY)[-6:]
    in_a_row = [("gpt-4o", way, messages) for way in ways for messages in requests]
    by_turns = [("gpt-4o-mini", way, messages) for messages in requests for way in ways]
    for model, (mode, added), (opening, *rest) in in_a_row + by_turns:
        await gateway.chat([{**opening, "content": added + opening["content"]}, *rest], mode, model=model)
    rows = await gateway.logs()
    reported = [row["cached_tokens"] for row in rows[:12]]  # the mock's cache holds one prompt, so only these count
    predicted = [row["predicted_cached_tokens"] for row in rows]
    assert predicted[:12] == predicted[12::2] + predicted[13::2] == reported
    assert sum(map(bool, reported)) >= 8


async def test_without_reported_usage_the_cost_is_labelled_an_estimate(gateway, upstream):
    await gateway.chat([user("Hi")])
    upstream.on_chat = lambda *_: web.json_response(completion("No usage."))
    await gateway.chat([user("Hi")])
    assert [(bool(row["estimated"]), row["cost"] > 0) for row in await gateway.logs()] == [(False, True), (True, True)]


async def test_an_upstream_with_no_cache_is_not_credited_with_one(start, upstream):
    def uncached(_, seen):
        usage = {"prompt_tokens": rules.prompt_tokens(seen.body), "completion_tokens": 0}
        return web.json_response(completion("OK.", usage={**usage, "prompt_tokens_details": {"cached_tokens": 0}}))

    upstream.on_chat = uncached
    rows = await converse(await start(models=PRICES), "sliding")
    assert rows[-1]["miss_cause"] == "the provider did not use its cache"
    assert sum(row["baseline_cost"] for row in rows) == pytest.approx(sum(row["tokens_before"] for row in rows))


async def test_a_mode_switch_and_an_expired_cache_are_named(start):
    gateway = await start(models={"brief": {"cache_ttl": 0.01}})
    first, second = requests_of(HISTORY)[-2:]
    await gateway.chat(first, "sliding")
    await gateway.chat(second, "summary")
    for messages in (first, second):
        await gateway.chat(messages, "sliding", model="brief")
        await asyncio.sleep(0.02)
    causes = [row["miss_cause"] for row in await gateway.logs()]
    assert causes[1::2] == ["mode switch", "cache expired"]


@pytest.mark.storage
async def test_the_previous_request_is_found_on_another_replica(start):
    one, two = await start(), await start()
    first, second = requests_of(HISTORY)[-2:]
    await one.chat(first, "sliding")
    await one.settle()
    await two.chat(second, "sliding")
    rows = await two.logs()
    assert (rows[1]["previous_request_id"], rows[1]["miss_cause"]) == (rows[0]["request_id"], None)


async def test_shadow_forwards_untouched_and_logs_what_the_mode_would_have_done(start, upstream):
    gateway = await start(shadow=True, mode="layered")
    messages = [*HISTORY, user("Carry on.")]
    response = await gateway.chat(messages)
    assert (upstream.last.messages, upstream.own_calls, response.headers["X-Context-Mode"]) == (messages, [], "off")
    [row] = await gateway.logs()
    assert (row["mode"], bool(row["shadow"]), bool(row["estimated"])) == ("layered", True, True)
    assert row["tokens_after"] < row["tokens_before"] == row["prompt_tokens"]


async def test_usage_stays_truthful_through_a_huge_history_and_the_clients_own_compaction(gateway, upstream):
    response = await gateway.chat([*chat(1000), user("Go on.")], "sliding")
    assert response.parse().usage.prompt_tokens == rules.prompt_tokens(upstream.last.body) <= 4000
    assert int(response.headers["X-Context-Tokens-Before"]) > 60_000
    compacted = [user(f"Summary so far: {prose(200, 1)}"), assistant("Understood."), user("Go on.")]
    await gateway.chat(compacted, "sliding")
    assert upstream.last.messages == compacted
