"""Several upstreams, gateway keys and tenants, aliases, and the list of models."""

import asyncio
import json
from hashlib import sha256

import openai
import pytest
from aiohttp import web

from gateway.call import Call
from gateway.config import build_config
from gateway.config.settings import UpstreamSettings
from gateway.upstream.catalog import static_profile
from gateway.upstream.overflow import read_overflow
from gateway.upstream.transport import address
from middleware.errors import ClientError
from middleware.schema import Invalid
from tests.support import rules
from tests.support.conversations import chat, prose, system, user
from tests.support.gateway import KEY
from tests.support.upstream import Upstream, error

HELLO = [user("Hello")]
LONG = [*chat(60), *HELLO]
HELD_KEY = "sk-key-that-the-gateway-holds"
ALICE, BOB = "gateway-key-of-alice", "gateway-key-of-bob"
TENANTS = {"alice": {"keys": [ALICE]}, "bob": {"keys": [BOB]}}


@pytest.fixture
async def second():
    server = await Upstream().start()
    server.on_other = lambda *_: web.json_response({"data": [{"id": "qwen-max"}, {"id": "not-routed-here"}]})
    yield server
    await server.stop()


@pytest.fixture
def held(second):
    return {"name": "second", "models": ["qwen-*", "house-model"], "url": second.url, "key": HELD_KEY}


def everything_seen(server):
    return str([(seen.path, seen.headers, seen.raw) for seen in (*server.chats, *server.own_calls, *server.others)])


async def listed(gateway, key=KEY):
    return [model.id async for model in gateway.client.with_options(api_key=key).models.list()]


async def test_each_upstream_has_its_own_models_key_window_and_markers(start, upstream, second, held):
    gateway = await start(upstreams=[{**held, "window": 5000, "cache_markers": "cache_control"}])
    history = [system(prose(1200, 0)), *LONG]
    for model in ("qwen-max", "gpt-4o"):
        await gateway.chat(history, "full", model=model, headers={"OpenAI-Organization": "org-mine"})
    assert upstream.last.messages == history and upstream.last.headers["Authorization"] == f"Bearer {KEY}"
    assert len(second.last.messages) < len(history) and rules.markers(second.last.body)
    assert second.last.headers["Authorization"] == f"Bearer {HELD_KEY}"
    assert KEY not in everything_seen(second) and "org-mine" not in everything_seen(second)
    assert HELD_KEY not in everything_seen(upstream)


async def test_other_routes_follow_the_model_and_its_alias(start, upstream, second, held):
    gateway = await start(upstreams=[held], aliases={"small": {"model": "qwen-embedding"}})
    await gateway.http.post(f"/v1/embeddings?api-key={KEY}", json={"model": "small", "input": "a"})
    assert second.others[-1].body == {"model": "qwen-embedding", "input": "a"} and KEY not in everything_seen(second)
    body = b'{ "model": "text-embedding-3-small" }'
    await gateway.http.post("/v1/embeddings", data=body, headers={"Content-Type": "application/json"})
    assert upstream.others[-1].raw == body
    await gateway.http.get("/v1/responses/resp_1?model=qwen-max")
    assert second.others[-1].path.startswith("/v1/responses/resp_1")


async def test_a_held_key_is_spent_only_for_gateway_keys(start, upstream, second, held):
    gateway = await start(upstreams=[held], tenants=TENANTS)
    with pytest.raises(openai.AuthenticationError, match="gateway key"):
        await gateway.chat(HELLO, model="qwen-max")
    assert (await gateway.http.post("/v1/embeddings", json={"model": "qwen-embedding"})).status == 401
    assert everything_seen(second) == "[]"
    for model in ("qwen-max", "gpt-4o"):
        await gateway.chat(HELLO, model=model, key=ALICE)
    assert ALICE not in everything_seen(second) + everything_seen(upstream)
    assert [row["tenant"] for row in await gateway.logs()][1:] == ["alice", "alice"]


