"""No client makes the gateway buy the same reading again and again, and a ceiling holds whatever else happens."""

import asyncio
import json
import random

import pytest

from gateway.memory import ceiling
from gateway.store import spending
from gateway.store.deletion import apply_retention
from tests.support import rules
from tests.support.conversations import assistant, chat, prose, requests_of, system, tool_loop, user
from tests.support.memory import block
from tests.support.upstream import error

TASK = json.dumps({"task": "order", "status": "active", "slots": {"code": "ZX-48213"}})
TRIMS, CEILING = "trims its own history", "reached the ceiling"


@pytest.fixture(autouse=True)
def model(upstream, monkeypatch):
    monkeypatch.setattr(ceiling, "PERIOD_SECONDS", 10**9)  # so that no hour ends in a test
    upstream.on_own_call = lambda _, seen: TASK if seen.headers["X-Context-Purpose"] == "task-state" else None


def tokens_read(upstream):
    return sum(rules.prompt_tokens(seen.body) for seen in upstream.own_calls)


async def settle(gateway):
    await gateway.services.tasks.finish(grace=30)
    await gateway.settle()


async def take_turns(gateways, requests, mode, budget, **options):
    """The warning of each response."""
    warnings = []
    for number, messages in enumerate(requests):
        gateway = gateways[number % len(gateways)]
        warnings.append((await gateway.chat(messages, mode, budget, **options)).headers.get("X-Context-Warning", ""))
        await settle(gateway)
    return warnings


def wrapped(messages):
    return [*messages[:-1], user(f"Context: {prose(60, len(messages))}\n\nQuestion: {messages[-1]['content']}")]


def prefixed(prefix, message):
    return {**message, "content": prefix + message["content"]}


