"""Markers never lose money, against a provider that bills by them."""

import pytest

from middleware.wire import CHAT, MESSAGES
from tests.support import rules
from tests.support.conversations import chat, prose, requests_of, system, user
from tests.support.marking_clients import CLIENTS, marker_bill

RECURRING = list(CLIENTS)[:6]
NOT_RECURRING = list(CLIENTS)[6:]


@pytest.mark.parametrize("wire", [CHAT, MESSAGES], ids=lambda wire: wire.name)
@pytest.mark.parametrize("client", RECURRING)
async def test_the_prefix_that_recurs_is_read(client, wire):
    assert await marker_bill(CLIENTS[client], wire, turns=range(40)) < 0.3


@pytest.mark.parametrize("system_words", [300, 2000])
@pytest.mark.parametrize("client", NOT_RECURRING)
async def test_a_prefix_that_does_not_recur_costs_no_premium(client, system_words):
    reads_its_system_prompt = system_words > 1024 and "time" not in client
    assert await marker_bill(CLIENTS[client], system_words=system_words) <= (0.6 if reads_its_system_prompt else 1)


@pytest.mark.parametrize(("client", "most"), [("keeps 40 messages", 1), ("keeps 20 turns", 1.01)])
async def test_a_window_that_is_already_sliding_loses_one_write_at_most(client, most):
    assert await marker_bill(CLIENTS[client], turns=range(30, 60)) <= most


async def test_a_chat_that_outwaits_the_cache_is_not_marked():
    assert await marker_bill(CLIENTS["appends"], turns=range(30), pause=600) == 1


async def test_a_worker_that_sees_a_chat_seldom_still_marks_it():
    assert await marker_bill(CLIENTS["appends"], turns=range(40), pause=100, workers=4) < 0.2


async def test_a_budget_that_forces_a_cut_on_every_turn_stops_the_marking():
    def long_turns(history, turn):
        return [history[0], *({**message, "content": message["content"] * 9} for message in history[1:])]

    assert await marker_bill(long_turns, turns=range(30), mode="sliding", budget=2400) < 1.02


async def test_a_client_whose_system_prompt_never_repeats_is_soon_left_unmarked(start, upstream):
    gateway = await start(cache_markers="cache_control")
    for number in range(20):
        await gateway.chat([system(prose(1100, number)), user("Classify it.")])
    assert [rules.markers(seen.body) for seen in upstream.chats] == [1] * 8 + [0] * 12
    for messages in requests_of([system(prose(1100, "steady")), *chat(2)]):
        await gateway.chat(messages)
    assert rules.markers(upstream.last.body) == 2


async def test_a_repeated_request_and_its_dry_run_are_marked_alike(start, upstream):
    gateway, messages = await start(cache_markers="cache_control"), [system(prose(1100, "s")), *chat(3), user("Go on.")]
    dry = await gateway.dry_run(messages)
    for _ in range(3):
        await gateway.chat(messages)
        assert upstream.last.messages == dry["request"]["messages"] != messages


async def test_the_record_is_still_read_when_cuts_come_on_every_turn():
    def long_replies(history, turn):
        return [{**m, "content": m["content"] * 30} if m["role"] == "assistant" else m for m in history]

    assert await marker_bill(long_replies, turns=range(40), mode="layered", budget=6000) < 0.85
