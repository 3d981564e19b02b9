"""Cuts, pins and the budget, through the gateway and a strict upstream."""

import json

import openai
import pytest
from aiohttp import web

from gateway.upstream.litellm_files import package_folder
from gateway.upstream.overflow import read_overflow
from tests.support import rules
from tests.support.conversations import (
    TOOLS,
    assistant,
    bare_loop,
    calls,
    chat,
    prose,
    requests_of,
    result,
    shell_loop,
    system,
    tool_loop,
    user,
)
from tests.support.upstream import error

QUESTION = user("And now?")


def tokens_after(response):
    return int(response.headers["X-Context-Tokens-After"])


async def test_no_budget_separates_a_call_from_its_results(gateway, upstream):
    messages = [user("a"), calls("a", "b"), result("a", "one"), result("b", "two"), assistant("done"), QUESTION]
    for budget in range(1, 70):
        await gateway.chat(messages, "sliding", budget)
        assert [m["role"] for m in upstream.last.messages].count("tool") in (0, 2)
    assert upstream.last.messages == messages


@pytest.mark.parametrize("loop", [tool_loop, shell_loop, bare_loop])
@pytest.mark.parametrize("mode", ["sliding", "layered", "agent", "auto"])
async def test_one_long_turn_is_cut_between_exchanges_and_keeps_its_task(gateway, upstream, loop, mode):
    messages = [system(), user("Fix the parser."), *loop(40)]
    response = await gateway.chat(messages, mode, 3000)
    sent = upstream.last.messages
    assert tokens_after(response) <= 3000
    assert sent[0] == messages[0]
    assert sent[1]["content"].startswith("Fix the parser.")
    assert sent[-2:] == messages[-2:]


async def test_the_current_tool_chain_is_exempt_from_the_layers_limit(gateway, upstream):
    messages = [user("Read it all."), *tool_loop(40)]
    await gateway.chat(messages, "sliding")
    assert upstream.last.messages == messages


async def test_repeated_call_ids_pair_within_their_own_exchange(gateway, upstream):
    loop = [message for step in range(30) for message in (calls("c0", name=f"t{step}"), result("c0", prose(200, step)))]
    await gateway.chat([user("Go."), *loop], "agent", 4000)
    pairs = list(zip(upstream.last.messages[1::2], upstream.last.messages[2::2], strict=True))
    stubs = [(call, output) for call, output in pairs if output["content"].startswith("[Old ")]
    assert stubs
    assert all(f"[Old {call['tool_calls'][0]['function']['name']} output" in out["content"] for call, out in stubs)


async def test_a_window_is_cut_rarely_and_deeply(gateway, upstream):
    for messages in requests_of([system(), *chat(120)]):
        await gateway.chat(messages, "sliding", 4000)
    rows = await gateway.logs()
    assert 1 <= sum(row["miss_cause"] == "planned cut" for row in rows) <= 4
    assert sum(row["cached_tokens"] for row in rows) > 0.85 * sum(row["prompt_tokens"] for row in rows)


