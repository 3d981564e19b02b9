"""Totals are honest, and always agree with the rows of the log."""

import asyncio

import openai
import pytest

from gateway.config.settings import LogSettings
from gateway.reports.queries import LogFilter
from gateway.reports.report import read_lifetime, read_report
from gateway.store.deletion import apply_retention, delete_session
from tests.support.conversations import chat, requests_of, system, user
from tests.support.upstream import error

PRICES = {"gpt-4o": {"prices": {"input": 1, "cache_read": 0.1, "output": 4}}}
SLIDES = {"turns": 8, "exact": True}


async def converse(gateway, turns=14, words=100, seed=0, **options):
    for messages in requests_of([system(), *chat(turns, words, seed)]):
        await gateway.chat(messages, **options)
    await gateway.settle()


async def figures(gateway, **which):
    return (await read_report(gateway.services.database, LogFilter.parse(which))).total()


@pytest.mark.storage
async def test_totals_agree_with_the_rows_through_writes_deletion_and_retention(start):
    gateway = await start(models=PRICES)
    await converse(gateway, mode="summary", budget=1500, session="a")
    await converse(gateway, mode="sliding", budget=1500, session="b", seed=1)
    database, tenant = gateway.services.database, (await gateway.logs())[0]["tenant"]

    async def agreed():
        summed, from_rows, recent = [await figures(gateway, **w) for w in ({}, {"tenant": tenant}, {"since": "1h"})]
        for other in (from_rows, recent):
            assert (other.served, other.calls, other.misses) == (summed.served, summed.calls, summed.misses)
            assert other.bill.net == pytest.approx(summed.bill.net)
        return summed

    whole = await agreed()
    assert whole.served == 28
    assert whole.calls["summary"] > 0
    await delete_session(database, tenant, "a")
    assert ((left := await agreed()).served, left.calls) == (14, {})
    await apply_retention(database, LogSettings(max_rows=5))
    assert (await agreed()).served == 5
    assert (await read_lifetime(database)).total().bill.net == pytest.approx(whole.bill.net)


@pytest.mark.storage
async def test_a_call_written_before_its_request_counts_under_that_requests_mode(start, upstream):
    gateway = await start()

    async def answer_after_the_summary_is_logged(request, seen):
        await gateway.settle()

    upstream.on_chat = answer_after_the_summary_is_logged
    await gateway.chat([*chat(30), user("And now?")], "summary", 1500)
    await gateway.settle()
    modes = (await read_report(gateway.services.database, LogFilter())).by_mode()
    assert list(modes) == ["summary"]
    assert modes["summary"].calls["summary"] == len(upstream.own_calls) > 0


@pytest.mark.storage
async def test_two_workers_add_to_the_same_totals(start):
    one, other = await start(), await start()
    await asyncio.gather(*(converse(g, 8, seed=n, mode="summary", budget=1200) for n, g in enumerate((one, other))))
    total = await figures(one)
    assert total.served == 16
    assert total.calls["summary"] == len(await one.rows("SELECT id FROM model_calls"))


async def test_fewer_tokens_at_a_higher_bill_is_a_loss_and_rejected_requests_save_nothing(start, upstream):
    """The provider caches at a tenth; a window that slides every turn forfeits that."""
    gateway = await start(models=PRICES, modes={"slide": {"extends": "sliding", "layers": {"recent": SLIDES}}})
    await converse(gateway, 24, mode="slide")
    before = await figures(gateway)
    upstream.on_chat = lambda request, seen: error("slow down", 429)
    with pytest.raises(openai.RateLimitError):
        await gateway.chat([*chat(300), user("And now?")], "sliding", 500)
    await gateway.settle()
    total = await figures(gateway)
    assert total["tokens_after"] < 0.8 * total["tokens_before"]
    assert total.bill.saved < 0
    assert (total["failed"], total["tokens_before"], total.bill) == (1, before["tokens_before"], before.bill)


async def test_the_net_cost_is_what_the_provider_charged_for_requests_and_summaries(start):
    gateway = await start(models=PRICES)
    await converse(gateway, 20, mode="summary", budget=2500)
    charge = "SELECT sum(prompt_tokens - 0.9 * cached_tokens + 4 * completion_tokens) / 1e6 AS dollars FROM {}"
    requests, calls = [(await gateway.rows(charge.format(table)))[0]["dollars"] for table in ("logs", "model_calls")]
    bill = (await figures(gateway)).bill
    assert (bill.own_calls, bill.net) == pytest.approx((calls, requests + calls))


async def test_shadow_rows_and_unpriced_models_are_kept_apart(start):
    live, shadow = await start(), await start(shadow=True)
    await converse(live, 3)
    await converse(live, 2, model="home-made")
    await converse(shadow, 4, seed=1)
    report = (await read_report(live.services.database, LogFilter())).as_json()
    assert {unit: bill["requests"] for unit, bill in report["total"]["cost"].items()} == {"dollars": 3, "tokens": 2}
    assert report["shadow"]["total"]["requests"] == report["shadow"]["total"]["estimated_requests"] == 4