async def test_a_stranger_cannot_spend_a_held_key_on_summaries(start, upstream, second, held):
    gateway = await start(upstreams=[held], tenants=TENANTS, summary={"model": "qwen-max"})
    await gateway.chat(LONG, "summary", 2000)
    await gateway.settle()
    assert upstream.own_calls and not second.own_calls
    await gateway.chat(LONG, "summary", 2000, key=ALICE)
    await gateway.settle()
    assert second.own_calls


def test_a_request_cannot_extend_the_upstreams_host_name():
    config = build_config({"upstream": "http://localhost"})
    with pytest.raises(ClientError, match="must be a path"):
        address(Call(config, config.upstreams[-1]), config.upstreams[-1], "x.invalid://a/v1/models", [])


async def test_a_web_page_cannot_spend_a_held_key(start, held):
    gateway = await start(upstreams=[held])
    with pytest.raises(openai.AuthenticationError, match="Web pages"):
        await gateway.chat(HELLO, model="qwen-max", headers={"Origin": "https://page.example"})


async def test_a_tenant_keeps_its_state_through_key_rotation_and_shares_none(start, second, held):
    gateway = await start(upstreams=[held], tenants=TENANTS)
    await gateway.chat(LONG, "summary", 2000, "s", model="qwen-max", key=ALICE)
    await gateway.settle()
    paid, version = len(second.own_calls), gateway.services.config.version
    gateway.write_settings(tenants={**TENANTS, "alice": {"keys": ["the-new-key-of-alice"]}})
    async with asyncio.timeout(10):
        while gateway.services.config.version == version:
            await asyncio.sleep(0.05)
    response = await gateway.chat(LONG, None, 2000, "s", model="qwen-max", key="the-new-key-of-alice")
    assert response.headers["X-Context-Mode"] == "summary"
    assert "Summary number" in second.last.text and len(second.own_calls) == paid
    with pytest.raises(openai.AuthenticationError):
        await gateway.chat(HELLO, model="qwen-max", key=ALICE)
    await gateway.chat(LONG, "summary", 2000, "s", model="qwen-max", key=BOB)
    await gateway.settle()
    assert len(second.own_calls) == 2 * paid


async def test_clients_own_keys_can_name_one_tenant(start, upstream):
    keys = ["sk-the-old-provider-key", "sk-the-new-provider-key"]
    hashes = [f"sha256:{sha256(key.encode()).hexdigest()}" for key in keys]
    gateway = await start(tenants={"shop": {"provider_keys": hashes, "mode": "sliding"}})
    for key in keys:
        await gateway.chat(HELLO, key=key)
        assert upstream.last.headers["Authorization"] == f"Bearer {key}"
    assert {(row["tenant"], row["mode"]) for row in await gateway.logs()} == {("shop", "sliding")}


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"host": "0.0.0.0", "upstreams": [{"url": "http://127.0.0.1:9", "key": "k"}]}, "could spend it"),
        ({"host": "0.0.0.0", "upstreams": [{"litellm": "anthropic/*"}]}, "could spend it"),
        ({"host": "0.0.0.0", "upstream": "bedrock/*"}, "could spend it"),
        ({"upstreams": [{"litellm": "vertex_ai/*", "forward_key": True}]}, "cloud credentials"),
        ({"upstreams": [{"litellm": "*"}]}, "PROVIDER/MODEL"),
        ({"upstreams": [{"litellm": "gemini/*", "api": "responses"}]}, "Chat Completions"),
        ({"upstreams": [{"litellm": "gemini/*", "litellm_options": {"api_key": "k"}}]}, "as `key`"),
        ({"upstreams": [{"url": "http://127.0.0.1:9", "litellm_options": {"a": 1}}]}, "only with `litellm`"),
        ({"upstreams": [{"url": "http://127.0.0.1:9"}] * 2}, "is taken"),
        ({"upstreams": [{}]}, "needs a url"),
        ({"tenants": {"a": {"keys": [ALICE]}, "b": {"keys": [ALICE]}}}, "shares a key"),
        ({"aliases": {"a": {"model": "m", "mode": "nope"}}}, "unknown mode"),
    ],
)
def test_unsafe_or_senseless_settings_are_refused(values, named):
    with pytest.raises(Invalid, match=named):
        build_config({**values, "upstreams": [{"name": "a", **entry} for entry in values.get("upstreams", [])]})


