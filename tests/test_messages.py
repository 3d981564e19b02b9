"""Anthropic's Messages API, through the real SDK, against a strict mock."""

import json
from itertools import pairwise

import anthropic
import pytest
from aiohttp import web

from gateway.config import build_config
from gateway.engine.offline import Offline
from middleware.codec import dumps
from middleware.wire import MESSAGES
from tests.support import anthropic as native
from tests.support import rules
from tests.support.anthropic import text_block, tool_use
from tests.support.blocks import as_chat, as_request
from tests.support.conversations import TOOLS, assistant, calls, chat, prose, result, system, tool_loop, user
from tests.support.gateway import KEY, context_headers
from tests.support.marker_cache import MarkerCache, blocks_of
from tests.support.measuring import command as command

MODEL = "claude-sonnet-4-5"
LONG = [system(), *chat(60), user("Carry on.")]
MARK, HOUR = {"cache_control": {"type": "ephemeral"}}, {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
TYPED_MEANWHILE = "The user sent the following message:\nUse tabs."
ATTRIBUTION = text_block("x-anthropic-billing-header: cc_version=2.1.200")


@pytest.fixture
async def upstream():
    server = await native.Anthropic().start()
    yield server
    await server.stop()


def sent_text(seen):
    return rules.all_text(as_chat(seen.body)["messages"])


def results(*ids, words=300, **more):
    return [{"type": "tool_result", "tool_use_id": id, "content": f"{id} {prose(words, id)}", **more} for id in ids]


def steps(count, first=0, **more):
    exchanges = ([assistant([tool_use(f"s{n}")]), user(results(f"s{n}", **more))] for n in range(first, first + count))
    return [message for exchange in exchanges for message in exchange]


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("mode", ["agent", "layered", "auto"])
async def test_the_sdk_holds_a_long_tool_loop(gateway, upstream, mode, streamed):
    upstream.cache = MarkerCache()
    upstream.on_chat = lambda *_: [
        text_block("Reading."),
        *(tool_use(f"t{len(upstream.chats)}_{n}", n=n) for n in (1, 2)),
    ]
    client = gateway.anthropic.with_options(default_headers=context_headers(mode, 6000)).messages
    request = {"model": MODEL, **as_request([system(prose(1100, "s")), user("Read all the files.")], TOOLS)}
    reported = []
    for _ in range(30):
        if streamed:
            async with client.stream(**request) as stream:
                reply = await stream.get_final_message()
        else:
            reply = await client.create(**request)
        reported.append(reply.usage)
        ids = [block.id for block in reply.content if block.type == "tool_use"]
        request["messages"] += [assistant(reply.content), user(results(*ids, words=150))]

    assert not upstream.refused and "Read all the files." in sent_text(upstream.last)
    rows = await gateway.logs()
    assert rows[-1]["tokens_before"] > 10_000 > 6000 >= max(row["tokens_after"] for row in rows)
    assert {(row["api"], bool(row["streamed"]), row["completion_tokens"]) for row in rows} == {
        ("messages", streamed, 7)
    }
    sums = [
        usage.input_tokens + usage.cache_read_input_tokens + usage.cache_creation_input_tokens for usage in reported
    ]
    assert [row["prompt_tokens"] for row in rows] == sums
    assert [row["cached_tokens"] for row in rows] == [usage.cache_read_input_tokens for usage in reported]
    assert all(row["ttft_ms"] for row in rows) and upstream.cache.bill < 0.45
    assert (await gateway.rows("SELECT answer FROM details"))[0]["answer"].startswith("Reading.\n[calls read] {")


async def test_a_request_that_needs_nothing_goes_as_its_bytes_with_its_headers(gateway, upstream):
    body = b'{ "model":"m", "max_tokens":5,\n"messages":[{"role":"user","content":"Hi"}], "system": "Be kind." }'
    headers = {"anthropic-version": "2023-06-01", "anthropic-beta": "a,b", "x-api-key": KEY}
    response = await gateway.http.post("/m/layered/v1/messages?beta=true", data=body, headers=headers)
    assert (response.status, response.headers["request-id"], upstream.last.raw) == (200, "req_1", body)
    assert upstream.last.path == "/v1/messages?beta=true" and headers.items() <= upstream.last.headers.items()


@pytest.mark.parametrize(("base", "path"), [("", "/v1/messages"), ("/anthropic", "/anthropic/v1/messages")])
async def test_the_upstream_may_be_the_base_url_that_anthropics_clients_are_given(start, upstream, base, path):
    await (await start(upstream=upstream.base + base)).messages(as_request([user("Hi")]))
    assert upstream.last.path == path


async def test_other_routes_that_end_in_messages_pass(gateway, upstream):
    for path in ("/v1/threads/t1/messages", "/v1/messages/batches"):
        await gateway.http.post(path, json={"role": "user", "content": "Hi"})
    assert (len(upstream.others), await gateway.logs()) == (2, [])


async def test_the_gateways_own_errors_have_anthropics_shape(gateway, upstream):
    with pytest.raises(anthropic.BadRequestError) as refused:
        await gateway.messages(as_request([user("Hi")]), "slidding")
    assert (refused.value.body["type"], refused.value.body["error"]["type"]) == ("error", "invalid_request_error")
    await upstream.stop()
    with pytest.raises(anthropic.InternalServerError, match="could not be reached") as failed:
        await gateway.messages(as_request([user("Hi")]))
    assert failed.value.body["error"]["type"] == "api_error"


async def test_parallel_results_are_stubbed_one_by_one(start, upstream):
    gateway = await start(modes={"keeps": {"extends": "agent", "layers": {"recent": {"exempt_tools": ["plan"]}}}})
    history, answers = [user("Work.")], {}
    for a, b, c in ([f"{name}{step}" for name in "abc"] for step in range(9)):
        answers[a] = [*results(a, words=700, is_error=True), *results(b, words=90), *results(c, words=3)]
        history += [assistant([tool_use(a, "run"), tool_use(b, "plan"), tool_use(c, "run")]), user(answers[a])]
    await gateway.messages({"messages": history}, "keeps", 6000)
    stubbed, *whole = as_sent(upstream.last)[2]["content"]
    original, *others = answers[stubbed["tool_use_id"]]
    assert whole == others and len(stubbed["content"]) < len(original["content"]) / 2
    assert {**stubbed, "content": ""} == {**original, "content": ""}


async def test_words_that_follow_results_are_a_turn_of_their_own(gateway, upstream):
    history = [user("The spaniel answers to Pickle."), assistant("Noted."), *chat(60), user("Work."), *steps(1)]
    history[-1]["content"].append(text_block("Stop. What does the spaniel answer to?"))
    await gateway.messages({"messages": history}, "layered", 3000)
    last = upstream.last.messages[-1]["content"]
    assert last[0] == history[-1]["content"][0] and last[-1]["text"].endswith("spaniel answer to?")
    assert "Pickle" in sent_text(upstream.last) and b"gateway:" not in upstream.last.raw
    assert (await gateway.logs())[0]["question"] == "Stop. What does the spaniel answer to?"


@pytest.mark.parametrize("budget", range(700, 2600, 300))
async def test_signed_server_and_unknown_blocks_stay_as_they_came(gateway, upstream, budget):
    history, earlier = [user("Search and read.")], []
    for n in range(12):
        thought = {"type": "thinking", "thinking": "", "signature": f"sig{n}"}
        search = {"type": "server_tool_use", "id": f"w{n}", "name": "web_search", "input": {"query": "q"}}
        # The search is answered only in the next message of the assistant, or two further on.
        blocks = [thought, *earlier, text_block(prose(200, n)), {"type": "novel", "n": n}, tool_use(f"t{n}")]
        earlier = [{"type": "web_search_tool_result", "tool_use_id": f"w{n}", "content": []}] * (n % 2 == 0)
        history += [assistant(blocks + [search] * (n % 2 == 0)), user(results(f"t{n}"))]
    for mode in ("agent", "code", "sliding"):
        await gateway.messages({"messages": history}, mode, budget)
        kept = [message for message in as_sent(upstream.last) if message["role"] == "assistant"]
        assert 0 < len(kept) < 12 and all(message in history for message in kept)


def as_sent(seen):
    """The messages, less any marker."""
    return json.loads(seen.raw.replace(b',"cache_control":{"type":"ephemeral"}', b""))["messages"]


CITED = {"type": "document", "source": {"type": "text", "data": "Grass is green."}, "citations": {"enabled": True}}
CLAUDE_MD = text_block("<system-reminder>\n# claudeMd\nContents of /app/CLAUDE.md:\nUse tabs.\n</system-reminder>")
FOUND_TOOL = {"type": "tool_result", "tool_use_id": "a", "content": [{"type": "tool_reference", "tool_name": "x"}]}


@pytest.mark.parametrize(
    "exchange",
    [
        [user([CITED, text_block("Read it.")])],
        [user([CLAUDE_MD, text_block("Hello.")])],
        [user("Go."), assistant([tool_use("a")]), user([FOUND_TOOL])],
        [user("Go."), assistant([tool_use("a")]), user(results("a", status="running"))],
        [user("Go."), assistant([{"type": "compaction", "content": "So far."}, tool_use("a")]), user(results("a"))],
    ],
    ids=["cited document", "CLAUDE.md", "found tool", "running call", "compaction"],
)
async def test_what_later_messages_depend_on_is_never_dropped(gateway, upstream, exchange):
    history = [*chat(2), *exchange, assistant("Done."), *LONG[1:]]
    await gateway.messages({"messages": history}, "sliding", 2000)
    assert len(upstream.last.messages) < 60
    assert all(dumps(block) in dumps(as_sent(upstream.last)) for m in exchange[-2:] for block in native.blocks(m)[:1])


async def test_a_system_message_that_a_cut_strands_moves_behind_a_users(gateway, upstream):
    history = [user("Hi"), system("Answer in French."), assistant("Salut."), *LONG[1:]]
    await gateway.messages({"messages": history}, "sliding", 1000)
    assert upstream.last.messages[1] == history[1] and upstream.last.messages[0] != history[0]


@pytest.mark.parametrize("given", [[ATTRIBUTION], ATTRIBUTION["text"], [ATTRIBUTION, {**text_block("Help."), **MARK}]])
async def test_claude_codes_first_system_block_stays_first_and_alone(gateway, upstream, given):
    await gateway.messages({"system": given, "messages": [user("Ideas?")]}, "brainstorm")
    first, *_, last = upstream.last.body["system"]
    assert first == ATTRIBUTION and "different ideas" in last["text"]


async def test_reminders_are_not_the_question(gateway, upstream):
    reminder = text_block("<system-reminder>Your todo list is empty.</system-reminder>")
    history = [user([reminder, text_block("Fix the bug."), reminder]), *steps(1)]
    history[-1]["content"].append(reminder)
    await gateway.messages({"messages": history})
    history[-1]["content"].append(text_block(f"<system-reminder>\n{TYPED_MEANWHILE}\n</system-reminder>"))
    await gateway.messages({"messages": history})
    first, second = (row["question"] for row in await gateway.logs())
    assert first == "Fix the bug." and TYPED_MEANWHILE in second


@pytest.mark.parametrize(
    "field",
    [{"compaction": {"type": "summarize"}}, {"fallback_credit_token": "t"}, {"thread": {"type": "continue"}}],
    ids=str,
)
async def test_some_requests_must_pass_whole(gateway, upstream, field):
    upstream.on_chat = lambda *_: web.json_response({})
    request = {"model": MODEL, **as_request(LONG), **field}
    await gateway.messages(request, "layered", 1000)
    assert upstream.last.body == request


def marked_as_claude_code_does(messages, marker):
    history = [{**message, "content": list(native.blocks(message))} for message in messages]
    for message in history[-2:]:
        message["content"][-1] = message["content"][-1] | marker
    return {
        "system": [ATTRIBUTION, text_block("You are an agent.") | marker, text_block(prose(1100, "s")) | marker],
        "messages": history,
    }


async def test_a_clients_markers_do_not_change_a_messages_hash():
    offline, history = Offline(build_config({"upstream": "http://127.0.0.1:9"})), [user("Work."), *steps(2)]
    chains = []
    for request in (marked_as_claude_code_does(history, HOUR), {"system": "Other.", "messages": history}):
        rewrite, _ = await offline.rewrite(offline.call(), dumps({"model": MODEL, **request}), MESSAGES)
        chains.append(rewrite.prompt.request.conversation.chain)
    assert chains[0] == chains[1]


@pytest.mark.parametrize("marker", [MARK, HOUR])
async def test_a_marker_that_a_cut_removes_is_replaced(gateway, upstream, marker):
    history = [user([text_block(prose(1500, "document")) | marker]), assistant("Read."), *LONG[1:]]
    await gateway.messages({"messages": history}, "sliding", 4000)
    assert rules.markers(upstream.last.body) == 1
    assert marker.items() <= upstream.last.messages[-1]["content"][-1].items()


@pytest.mark.parametrize("style", ["four of its own", "top level"])
async def test_a_clients_markers_keep_working_when_each_turn_gets_an_addition(gateway, upstream, style):
    upstream.cache = MarkerCache()
    await gateway.http.patch("/gateway/sessions/s/task", json={"slots": {"city": "Oslo"}})
    for turns in range(20, 26):
        history = [*chat(turns), user(f"Question {turns}")]
        request = marked_as_claude_code_does(history, HOUR)
        if style == "top level":
            request = {"messages": history, **HOUR}
        elif turns % 2:  # all four, with none before the question
            request["tools"] = [{"name": "read", "input_schema": {}, **HOUR}]
            del request["messages"][-2]["content"][-1]["cache_control"]
        else:
            request["tools"] = [{"name": "read", "input_schema": {}}]
        await gateway.messages(request, session="s")
        assert "Oslo" in sent_text(upstream.last) and rules.markers(upstream.last.body) <= 4
        assert {marker["ttl"] for _, _, marker in blocks_of(upstream.last.body) if marker} == {"1h"}
    assert all(row["cached_tokens"] > 0.8 * row["prompt_tokens"] for row in (await gateway.logs())[1:])


async def test_many_parallel_calls_do_not_put_the_last_write_out_of_reach(gateway, upstream):
    upstream.cache, history = MarkerCache(), [user(prose(1500, "task"))]
    for batch in range(3):
        await gateway.messages(as_request(history, TOOLS))
        ids = [f"c{batch}_{n}" for n in range(15)]
        history += [calls(*ids), *(result(id, "Fine.") for id in ids)]
    rows = await gateway.logs()
    assert [row["cached_tokens"] for row in rows[1:]] == [row["prompt_tokens"] for row in rows[:-1]]


async def summarised(gateway, **options):
    first = await gateway.messages(as_request(LONG), "summary", 2500, **options)
    await gateway.settle()
    return first, await gateway.messages(as_request(LONG), "summary", 2500, **options)


async def test_summaries_use_this_api(gateway, upstream):
    upstream.on_own_call = lambda *_: [{"type": "thinking", "thinking": "Hm.", "signature": "s"}, text_block("A gist.")]
    await summarised(gateway)
    assert "A gist." in sent_text(upstream.last) and "Hm." not in sent_text(upstream.last) and not upstream.refused
    assert not {"temperature", "thinking"} & upstream.own_calls[0].body.keys()
    assert {call["prompt_tokens"] for call in await gateway.rows("SELECT * FROM model_calls")} == {2310}


async def test_a_chat_client_is_summarised_by_an_upstream_that_offers_only_this_api(start, upstream):
    other = await native.Upstream().start()
    only = {"name": "only", "models": ["cheap"], "url": f"{upstream.base}/anthropic", "key": "held-key-of-the-gateway"}
    gateway = await start(upstream=other.url, upstreams=[only], summary={"model": "cheap"})
    await gateway.chat(LONG, "summary", 2500)
    await other.stop()
    assert "Summary number" in other.last.text
    assert upstream.own_calls[0].headers["x-api-key"] == only["key"] and KEY not in str(upstream.own_calls[0].headers)


@pytest.mark.parametrize("key", ["sk-ant-oat01-subscription", "a-coding-plans-key"])
async def test_a_credential_that_may_not_summarise_is_told_once(gateway, upstream, key):
    upstream.on_own_call = lambda *_: native.refusal("Error", 429, "rate_limit_error")
    warnings = []
    for _ in range(3):
        gateway.services.jobs.retry_now()
        warnings += [response.headers.get("X-Context-Warning", "") for response in await summarised(gateway, key=key)]
    assert sum("may not make" in warning for warning in warnings) == 1 and not any(warnings[2:])
    assert len(upstream.own_calls) <= (0 if "oat" in key else 2) and len(upstream.last.messages) < 60


async def test_count_tokens_counts_what_would_be_sent_and_changes_nothing(gateway, upstream):
    request = {"model": MODEL, **as_request(LONG)}
    del request["max_tokens"]
    client = gateway.anthropic.with_options(default_headers=context_headers("code", 2000))
    counted = await client.messages.count_tokens(**request)
    await gateway.settle()
    assert 500 < counted.input_tokens <= 2000 and (upstream.own_calls, await gateway.logs()) == ([], [])


@pytest.mark.storage
async def test_the_log_and_a_dry_run_show_exactly_what_is_sent(gateway, upstream):
    history = [*LONG, *tool_loop(2), user("And then?")]
    request = {"model": MODEL, **as_request([*history[:2], system("Be brief."), *history[2:]], TOOLS)}
    dry = await gateway.messages(request, "sliding", 3000, headers={"X-Context-Dry-Run": "true"})
    response = await gateway.messages(request, "sliding", 3000)
    await gateway.settle()
    logged = await (await gateway.admin("GET", f"/admin/logs/{response.headers['X-Context-Request-Id']}")).json()
    assert (await dry.json())["request"] == logged["request"] == upstream.last.body != request
    assert logged["original"] == request
    assert (await gateway.admin("GET", f"/ui/requests/{response.headers['X-Context-Request-Id']}")).status == 200


@pytest.mark.parametrize("system_first", [False, True])
async def test_a_changed_system_prompt_is_not_taken_from_the_request_before(gateway, upstream, system_first):
    for turns, given in ((60, "First."), (61, "Second."), (62, None), (63, "Third.")):
        fields = [("messages", [*chat(turns), user("Go on.")][: 2 * turns - 1]), *[("system", given)] * bool(given)]
        await gateway.messages(dict(fields[::-1] if system_first else fields), "sliding", 1000)
        assert upstream.last.body.get("system") == given


async def test_several_upstreams_and_a_held_key(start, upstream):
    held = {"name": "claude", "models": ["claude-*"], "url": upstream.base, "key": "held-key-of-the-gateway"}
    gateway = await start(upstream="http://127.0.0.1:9/v1", upstreams=[held])
    response = await gateway.messages({**as_request(LONG), "model": f"{MODEL}:sliding"}, budget=1000)
    assert (response.headers["X-Context-Mode"], upstream.last.body["model"]) == ("sliding", MODEL)
    assert upstream.last.headers["x-api-key"] == held["key"] and KEY not in str(upstream.last.headers)


@pytest.mark.parametrize(
    ("entry", "key"),
    [({"key": "held-key"}, "held-key"), ({}, "key-in-the-environment"), ({"forward_key": True}, KEY)],
)
async def test_an_upstream_named_for_litellm_gets_this_api_untranslated(start, upstream, monkeypatch, entry, key):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "key-in-the-environment")
    gateway = await start(upstreams=[{"name": "a", "litellm": f"anthropic/{MODEL}", "url": upstream.base, **entry}])
    await gateway.messages({**as_request(LONG), "model": "sonnet"}, "sliding", 3000)
    assert (upstream.last.body["model"], upstream.last.headers["Authorization"]) == (MODEL, f"Bearer {key}")
    assert rules.markers(upstream.last.body) == 1 and len(upstream.last.messages) < 100


