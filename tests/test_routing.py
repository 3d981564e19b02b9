"""Which mode a request gets, and users' own modes."""

import asyncio

import pytest

from tests.support.conversations import assistant, chat, prose, requests_of, shell_loop, system, tool_loop, user

GO_ON = user("Carry on.")
REFUNDS = {"mode": "compare", "keywords": ["refund", "退款"], "exclude": ["no refund needed"]}
IDEAS = {"mode": "brainstorm", "templates": ["give me some ideas for a name"]}


def said(*texts):
    return [message for text in texts for message in (user(text), assistant("OK."))][:-1]


async def modes_along(gateway, messages, **options):
    return [(await gateway.dry_run(request, **options))["mode"] for request in requests_of(messages)]


async def test_auto_is_the_default_and_leaves_a_chat_whole_up_to_its_threshold(gateway, upstream):
    under = [system(), *chat(150, words=85), user("Compare the two hotels that I mentioned earlier")]
    assert (await gateway.chat(under)).headers["X-Context-Mode"] == "full"
    assert (upstream.last.messages, upstream.own_calls) == (under, [])
    response = await gateway.chat([system(), *chat(180, words=85), GO_ON])
    assert response.headers["X-Context-Mode"] == "layered"
    assert 4000 < int(response.headers["X-Context-Tokens-After"]) < 20_000  # roomier than layered's own limit


@pytest.mark.parametrize("loop", [tool_loop, shell_loop])
async def test_an_agent_past_the_threshold_gets_agent(gateway, loop):
    answer = await gateway.dry_run([user("Fix it."), *loop(40)], budget=4000)
    assert (answer["mode"], answer["decisions"]["signals"]["tool_results"]) == ("agent", 40)


async def test_a_chat_about_code_is_not_taken_for_an_agent(gateway):
    turn = [user(f"That failed, can you try again? {prose(60, 1)}"), assistant("Try this.\n```bash\nmake\n```")]
    assert (await gateway.dry_run([*turn * 60, GO_ON], budget=3000))["mode"] == "layered"


async def test_signals_change_only_the_turn_and_never_the_cached_prefix(gateway, upstream):
    history = [system(), *chat(90)]
    for text, mode in (
        ("Carry on.", "layered"),
        ("Compare violin and rocket.", "compare"),
        ("What did I say?", "lookback"),
    ):
        assert (await gateway.chat([*history, user(text)], budget=4000)).headers["X-Context-Mode"] == mode
    first, compared, looked = (seen.messages for seen in upstream.chats)
    assert first[:-1] == compared[:-1] == looked[:-1]
    assert "same criteria" in compared[-1]["content"]


@pytest.mark.storage
async def test_precedence_of_header_session_words_and_rules(start):
    gateway = await start(routing={"rules": [REFUNDS]})

    async def mode(messages, **options):
        return (await gateway.chat(messages, **options)).headers["X-Context-Mode"]

    words = said("Switch to brainstorm mode.", "I want a refund")
    assert await mode(said("I want a refund")) == "compare"
    assert await mode(words) == "brainstorm"
    assert await mode(words, mode="sliding", session="s") == "sliding"
    assert await mode(words, mode="off", session="s") == "off"
    await gateway.restart()
    assert await mode(words, session="s") == "sliding"  # off does not stick
    assert await mode(words, headers={"X-OpenWebUI-Chat-Id": "s"}) == "brainstorm"
    assert await mode(words, mode="auto", session="s") == await mode(words, session="s") == "brainstorm"


async def test_users_switch_in_their_own_words_only_to_allowed_modes(gateway):
    messages = said(
        "开启代码审查模式", "Here.", "switch to off mode", "What does brainstorm mode do?", "退出代码审查模式"
    )
    assert await modes_along(gateway, messages) == ["code_review"] * 4 + ["full"]


async def test_rules_match_keywords_exclusions_and_fuzzy_templates(start):
    gateway = await start(routing={"rules": [REFUNDS, IDEAS]})
    texts = ["Two REFUNDS please", "怎么退款", "No refund needed", "Give me a few ideas for a name!", "Good day"]
    modes = [(await gateway.dry_run(said(text)))["mode"] for text in texts]
    assert modes == ["compare", "compare", "full", "brainstorm", "full"]


async def test_a_cooldown_stops_flapping_and_an_explicit_choice_beats_it(start):
    gateway = await start(routing={"rules": [REFUNDS, IDEAS], "cooldown": 2})
    ideas = "give me some ideas for a name"
    assert await modes_along(gateway, said("refund", ideas, "hm", "hm", ideas)) == [
        *["compare"] * 3,
        "full",
        "brainstorm",
    ]
    assert await modes_along(gateway, said("refund", "use lookback mode")) == ["compare", "lookback"]


async def test_a_rule_trims_only_when_that_repays_the_cache_it_breaks(start):
    prices = {"cheap": {"prices": {"input": 1, "cache_read": 0.1}}, "dear": {"prices": {"input": 1, "cache_read": 1}}}
    gateway = await start(models=prices, routing={"rules": [{"mode": "sliding", "keywords": ["refund"], "trim": True}]})
    messages = [*chat(100), user("refund")]
    sizes = [len((await gateway.dry_run(messages, model=name))["request"]["messages"]) for name in prices]
    assert sizes[0] == len(messages) > sizes[1]