CHANGES_THE_START = {
    "trims": lambda messages: messages[-61:],
    "trims and wraps": lambda messages: wrapped(messages[-61:]),
    "trims and adds a note": lambda messages: [*messages[-61:], user(f"Context: {prose(60, len(messages))}")],
    "trims every third turn": lambda messages: messages[(len(messages) - 61) // 6 * 6 :],
    "keeps its opening": lambda messages: wrapped(messages[:4] + messages[-57:]),
    "dates its first message": lambda messages: wrapped([user(f"It is 10:{len(messages)}."), *messages[1:]]),
    "trims and decorates its reply": lambda messages: [*messages[-61:-2], prefixed("Hm. ", messages[-2]), messages[-1]],
    "trims and wraps two turns": lambda messages: wrapped([*wrapped(messages[-61:-2]), *messages[-2:]]),
    "renumbers": lambda messages: [prefixed(f"{n}. ", message) for n, message in enumerate(messages[-61:])],
    "tells ages": lambda messages: [prefixed(f"({len(messages) - n} min) ", m) for n, m in enumerate(messages)],
}


@pytest.mark.parametrize(("mode", "workers"), [("layered", 1), ("task", 3)])
@pytest.mark.parametrize("client", CHANGES_THE_START)
async def test_a_history_whose_start_keeps_changing_is_read_only_twice(start, upstream, client, mode, workers):
    settings = {"modes": {"layered": {"layers": {"summary": {"thrifty": False}}}}}
    gateways = [await start(**settings) for _ in range(workers)]
    requests = [CHANGES_THE_START[client](messages) for messages in requests_of(chat(51, words=250))[-20:]]
    upstream.strict = False  # a note follows the user's message
    warnings = await take_turns(gateways, requests, mode, 4000)
    assert 0 < tokens_read(upstream) < 2.5 * rules.prompt_tokens({"messages": requests[0]})
    assert all(TRIMS in warning for warning in warnings[6:])


async def test_a_window_of_only_the_users_side_is_read_only_twice(gateway, upstream):
    upstream.strict = False
    requests = [messages[-61::2] for messages in requests_of(chat(45, words=250))[-10:]]
    warnings = await take_turns([gateway], requests, "task", None)
    assert 0 < tokens_read(upstream) < 2.5 * rules.prompt_tokens({"messages": requests[0]})
    assert all(TRIMS in warning for warning in warnings[2:])


async def test_a_window_that_moves_by_many_turns_at_once_is_read_only_twice(gateway, upstream):
    requests = [messages[-61:] for messages in requests_of(chat(110, words=60))[30::12]]
    warnings = await take_turns([gateway], requests, "summary", 1500)
    assert len(upstream.own_calls) == 2 and all(TRIMS in warning for warning in warnings[2:])


async def test_conversations_from_one_template_are_not_taken_for_one(gateway, upstream):
    for number in range(5):
        texts = [f"Parcel {number}-{place} has left the depot. " * 12 for place in range(41 + 4 * number)]
        history = [(user, assistant)[place % 2](text) for place, text in enumerate(texts)]
        assert await take_turns([gateway], [history], "summary", 1500) == [""]
        assert "Summary number" in upstream.last.text


@pytest.mark.parametrize("mode", ["task", "summary"])
async def test_a_reading_that_gives_nothing_usable_is_not_bought_on_every_turn(gateway, upstream, mode, monkeypatch):
    monkeypatch.setattr(gateway.services.jobs.wasted, "_factor", 600)
    working, upstream.on_own_call = upstream.on_own_call, lambda *_: " "
    *requests, last = requests_of(chat(40, words=150))[-15:]
    warnings = await take_turns([gateway], requests, mode, 1500)
    assert len(upstream.own_calls) <= 4 and all("the reply was empty" in warning for warning in warnings)
    upstream.on_own_call = working
    gateway.services.jobs.retry_now()
    assert await take_turns([gateway], [last], mode, 1500) == [""]


CHANGES_THE_END = {
    "wraps": wrapped,
    "moves a note": lambda messages: [*messages[:-3], user(f"[Note] {messages[-3]['content']}"), *messages[-2:]],
}


@pytest.mark.parametrize("client", CHANGES_THE_END)
async def test_a_client_that_changes_only_its_last_turns_keeps_its_task_state(gateway, upstream, client):
    requests = [CHANGES_THE_END[client](messages) for messages in requests_of(chat(51, words=250))[-20:]]
    warnings = await take_turns([gateway], requests, "task", 4000)
    assert tokens_read(upstream) < 100_000
    assert not any(TRIMS in warning for warning in warnings)
    assert "ZX-48213" in block(upstream.last, "task")


async def test_a_client_that_wraps_a_turn_with_tools_keeps_its_summaries(gateway, upstream):
    history, requests = [], []
    for turn in range(25):
        asked, loop = user(prose(30, turn)), tool_loop(2, words=120, seed=turn)
        requests += [[*wrapped([*history, asked]), *loop[:end]] for end in (0, 2, 4)]
        history += [asked, *loop, assistant(prose(30, -turn))]
    assert not any(TRIMS in warning for warning in await take_turns([gateway], requests, "summary", 3000))
    assert "Summary number" in upstream.last.text and "Excerpts" not in upstream.last.text


async def test_a_small_window_keeps_its_task_state_and_is_warned(gateway, upstream):
    warnings = await take_turns([gateway], [m[-5:] for m in requests_of(chat(12, words=10))], "task", None)
    assert TRIMS in warnings[-1]
    assert len(upstream.own_calls) == 12


@pytest.mark.storage
@pytest.mark.parametrize("workers", [1, 2])
async def test_the_guard_against_trimming_holds_across_gateways(start, upstream, workers):
    gateways = [await start() for _ in range(workers)]
    warnings = await take_turns(gateways, [m[-31:] for m in requests_of(chat(40))[-12:]], "summary", 1000)
    assert (sum(TRIMS in warning for warning in warnings), len(upstream.own_calls)) == (10, 2)


async def test_a_client_that_stops_trimming_gets_summaries_again(gateway, upstream):
    requests = [messages[2 * min(turn, 4) :] for turn, messages in enumerate(requests_of(chat(52))[-12:])]
    warnings = await take_turns([gateway], requests, "summary", 2500)
    assert TRIMS in warnings[4] and warnings[-1] == ""
    assert "Summary number" in upstream.last.text


async def test_conversations_that_differ_only_in_their_opening_are_not_taken_for_one(start, upstream):
    gateways = [await start() for _ in range(2)]
    for name in ("Ann", "Bo", "Cy", "Di"):
        history = [user(f"I am {name}. {prose(40 * len(name), name)}"), *chat(24, words=60)[1:]]
        assert not any(TRIMS in w for w in await take_turns(gateways, requests_of(history), "summary", 2000))


@pytest.mark.parametrize(("mode", "varies"), [("summary", "in turn"), ("summary", "at random"), ("layered", "in turn")])
async def test_a_system_prompt_of_varying_length_gets_the_cuts_of_its_longest_form(gateway, upstream, mode, varies):
    chance = random.Random(0)

    async def cuts_and_calls(key, words):
        requests = [[system(prose(words(n), 0)), *m] for n, m in enumerate(requests_of(chat(70)))]
        upstream.own_calls.clear()
        await take_turns([gateway], requests, mode, 2000, key=key)
        return [len(seen.messages) for seen in upstream.chats[-70:]], len(upstream.own_calls)

    def varying(turn):
        return 200 + (100 * (turn % 2) if varies == "in turn" else chance.choice((0, 30, 60, 100)))

    assert await cuts_and_calls("sk-varying", varying) == await cuts_and_calls("sk-steady", lambda _: 300)


async def test_a_gateway_that_sees_only_the_short_system_prompt_learns_of_the_long_one(start, upstream):
    gateways = [await start() for _ in range(2)]
    requests = [[system(prose(200 + 100 * (n % 2), 0)), *m] for n, m in enumerate(requests_of(chat(70)))]
    await take_turns(gateways, requests, "summary", 2000)
    dropped = [row["messages_before"] - row["messages_after"] for row in await gateways[0].logs()][30:]
    assert dropped == sorted(dropped)


@pytest.mark.storage
@pytest.mark.parametrize("failing", [8, "a merge"])
async def test_a_summary_that_fails_part_way_is_taken_up_by_another_gateway(start, upstream, failing):
    one, two = [await start(summary={"chunk_tokens": 500}) for _ in range(2)]
    messages = [*chat(60), user("So?")]
    await take_turns([one], [messages], "summary", 1500, key="sk-undisturbed")
    needed = len(upstream.own_calls)
    upstream.own_calls.clear()
    failing = needed - 1 if failing == "a merge" else failing
    upstream.on_own_call = lambda *_: error("oops", 500) if len(upstream.own_calls) == failing else None
    await take_turns([one, two], [messages] * 2, "summary", 1500)
    assert len(upstream.own_calls) == needed + 1
    await two.chat(messages, "summary", 1500)
    assert "Summary number" in upstream.last.text and "Excerpts" not in upstream.last.text
    assert await one.rows("SELECT * FROM memos WHERE kind = 'part'") == []


@pytest.mark.parametrize("derived", [True, False])
async def test_a_summary_whose_shortening_fails_is_not_written_again(start, upstream, derived):
    gateway, answers = await start(log={"derived": derived}), [prose(700, "long"), error("oops", 500), "Short now."]
    upstream.on_own_call = lambda *_: answers.pop(0)
    for _ in range(3):
        await take_turns([gateway], [[*chat(80), user("So?")]], "summary", 4000)
        assert derived or await gateway.rows("SELECT * FROM memos") == []
        gateway.services.jobs.retry_now()
    assert block(upstream.last, "summary").endswith("Short now.\n")


async def test_the_parts_of_a_failed_job_are_deleted_with_their_session(start, upstream):
    gateway = await start(summary={"chunk_tokens": 500})
    upstream.on_own_call = lambda *_: error("oops", 500) if len(upstream.own_calls) == 4 else None
    await take_turns([gateway], [[*chat(60), user("So?")]], "summary", 1500, session="s")
    assert len(await gateway.rows("SELECT * FROM memos WHERE kind = 'part'")) == 3
    await gateway.admin("DELETE", "/admin/sessions/s")
    assert await gateway.rows("SELECT * FROM memos") == []


async def test_a_task_state_that_fails_part_way_is_taken_up_again(start, upstream):
    gateway = await start(models={"gpt-4o": {"window": 4000}})
    upstream.on_own_call = lambda *_: error("oops", 500) if len(upstream.own_calls) == 3 else TASK
    for _ in range(3):
        await take_turns([gateway], [[*chat(80), user("So?")]], "task", None)
        gateway.services.jobs.retry_now()
    assert len(upstream.own_calls) == len({seen.raw for seen in upstream.own_calls}) + 1 > 4
    assert "ZX-48213" in block(upstream.last, "task")


def strangers(count):
    """Each is read in full, and never comes back."""
    return [[*chat(30, words=150, seed=seed), user("So?")] for seed in range(count)]


@pytest.mark.storage
@pytest.mark.parametrize("mode", ["summary", "task"])
async def test_the_ceiling_is_a_share_of_one_tenants_traffic_on_all_gateways(start, upstream, mode, caplog):
    gateways = [await start(own_calls={"share": 0.2, "allowance": 10_000}) for _ in range(2)]
    warnings = await take_turns(gateways, strangers(16), mode, 2000)
    rows = await gateways[0].logs()
    allowed = 10_000 + 0.2 * sum(row["tokens_before"] for row in rows)
    assert 10_000 < tokens_read(upstream) < allowed + rows[0]["tokens_before"]
    assert sum(CEILING in warning for warning in warnings) >= 8
    assert [CEILING in warning for warning in warnings] == [CEILING in (row["warning"] or "") for row in rows]
    assert all(row["status"] == 200 for row in rows) and CEILING in caplog.text
    before = len(upstream.own_calls)
    await take_turns(gateways, strangers(1), mode, 2000, key="sk-another-tenant")
    assert len(upstream.own_calls) > before


async def test_more_traffic_or_a_new_hour_lifts_the_ceiling(start, upstream, monkeypatch):
    monkeypatch.setattr(ceiling, "_SUMMING_PAUSE", 0)
    gateway, requests = await start(own_calls={"share": 0.1, "allowance": 0}), strangers(3)
    assert [CEILING in w for w in await take_turns([gateway], requests[:2], "summary", 2000)] == [False, True]
    await take_turns([gateway], [[user("Hi")]] * 12, "sliding", None)
    assert [CEILING in w for w in await take_turns([gateway], requests[1:], "summary", 2000)] == [False, True]
    monkeypatch.setattr(ceiling, "PERIOD_SECONDS", 10**8 + 1)
    assert CEILING not in (await take_turns([gateway], requests[2:], "summary", 2000))[0]


async def test_requests_that_come_at_once_do_not_pass_the_ceiling_together(start, upstream, monkeypatch):
    monkeypatch.setattr(ceiling, "_STORE_WAIT", 30)
    gateways = [await start(own_calls={"share": 0, "allowance": 10_000}) for _ in range(2)]
    await asyncio.gather(*(gateways[n % 2].chat(m, "summary", 2000) for n, m in enumerate(strangers(12))))
    await asyncio.gather(*map(settle, gateways))
    assert len(upstream.own_calls) == 2


async def test_with_no_share_and_no_allowance_nothing_is_called(start, upstream):
    gateway = await start(own_calls={"share": 0, "allowance": 0}, routing={"classifier": "same"})
    pasted = [user(prose(5000, "document")), assistant("Read."), *chat(3), user("Is the violin insured")]
    for mode in ("summary", "task", "auto"):
        assert CEILING in (await take_turns([gateway], [pasted], mode, 4000))[0]
    assert upstream.own_calls == []


async def test_a_refused_call_uses_none_of_the_allowance(start, upstream):
    gateway, requests = await start(own_calls={"share": 0, "allowance": 100}), strangers(2)
    upstream.on_own_call = lambda *_: error("no") if len(upstream.own_calls) == 1 else None
    warnings = await take_turns([gateway], requests, "task", 2000)
    assert len(upstream.own_calls) == 2 and CEILING not in warnings[1]


async def test_short_task_chats_stay_under_the_default_share_with_no_allowance(start, upstream):
    gateway = await start(own_calls={"allowance": 0})
    requests = [messages for seed in range(4) for messages in requests_of(chat(2, words=10, seed=seed))]
    assert not any(CEILING in warning for warning in await take_turns([gateway], requests, "task", None))
    assert len(upstream.own_calls) == 8


@pytest.mark.storage
async def test_what_is_shared_expires_and_only_a_due_call_writes_it(gateway, monkeypatch):
    async def kinds():
        return {row["name"][:5] for row in await gateway.rows("SELECT name FROM meta")} & {"read:", "seen:"}

    monkeypatch.setattr(ceiling, "PERIOD_SECONDS", 3600)
    await take_turns([gateway], requests_of(chat(8)), "summary", 4000)
    assert await kinds() == set()
    await take_turns([gateway], strangers(1), "summary", 2000)
    await apply_retention(gateway.services.database, gateway.services.config.settings.log)
    assert await kinds() == {"read:", "seen:"}
    monkeypatch.setattr(spending, "_KEPT_SECONDS", -5)
    await apply_retention(gateway.services.database, gateway.services.config.settings.log)
    assert await kinds() == set()