async def test_other_litellm_upstreams_refuse_this_api_by_name(start, upstream):
    gateway = await start(upstreams=[{"name": "g", "litellm": "gemini/*", "url": upstream.base, "key": "k"}])
    with pytest.raises(anthropic.NotFoundError, match="through litellm and has no /v1/messages"):
        await gateway.messages(as_request([user("Hi")]))


async def test_logged_requests_and_files_are_previewed_and_replayed(gateway, command, db, tmp_path):
    request = {"model": MODEL, **as_request([system(prose(300, "s")), user("Work."), *tool_loop(12)], TOOLS)}
    for end in range(1, len(request["messages"]) + 1, 2):
        await gateway.messages({**request, "messages": request["messages"][:end]}, "off")
    before = sum(row["tokens_before"] for row in await gateway.logs())
    (file := tmp_path / "request.json").write_bytes(dumps(request))

    shown = json.loads((await command("preview", file, "--mode", "agent", "--budget", 1500, "--json")).out)["request"]
    assert native.problem(shown) is None and len(dumps(shown)) < len(dumps(request)) * 0.6
    for source in (["--db", db], [file]):
        modes = (await command("replay", *source, "--mode", "off,agent", "--budget", 1500, "--json")).modes
        assert modes["off"]["tokens"] == before and modes["agent"]["largest_prompt"] <= 1500