@pytest.mark.parametrize(
    ("name", "model", "mode"),
    [
        ("gpt-4o:layered", "gpt-4o", "layered"),
        ("gpt-4o:off", "gpt-4o", "off"),
        ("support", "gpt-4o-mini", "summary"),
        ("llama3:8b:sliding", "llama3:8b", "sliding"),
        ("codellama:code", "codellama:code", "full"),
        ("llama2:chat", "llama2:chat", "full"),
    ],
)
async def test_a_models_name_can_carry_the_mode(start, upstream, name, model, mode):
    gateway = await start(aliases={"support": {"model": "gpt-4o-mini", "mode": "summary"}})
    for create in (
        lambda: gateway.chat(HELLO, model=name),
        lambda: gateway.client.responses.with_raw_response.create(model=name, input="Hello"),
    ):
        assert ((await create()).headers["X-Context-Mode"], upstream.last.body["model"]) == (mode, model)


@pytest.mark.parametrize(
    "header",
    [
        *("X-OpenWebUI-Chat-Id", "x-session-affinity", "x-opencode-session"),
        *("session-id", "thread-id", "x-claude-code-session-id"),
    ],
)
async def test_other_clients_session_headers_group_rows_but_hold_no_mode(gateway, upstream, header):
    await gateway.chat(HELLO, "sliding", headers={header: "abc"})
    await gateway.chat(HELLO, headers={header: "abc"})
    assert [(row["session_id"], row["mode"]) for row in await gateway.logs()] == [("abc", "sliding"), ("abc", "full")]
    assert upstream.last.headers[header] == "abc"


async def test_the_list_of_models_passes_through_by_default(gateway, upstream):
    upstream.on_other = lambda *_: web.Response(body=b'{ "data": [ ], "x": 1.10 }')
    assert await (await gateway.http.get("/v1/models")).read() == b'{ "data": [ ], "x": 1.10 }'


async def test_the_list_holds_every_upstreams_models_with_aliases_and_modes(start, upstream, second, held):
    aliases = {"support": {"model": "qwen-max", "mode": "layered"}}
    gateway = await start(upstreams=[held], aliases=aliases, listed_modes=["layered"])
    models = ["house-model", "qwen-max", "gpt-4o"]
    assert await listed(gateway) == [*models, *(f"{model}:layered" for model in models), "support"]
    assert upstream.others[0].headers["Authorization"] == f"Bearer {KEY}" and KEY not in everything_seen(second)
    assert (await gateway.client.models.retrieve("gpt-4o:layered")).id == "gpt-4o:layered"
    with pytest.raises(openai.NotFoundError):
        await gateway.client.models.retrieve("nope")


async def test_the_list_shows_only_what_the_caller_may_use(start, held):
    gateway = await start(upstreams=[held], tenants=TENANTS, aliases={"support": {"model": "qwen-max"}})
    assert await listed(gateway) == ["gpt-4o"]
    assert await listed(gateway, ALICE) == ["house-model", "qwen-max", "gpt-4o", "support"]
    closed = await start(upstreams=[{**held, "models": ["*"]}], tenants=TENANTS)
    with pytest.raises(openai.AuthenticationError):
        await listed(closed)


async def test_listing_sends_a_clients_key_nowhere_when_its_provider_is_unknown(start, upstream, second, held):
    gateway = await start(upstreams=[{**held, "key": None, "forward_key": True}])
    assert "house-model" in await listed(gateway)
    assert KEY not in everything_seen(upstream) + everything_seen(second)