async def test_turn_limits_cut_in_steps_unless_exact(start, upstream):
    recent = {"turns": 6}
    gateway = await start(
        modes={"six": {"layers": {"recent": recent}}, "last": {"layers": {"recent": recent | {"exact": True}}}}
    )
    for mode, expected in (("six", [4, 5, 6, 4, 5, 6]), ("last", [6] * 6)):
        for messages in requests_of(chat(12, words=5))[6:]:
            await gateway.chat(messages, mode)
        assert [(len(seen.messages) + 1) // 2 for seen in upstream.chats[-6:]] == expected


async def test_pins_by_position_and_pattern_survive(start, upstream):
    gateway = await start(pins={"first": 2, "patterns": ["^RULE:"]})
    rule = [user("RULE: answer in French."), assistant("Bien.")]
    messages = [system(), *chat(20), *rule, *chat(60, seed=1), QUESTION]
    await gateway.chat(messages, "sliding", 1500)
    assert upstream.last.messages[:5] == [*messages[:3], *rule]


async def test_of_repeated_system_messages_one_stays(gateway, upstream):
    messages = [system()]
    for turn in range(40):
        messages += [{"role": "developer", "content": "Be brief."}, *chat(1, seed=turn)]
    await gateway.chat([*messages, QUESTION], "sliding", 1000)
    roles = [message["role"] for message in upstream.last.messages]
    assert roles[:3] == ["system", "developer", "user"]


async def test_a_long_system_prompt_does_not_starve_the_history(gateway, upstream):
    messages = [system(prose(15_000, "s")), *chat(40), QUESTION]
    await gateway.chat(messages, "sliding")
    assert upstream.last.messages == messages


async def test_a_clock_in_the_system_prompt_moves_no_cut_and_is_named(gateway, upstream):
    history = chat(80)
    for second, messages in enumerate(requests_of(history)[-3:]):
        await gateway.chat([system(f"It is 10:00:0{second}."), *messages], "summary", 3000)
    assert len({json.dumps(seen.messages[1]) for seen in upstream.chats}) == 1
    assert upstream.last.messages[0] == system("It is 10:00:02.")
    assert not any("10:00" in seen.text for seen in upstream.own_calls)
    assert "system prompt" in (await gateway.logs())[-1]["miss_cause"]


async def test_full_becomes_sliding_past_the_ceiling(start):
    gateway = await start(models={"gpt-4o": {"window": 10_000}})
    under, over = await gateway.chat([*chat(80), QUESTION], "full"), await gateway.chat([*chat(100), QUESTION], "full")
    assert [response.headers["X-Context-Mode"] for response in (under, over)] == ["full", "sliding"]
    assert 3000 < tokens_after(over) <= 7000


async def test_tools_schema_and_reply_all_take_room(start, upstream):
    gateway = await start(models={"gpt-4o": {"window": 8000}})
    tools = [{"type": "function", "function": {"name": "f", "description": prose(2700, "d")}}]
    schema = {"type": "json_schema", "json_schema": {"name": "s", "description": prose(500, "s")}}
    await gateway.chat([*chat(80), QUESTION], "full", tools=tools, response_format=schema, max_tokens=3500)
    assert rules.prompt_tokens(upstream.last.body) + 500 + 3500 <= 8000


async def test_required_content_over_the_budget_goes_with_a_warning(gateway, upstream):
    question = user(prose(900, "q"))
    response = await gateway.chat([system(), *chat(5), question], "layered", 300)
    assert upstream.last.messages == [system(), question]
    assert "over the budget of 300" in response.headers["X-Context-Warning"]


async def test_only_a_result_too_large_for_the_window_is_shortened(start, upstream):
    gateway = await start(models={"gpt-4o": {"window": 8000}})
    await gateway.chat([QUESTION, calls("a"), result("a", prose(3000, "r"))], "sliding", 500)
    assert upstream.last.messages[-1]["content"] == prose(3000, "r")
    response = await gateway.chat([QUESTION, calls("a"), result("a", f"START {prose(300_000, 'r')} END")], "sliding")
    text = upstream.last.messages[-1]["content"]
    assert (text[:5], text[-3:], "shortened to fit" in text) == ("START", "END", True)
    assert tokens_after(response) <= 5600


async def test_json_mode_keeps_a_mention_of_json(gateway, upstream):
    messages = [user("Always answer in JSON."), assistant("{}"), *chat(40), QUESTION]
    await gateway.chat(messages, "sliding", 800, response_format={"type": "json_object"})
    assert "Always answer" not in upstream.last.text
    assert "JSON" in upstream.last.text


async def test_special_tokens_long_runs_and_half_emoji_are_ordinary_text(gateway, upstream):
    odd = [user("<|endoftext|>"), assistant("a" * 1_000_000), user("中文 \ud83d")]
    upstream.on_chat = lambda *_: web.json_response({})
    body = json.dumps({"model": "gpt-4o", "note": "\udc00", "messages": odd})
    response = await gateway.http.post("/v1/chat/completions", data=body, headers={"X-Context-Mode": "layered"})
    assert response.status == 200
    assert upstream.last.text.endswith("中文 \ud83d")
    assert upstream.last.body["note"] == "\udc00"
    assert [(row["mode"], row["question"]) for row in await gateway.logs()] == [("layered", "中文 ?")]


async def test_chinese_is_counted_by_its_real_tokens(gateway, upstream):
    turns = [message for n in range(100) for message in (user(f"{n}鬱龘饕餮曖昧" * 8), assistant("魑魅魍魎" * 12))]
    await gateway.chat([*turns, QUESTION], "sliding", 4000)
    assert 2000 <= rules.prompt_tokens(upstream.last.body) <= 4000


async def test_each_model_is_counted_with_its_own_tokenizer(start):
    file = package_folder() / "litellm_core_utils/tokenizers/anthropic_tokenizer.json"
    gateway = await start(models={"local": {"tokenizer": str(file)}})
    messages = [user("我们的预算是三万元，请在周五之前给出方案。" * 20)]
    answers = [await gateway.dry_run(messages, model=model) for model in ("gpt-4o", "gpt-4", "local", "other")]
    counts = [answer["decisions"]["messages"][0]["tokens"] for answer in answers]
    assert len(set(counts[:3])) == 3
    assert [answer["decisions"]["window"]["margin"] for answer in answers] == [1, 1, 1, 1.15]


@pytest.mark.parametrize(
    ("listed", "window"),
    [
        ({"id": "m", "max_model_len": 3000}, 3000),
        ({"id": "m", "context_length": 9000, "top_provider": {"context_length": 3100}}, 3100),
        ({"id": "other", "owned_by": "llamacpp", "meta": {"n_ctx_train": 99_000}}, 3200),
    ],
)
async def test_the_window_is_learned_from_the_upstreams_listing(gateway, upstream, listed, window):
    pages = {"/v1/models": {"data": [listed]}, "/props": {"default_generation_settings": {"n_ctx": 3200}}}
    upstream.on_other = lambda request, _: web.json_response(pages[request.path])
    response = await gateway.chat([*chat(80), QUESTION], "full", model="m")
    assert tokens_after(response) <= 0.7 * window
    assert (await gateway.dry_run([QUESTION], model="m"))["decisions"]["window"]["tokens"] == window


async def test_a_guessed_window_is_flagged_and_an_overflow_teaches_the_real_one(gateway, upstream):
    messages = [*chat(100), QUESTION]
    assert "is a guess" in (await gateway.chat(messages, model="my-alias")).headers["X-Context-Warning"]
    upstream.window = 3000
    response = await gateway.chat(messages, "full", model="my-alias", stream=True)
    assert "retried for a window of 3000" in response.headers["X-Context-Warning"]
    await gateway.chat(messages, "full", model="my-alias")
    assert [len(seen.messages) < 100 for seen in upstream.chats] == [False, False, True, True]


async def test_an_overflow_is_retried_once_and_never_in_off(gateway, upstream):
    upstream.on_chat = lambda *_: error("Your input exceeds the context window.", code="context_length_exceeded")
    for mode, attempts in (("off", 1), ("full", 3)):
        with pytest.raises(openai.BadRequestError, match="exceeds the context window"):
            await gateway.chat([*chat(100), QUESTION], mode)
        assert len(upstream.chats) == attempts


async def test_one_oversized_question_does_not_shrink_later_prompts(gateway, upstream):
    upstream.on_chat = lambda _, seen: error("context_length_exceeded") if "HUGE" in seen.text else None
    with pytest.raises(openai.BadRequestError):
        await gateway.chat([user("HUGE")], "full")
    await gateway.chat([*chat(40), QUESTION], "full")
    assert len(upstream.last.messages) == 81


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("maximum context length is 8192 tokens. However, your messages resulted in 9001 tokens", (8192, 9001)),
        ("maximum context length is 4096 tokens. However, you requested 5000 (4500 in the messages", (4096, 4500)),
        ("prompt is too long: 210000 tokens > 200000 maximum", (200000, 210000)),
        ('{"type":"exceed_context_size_error","n_prompt_tokens":5000,"n_ctx":4096}', (4096, 5000)),
        ("Range of input length should be [1, 30720]", (30720, None)),
        ("The input token count (1200) exceeds the maximum number of tokens allowed (1000).", (1000, 1200)),
        ("Invalid API key", None),
    ],
)
def test_overflow_errors_of_each_provider(text, expected):
    assert read_overflow(400, text.encode()) == expected


async def test_tools_alone_do_not_cause_a_rewrite(gateway, upstream):
    await gateway.chat([QUESTION], "agent", tools=TOOLS)
    assert upstream.last.body == {"model": "gpt-4o", "messages": [QUESTION], "tools": TOOLS}