async def test_a_turn_count_if_the_operator_sets_one(start):
    gateway = await start(routing={"turns": 70})
    assert [(await gateway.dry_run([*chat(n), GO_ON]))["mode"] for n in (69, 70)] == ["full", "layered"]


async def test_a_classifier_takes_only_the_unsure_cases(start, upstream):
    gateway = await start(routing={"classifier": "same"})
    upstream.on_own_call = lambda _, seen: "document_qa" if seen.headers["X-Context-Purpose"] == "route" else None
    pasted = [user(prose(5000, "document")), assistant("Read."), *chat(3), user("Is the violin insured")]
    assert (await gateway.chat(pasted, budget=4000)).headers["X-Context-Mode"] == "document_qa"
    assert (await gateway.chat([*chat(90), GO_ON], budget=4000)).headers["X-Context-Mode"] == "layered"
    assert [seen.headers["X-Context-Purpose"] for seen in upstream.own_calls].count("route") == 1


async def test_a_switch_is_logged_with_the_previous_mode_and_request(gateway):
    for messages in requests_of(said("Hello", "switch to brainstorm mode")):
        await gateway.chat(messages)
    first, second = await gateway.logs()
    assert (second["previous_mode"], second["previous_request_id"]) == ("full", first["request_id"])
    assert (second["reason"], second["conversation_id"]) == ("the user asked for it", first["request_id"])


async def test_clearing_history_at_a_topic_switch_keeps_identity_and_facts(start, upstream):
    gateway = await start(routing={"clear_on_topic_switch": True})
    messages = said("My name is Dana, order ZX-48213.", "How do I get a refund for that lamp", "when do you close")
    for mode in ("auto", "sliding"):
        await gateway.chat([system(), *messages], mode)
        assert len(upstream.last.messages) == 2
        assert "My name is Dana, order ZX-48213." in upstream.last.text
        assert "lamp" not in upstream.last.text


async def test_a_users_mode_changes_only_what_differs(start, upstream):
    layers = {"facts": {"template": "Known:\n{content}\nUse with care."}, "recall": None}
    mine = {"extends": "layered", "instruction": "Be warm.", "sampling": {"temperature": 0.7}, "layers": layers}
    gateway = await start(modes={"Support Desk": mine})
    messages = [system("Shop."), user("Order ZX-48213."), assistant("OK."), *chat(80), user("what was that order")]
    await gateway.chat(messages, "support-desk")
    assert (upstream.last.messages[0]["content"], upstream.last.body["temperature"]) == ("Shop.\n\nBe warm.", 0.7)
    assert "Known:\nuser: Order ZX-48213.\nUse with care." in upstream.last.text
    assert 'kind="record"' in upstream.last.text
    assert upstream.last.messages[-1] == messages[-1]
    for fields in ({"top_p": 0.5}, {"model": "o3"}):
        await gateway.chat(messages, "support_desk", **fields)
        assert "temperature" not in upstream.last.body


async def test_aliases_and_defaults_per_model_and_tenant(start):
    tenants = {"acme": {"keys": ["gateway-key-of-acme"], "mode": "tools", "budget": 900}}
    gateway = await start(models={"gpt-4*": {"mode": "chat", "budget": 700}}, tenants=tenants)
    await gateway.chat([GO_ON])
    await gateway.chat([GO_ON], key="gateway-key-of-acme")
    await gateway.chat([GO_ON], "summarization", 500, key="gateway-key-of-acme")
    logged = [(row["mode"], row["budget"]) for row in await gateway.logs()]
    assert logged == [("sliding", 700), ("agent", 900), ("summary", 500)]


async def test_settings_reload_while_running_and_an_invalid_file_changes_nothing(gateway):
    async def changed(read):
        before = read()
        async with asyncio.timeout(10):
            while read() == before:
                await asyncio.sleep(0.02)

    await gateway.chat([GO_ON])
    gateway.write_settings(mode="sliding")
    await changed(lambda: gateway.services.config)
    await gateway.chat([GO_ON])
    gateway.write_settings(mode="nonsense")
    await changed(lambda: gateway.services.config_problem)
    await gateway.chat([GO_ON])
    rows = await gateway.logs()
    assert [row["mode"] for row in rows] == ["full", "sliding", "sliding"]
    assert rows[0]["settings_version"] != rows[1]["settings_version"] == rows[2]["settings_version"]
    assert (await (await gateway.http.get("/healthz")).json())["settings"]["file_is_valid"] is False


async def test_one_early_tool_call_does_not_make_a_long_chat_an_agent(gateway):
    opening = [user("Where is my parcel?"), *tool_loop(1), assistant("On its way.")]
    assert (await gateway.dry_run([*opening, *chat(90), GO_ON], budget=4000))["mode"] == "layered"
