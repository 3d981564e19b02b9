"""Live conversations stay in memory within one size setting, and losing them changes no prompt."""

import json
import random
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.upstream.tokenizers import load_tokenizer
from middleware.cache import MIB, CacheSizes
from middleware.history.live import Live
from middleware.history.request import Reader
from middleware.history.shelf import Shelf
from middleware.memory import record_pieces
from middleware.text.standing import standing
from middleware.wire import WIRES
from tests.support.conversations import chat, requests_of, system, tool_loop, user

SIZE = 100_000
ROOM_FOR_100 = 100 * SIZE


def take_turn(live, name, size=SIZE):
    """Whether the conversation was still held."""
    earlier = live.get(name)
    held = earlier is not None and earlier.value is not None
    live.put([name], name, size, earlier.shelf if held else Shelf(), earlier)
    return held


def hit_rate(live, names, rounds):
    """In the last round."""
    return [sum(take_turn(live, name) for name in names) / len(names) for _ in range(rounds)][-1]


@pytest.mark.parametrize("count", [50, 100, 110, 200, 400, 1000])
def test_past_the_limit_hits_fall_in_proportion(count):
    rate = hit_rate(Live(ROOM_FOR_100), range(count), rounds=8)
    assert rate == 1 if count <= 100 else rate >= 85 / count


def test_conversations_that_have_ended_give_way():
    live = Live(ROOM_FOR_100)
    hit_rate(live, range(100), rounds=3)
    assert hit_rate(live, range(100, 180), rounds=3) == 1


def test_a_flood_of_single_requests_leaves_the_live_conversations_in_place():
    live = Live(ROOM_FOR_100)
    hit_rate(live, range(40), rounds=2)
    hit_rate(live, range(1000, 1100), rounds=1)
    assert hit_rate(live, range(40), rounds=1) == 1


@settings(max_examples=60)
@given(st.lists(st.tuples(st.integers(0, 12), st.integers(1, MIB // 2), st.integers(0, 2 * MIB)), max_size=60))
def test_what_is_held_is_counted_and_never_exceeds_the_limit(turns):
    live = Live(MIB)
    for name, size, derived in turns:
        take_turn(live, name, size)
        if (entry := live.get(name)) and entry.shelf:
            entry.shelf.put("slot", size, random.Random(size).randbytes(derived // 20), derived, lasting=size % 2)
        held = [entry for other in range(13) if (entry := live.get(other)) and entry.shelf]
        asleep = sum(entry.packed.size for other in range(13) if (entry := live.get(other)) and entry.packed)
        assert live.bytes == asleep + sum(entry.own_size + entry.shelf.size for entry in held) <= MIB


@settings(max_examples=100)
@given(st.text(max_size=40), st.booleans(), st.sampled_from([None, 1]), st.booleans())
def test_a_message_at_rest_gives_back_its_exact_bytes(text, escaped, indent, twice):
    text = f"Order 7 for 李雷, {text} " * 12
    message = {**({"note": text} if twice else {}), "role": "user", "content": text}
    body = json.dumps({"messages": [message]}, ensure_ascii=escaped, indent=indent).encode()
    reader = Reader()
    [read] = reader.read(reader.open(body, WIRES["chat"], "tenant"), load_tokenizer()).conversation.messages
    raw = read.raw
    assert read.rest() > 0
    assert (read.raw, read.text) == (raw, text)


def test_a_conversation_that_has_to_leave_sleeps_until_it_has_ended():
    live = Live(ROOM_FOR_100)
    for name in range(300):
        (shelf := Shelf()).put("record", "key", f"of {name}", 10, lasting=True)
        shelf.put("index", "key", "large", 10)
        live.put([name], name, SIZE, shelf, None)
        if name == 120:
            woken = live.get(95).packed.unpacked()
    assert (woken.get("record", "key").value, woken.get("index", "key")) == ("of 95", None)
    assert live.get(95).packed is None


CLIENTS = {
    "steady": lambda messages: messages,
    "with a clock": lambda messages: [system(f"It is {len(messages) ** 3}."), *messages[1:]],
    "that edits": lambda messages: [
        *messages[:5],
        {**messages[5], "content": f"v{len(messages) // 40}"},
        *messages[6:],
    ],
}


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize("mode", ["layered", "agent"])
async def test_a_gateway_that_holds_nothing_sends_the_same_prompts(start, upstream, mode, client):
    no_calls = {"own_calls": {"share": 0, "allowance": 0}}
    roomy, tiny = await start(**no_calls), await start(**no_calls)
    tiny.services.reader = Reader(CacheSizes.of(0))
    turns = chat(60, words=40) if mode == "layered" else [user("Fix the parser."), *tool_loop(50, words=80)]
    history = [system(), *turns]
    for messages in map(CLIENTS[client], list(requests_of(history))[10::2]):
        await roomy.chat(messages, mode, 2000)
        sent = upstream.last.raw
        await tiny.chat(messages, mode, 2000)
        assert upstream.last.raw == sent
    assert len(upstream.last.body["messages"]) < len(messages)


async def test_a_sleeper_gets_the_same_prompt_and_is_not_taken_apart_again(start, upstream, monkeypatch):
    roomy, tight = await start(), await start(cache_mb=8)
    histories = [requests_of([system(), *chat(80 + seed, words=40, seed=seed)])[-5:] for seed in range(20)]
    read = []
    for number, turn in enumerate(zip(*histories, strict=True)):
        for messages in turn:
            await roomy.chat(messages, "layered", 2000)
            sent = upstream.last.raw
            with monkeypatch.context() as patch:
                if number:
                    patch.setattr(record_pieces, "standing", lambda text: read.append(text) or standing(text))
                await tight.chat(messages, "layered", 2000)
            assert upstream.last.raw == sent
    assert (await lookups(tight))[1] > 2 * 20 + 15  # each gateway's first sights, and then those that woke
    assert 0 < len(read) == len(set(read))


async def lookups(gateway):
    await gateway.settle()
    async with gateway.http.get("/metrics") as response:
        text = await response.text()
    counts = dict(re.findall(r'cache_lookups_total{cache="conversations",outcome="(\w+)"} (\S+)', text))
    ratio = re.search(r'cache_hit_ratio{cache="conversations"} (\S+)', text)[1]
    return float(counts.get("hit", 0)), float(counts.get("miss", 0)), float(ratio)


@pytest.mark.storage
async def test_metrics_give_the_hit_rate_of_all_gateways(start):
    one, other = await start(), await start(cache_mb=1)
    for messages in list(requests_of(chat(30)))[-4:]:
        await one.chat(messages, "sliding", 1000)
    assert await lookups(one) == (3, 1, 0.75)
    for messages in list(requests_of(chat(300, seed=1)))[-2:]:  # too long for one megabyte
        await other.chat(messages, "sliding", 1000)
    await other.settle()
    assert await lookups(await start()) == (3, 3, 0.5)