async def test_a_failing_upstream_costs_only_its_own_models(start, upstream, second, held):
    gateway = await start(upstreams=[held])
    await second.stop()
    response = await gateway.client.models.with_raw_response.list()
    assert [model.id for model in response.parse().data] == ["house-model", "gpt-4o"]
    assert "second could not be reached" in response.headers["X-Context-Warning"]
    upstream.on_other = lambda *_: error("Wrong key.", 401)
    with pytest.raises(openai.AuthenticationError):
        await listed(await start(listed_modes=["layered"]))


async def test_litellms_models_are_listed_from_its_table(start, upstream):
    entry = {"name": "claude", "models": ["claude-*"], "litellm": "anthropic/*", "url": upstream.url, "key": "k"}
    prefixed = {**entry, "name": "google", "models": ["gemini/*"], "litellm": "gemini/*"}
    models = await listed(await start(upstreams=[entry, prefixed]))
    assert {"claude-sonnet-4-5", "gemini/gemini-2.5-flash", "gpt-4o"} <= set(models)


async def test_summaries_adapt_to_a_deployment_that_hides_a_reasoning_model(gateway, upstream):
    def reasoning_model(_, seen):
        if "max_tokens" in seen.body:
            return error("Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
        return error("Unsupported value: 'temperature'.") if "temperature" in seen.body else None

    upstream.on_own_call = reasoning_model
    await gateway.chat(LONG, "summary", 2000, model="prod")
    await gateway.settle()
    await gateway.chat(LONG, "summary", 2000, model="prod")
    assert "Summary number" in upstream.last.text


@pytest.mark.parametrize(
    ("target", "model", "form"),
    [
        ({"url": "https://api.openai.com/v1"}, "gpt-4o", "none"),
        ({"url": "https://api.openai.com/v1"}, "gpt-5.6", "breakpoint"),
        ({"url": "https://api.anthropic.com/v1"}, "claude-sonnet-4-5", "none"),
        ({"url": "https://openrouter.ai/api/v1"}, "anthropic/claude-sonnet-4.5", "cache_control"),
        ({"url": "https://dashscope.aliyuncs.com/compatible-mode/v1"}, "qwen3-max", "cache_control"),
        ({"url": "https://api.groq.com/openai/v1"}, "qwen/qwen3-32b", "none"),
        ({"url": "https://api.mistral.ai/v1"}, "mistral-large-latest", "none"),
        ({"litellm": "anthropic/*"}, "claude-sonnet-4-5", "cache_control"),
        ({"litellm": "openrouter/*"}, "anthropic/claude-sonnet-4.5", "cache_control"),
        ({"litellm": "vertex_ai/*"}, "gemini-2.5-pro", "none"),
    ],
)
def test_markers_go_only_where_they_are_known_to_work(target, model, form):
    assert static_profile(build_config({}), UpstreamSettings(name="a", **target), model).markers == form


@pytest.mark.parametrize(
    ("message", "limit", "counted"),
    [
        ("This model's maximum context length is 8192 tokens. However, your messages resulted in 9000", 8192, 9000),
        ("maximum context length is 8192 tokens. You requested 9100 (9000 in the messages, 100 in", 8192, 9000),
        ("prompt is too long: 210000 tokens > 200000 maximum", 200000, 210000),
        ("input length and `max_tokens` exceed context limit: 188240 + 21333 > 200000", 200000, 188240),
        ("The input (9000 tokens) is longer than the model's context length (8192 tokens).", 8192, 9000),
        ("Range of input length should be [1, 30720]", 30720, None),
        ("The input token count (9000) exceeds the maximum number of tokens allowed (8192).", 8192, 9000),
        ("Prompt contains 40000 tokens, too large for model with 32768 maximum context length", 32768, 40000),
        ("Your request exceeded model token limit: 8192", 8192, None),
        ("Input is too long for requested model.", None, None),
    ],
)
def test_providers_overflow_errors_are_read(message, limit, counted):
    assert read_overflow(400, json.dumps({"error": {"message": message}}).encode()) == (limit, counted)