async def test_a_subagent_has_a_timeline_of_its_own(gateway):
    for agent in ({}, {"x-claude-code-agent-id": "a1"}):
        await gateway.messages(as_request([user("Hi")]), headers={"x-claude-code-session-id": "s", **agent})
    assert [row["session_id"] for row in await gateway.logs()] == ["s", "s/a1"]


async def test_claude_codes_compaction_passes_whole_when_it_follows_tool_results(gateway, upstream):
    history = [user("Work."), *steps(12)]
    asked = "CRITICAL: Respond with TEXT ONLY.\n\nYour task is to create a detailed summary of the conversation so far."
    history[-1]["content"] += [CLAUDE_MD, text_block(asked)]
    request = {"model": MODEL, "max_tokens": 100, **marked_as_claude_code_does(history, MARK)}
    await gateway.messages(request, "agent", 2500)
    assert upstream.last.body == request


async def long_chat(gateway, upstream, mode, turns, budget=None, **fields):
    upstream.cache, history = MarkerCache(), [system()]
    for turn in range(turns):
        history.append(user(prose(60, turn)))
        await gateway.messages({**as_request(history), **fields}, mode, budget)
        await gateway.settle()
        history.append(assistant(prose(500, -turn)))
    assert not upstream.refused
    return await gateway.logs()


@pytest.mark.parametrize("fields", [{}, MARK], ids=["the gateway's markers", "the client's"])
async def test_the_record_stays_cached_through_cuts(gateway, upstream, fields):
    rows = await long_chat(gateway, upstream, "layered", 32, 8000, **fields)
    *_, cut = (row for before, row in pairwise(rows) if row["tokens_after"] < before["tokens_after"] - 1500)
    assert 1024 < cut["cached_tokens"] == pytest.approx(cut["predicted_cached_tokens"], rel=0.02)


@pytest.mark.parametrize("fields", [{}, MARK], ids=["the gateway's markers", "the client's"])
async def test_a_summary_call_rides_the_cached_prompt(gateway, upstream, fields):
    await long_chat(gateway, upstream, "summary", 20, **fields)
    rode = [call for call in await gateway.rows("SELECT * FROM model_calls") if not call["error"]]
    assert rode and all(call["cached_tokens"] > 0.6 * call["prompt_tokens"] for call in rode), rode
