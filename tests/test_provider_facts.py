"""What the gateway believes of providers: hosts, prices, usage, routing keys, media and tokens that expire."""

import base64
import io
import json
import struct
import wave
import zlib

import msgspec
import openai
import pypdf
import pytest
from aiohttp import web

from gateway.config import build_config
from gateway.config.settings import TieredPrices, UpstreamSettings
from gateway.engine.offline import Offline
from gateway.evaluation.measures import Bill
from gateway.upstream.catalog import static_profile
from gateway.upstream.litellm_files import model_table
from middleware.codec import dumps, loads
from middleware.prices import Prices
from middleware.rewrite.savings import Footprint, Usage, account
from middleware.wire import CHAT, MESSAGES, RESPONSES
from middleware.wire.answer import Answer
from tests.support import anthropic as native
from tests.support.blocks import as_request
from tests.support.conversations import chat, prose, requests_of, system, tool_loop, user
from tests.support.upstream import completion, event, response_object

DASHSCOPE, AZURE = "https://dashscope.aliyuncs.com/compatible-mode/v1", "https://name.openai.azure.com/openai/v1"
LONG = [system(), *chat(60), user("Carry on.")]
TIERED = {"input": 1, "cache_read": 0.1, "output": 4, "tiers": [{"above": 3000, "input": 5}]}


def profile(url, model, api="chat", **facts):
    """Nothing is called."""
    return static_profile(build_config({}), UpstreamSettings(name="a", url=url, **facts), model, api)


async def rewritten(body, wire=CHAT, mode=None, offline=None, **settings):
    offline = offline or Offline(build_config({"upstream": "http://127.0.0.1:9/v1", **settings}))
    return (await offline.rewrite(offline.call(mode), dumps(body), wire))[0].prompt


@pytest.mark.parametrize(
    ("url", "model", "row"),
    [
        ("https://ws-1.ap-southeast-1.maas.aliyuncs.com/compatible-mode/v1", "qwen3-max", "dashscope/qwen3-max"),
        ("https://trial.cn-beijing.maas.aliyuncs.com/compatible-mode/v1", "qwen-plus", "dashscope/qwen-plus"),
        ("https://generativelanguage.googleapis.com/v1beta/openai", "models/gemini-4-argon", "gemini/gemini-4-argon"),
        ("https://api.x.ai/v1", "grok-4.3", "xai/grok-4.3"),
        ("https://api.minimax.io/v1", "MiniMax-M2.5", "minimax/MiniMax-M2.5"),
    ],
)
def test_a_model_is_found_under_its_providers_name(url, model, row):
    found = profile(url, model)
    assert found.prices.dollars and found.window == model_table()[row].max_input_tokens


@pytest.mark.parametrize(
    ("url", "model", "api", "form"),
    [
        ("https://ws-1.ap-southeast-1.maas.aliyuncs.com/compatible-mode/v1", "qwen3-max", "chat", "cache_control"),
        (AZURE, "gpt-5.6", "responses", "breakpoint"),
        (AZURE, "gpt-5.6", "chat", "none"),
        (AZURE, "gpt-4o", "responses", "none"),
        ("https://api.anthropic.com", "claude-sonnet-4-5", "messages", "cache_control"),
        ("https://api.minimax.io/anthropic", "MiniMax-M2.5", "messages", "cache_control"),
        ("https://api.minimax.io/v1", "MiniMax-M2.5", "chat", "none"),
        ("https://api.deepseek.com/anthropic", "claude-sonnet-4-5", "messages", "none"),
        ("http://127.0.0.1:11434", "llama3", "messages", "none"),
    ],
)
def test_markers_depend_on_the_api(url, model, api, form):
    assert profile(url, model, api).markers == form


def test_azure_keeps_newer_models_cached_for_half_an_hour():
    assert [profile(AZURE, model).prices.ttl_seconds for model in ("gpt-4o", "gpt-5.6")] == [300, 1800]


def test_a_model_that_only_answers_to_claudes_name_does_not_get_its_prices():
    assert profile("https://api.deepseek.com/anthropic", "claude-opus-4-5", "messages").prices.dollars is None


@pytest.mark.parametrize("model", ["qwen-plus", "qwen3-max", "qwen3.7-max"])
def test_dashscope_has_a_marked_cache_and_an_automatic_one(model):
    marked, automatic = profile(DASHSCOPE, model).prices, profile(DASHSCOPE, model, cache_markers="none").prices
    assert (marked.read, marked.write, automatic.read, automatic.write) == (0.1, 1.25, 0.2, 1)


@pytest.mark.parametrize(
    ("url", "model", "tokens", "input", "output"),
    [
        (DASHSCOPE, "qwen3-max", 32_000, 1.2, 6),
        (DASHSCOPE, "qwen3-max", 32_001, 2.4, 12),
        (DASHSCOPE, "qwen3-max", 200_000, 3, 15),
        ("https://api.openai.com/v1", "gpt-5.6", 272_001, 10, 45),
        ("https://api.anthropic.com", "claude-haiku-5-5", 100_001, 0.5, 2.5),
    ],
)
def test_tiers_are_read_from_the_table(url, model, tokens, input, output):
    prices = profile(url, model).prices.at(tokens)
    per_million = [1e6 * prices.dollars * price for price in (prices.input, prices.output, prices.read)]
    assert per_million == pytest.approx([input, output, input / 10])


async def test_a_cut_below_a_tier_saves_the_tiers_price(start):
    gateway = await start(models={"gpt-4o": {"prices": TIERED}})
    await gateway.chat(LONG, "sliding", 2000)
    [row] = await gateway.logs()
    assert row["cost"] == row["prompt_tokens"] + 4 * row["completion_tokens"]
    assert row["baseline_cost"] == pytest.approx(5 * row["tokens_before"] + 20 * row["completion_tokens"], rel=0.01)


async def test_an_agent_is_cut_sooner_where_a_long_prompt_costs_more():
    async def first_cut(prices):
        modes = {"brief": {"extends": "agent", "layers": {"recent": {"limit": 3000}}}}
        config = build_config(
            {"upstream": "http://127.0.0.1:9", "models": {"gpt-4o": {"prices": prices}}, "modes": modes}
        )
        offline = Offline(config)
        for messages in requests_of([user("Work."), *tool_loop(30, words=600, name="run")]):
            if (await rewritten({"model": "gpt-4o", "messages": messages}, mode="brief", offline=offline)).rewritten:
                return len(messages)
        raise AssertionError("never cut")

    assert await first_cut(TIERED) < await first_cut({**TIERED, "tiers": []})


@pytest.mark.parametrize(("cached", "baseline"), [(0, 49_500), (49_000, 5400)])
def test_history_that_is_held_upstream_is_not_scaled(cached, baseline):
    now = Footprint(0, "rag", b"", "", b"", 20, 520, 0)
    assert account(now, None, 0, Prices(), Usage(50_000, cached)).baseline == baseline


async def test_a_short_stored_history_is_not_scaled_either(gateway, upstream):
    await gateway.http.patch("/gateway/sessions/s/task", json={"slots": {"city": "Oslo"}})
    upstream.on_chat = lambda *_: web.json_response(
        response_object("OK.", {"prompt_tokens": 90, "completion_tokens": 0})
    )
    await gateway.client.responses.create(
        model="gpt-4o", input="Go on.", previous_response_id="r", extra_headers={"X-Session-Id": "s"}
    )
    [row] = await gateway.logs()
    assert row["cost"] - row["baseline_cost"] == row["tokens_after"] - row["tokens_before"] > 0


def test_reasoning_that_is_left_out_of_the_completion_count_is_counted():
    usage = {"prompt_tokens": 100, "completion_tokens": 5, "total_tokens": 905}
    assert CHAT.read_answer(dumps(completion("OK.", usage=usage))).completion_tokens == 805


def test_moonshots_usage_is_read():
    usage, answer = {"prompt_tokens": 100, "completion_tokens": 5, "cached_tokens": 64}, Answer()
    CHAT.read_into(answer, event({"choices": [{"delta": {}, "finish_reason": "stop", "usage": usage}]}), streamed=True)
    assert (answer.prompt_tokens, answer.cached_tokens, answer.completion_tokens) == (100, 64, 5)


def test_a_streams_later_counts_replace_the_earlier_and_nulls_do_not():
    late = {"type": "message_delta", "delta": {}, "usage": {"input_tokens": 50, "cache_read_input_tokens": None}}
    answer = Answer()
    for piece in (*native.events([native.text_block("OK.")]), native.named_event(late)):
        MESSAGES.read_into(answer, piece, streamed=True)
    assert (answer.prompt_tokens, answer.cached_tokens, answer.completion_tokens, answer.text) == (2350, 2000, 7, "OK.")


async def test_writes_for_an_hour_and_compactions_are_priced(gateway, upstream):
    usage = {
        **{"input_tokens": 0, "cache_read_input_tokens": 0, "cache_creation_input_tokens": 2000, "output_tokens": 0},
        "cache_creation": {"ephemeral_1h_input_tokens": 2000},
        "iterations": [{"type": "compaction", "input_tokens": 9000, "output_tokens": 100}, {"type": "message"}],
    }
    upstream.on_other = lambda *_: web.json_response({"content": [], "usage": usage})
    await gateway.messages(as_request([user("Hi")]))
    [row] = await gateway.logs()
    assert (row["prompt_tokens"], row["cost"]) == (2000, pytest.approx(2 * 2000 + 9000 + 5 * 100))


async def test_conversations_that_share_a_cacheable_start_share_a_cache_key():
    async def key(opening, turns, seed):
        body = {"model": "gpt-4o", "messages": [system(opening), *chat(turns, seed=seed), user("Go on.")]}
        prompt = await rewritten(body, mode="brainstorm", models={"gpt-4o": {"prompt_cache_key": True}})
        return loads(prompt.body()).get("prompt_cache_key")

    shared = prose(1100, "shared")
    assert await key(shared, 90, 1) == await key(shared, 90, 2) is not None
    assert await key("Short.", 90, 1) != await key("Short.", 90, 2)
    assert await key(shared, 3, 1) is None  # until a cut it is routed as the client's other requests are


def pdf(pages):
    writer, data = pypdf.PdfWriter(), io.BytesIO()
    for _ in range(pages):
        writer.add_blank_page(100, 100)
    writer.write(data)
    return data.getvalue()


def compressed_pdf(pages):
    objects = zlib.compress(b"<</Type/Pages>>" + b"<</Type/Page>>" * pages)
    return b"%PDF-1.5\n1 0 obj<</Type/ObjStm/Filter/FlateDecode>>stream\n" + objects + b"\nendstream"


def video(seconds):
    return b"\0\0\0\x10ftypisom\0\0\0\0\0\0\0\x74moov\0\0\0\x6cmvhd" + struct.pack(">12xII", 600, 600 * seconds)


def sound(seconds):
    with wave.open(data := io.BytesIO(), "wb") as recording:
        recording.setparams((1, 1, 8000, 0, "NONE", ""))
        recording.writeframes(bytes(8000 * seconds))
    return data.getvalue()


def encoded(data):
    return base64.b64encode(data).decode()


def url(data):
    return f"data:application/octet-stream;base64,{encoded(data)}"


@pytest.mark.parametrize(
    ("wire", "model", "part", "tokens"),
    [
        (MESSAGES, "claude-opus-4-5", lambda: {"type": "document", "source": {"data": encoded(pdf(30))}}, 90_000),
        (CHAT, "claude-opus-4-5", lambda: {"type": "file", "file": {"file_data": url(compressed_pdf(30))}}, 90_000),
        (RESPONSES, "gemini-2.5-pro", lambda: {"type": "input_file", "file_data": url(pdf(30))}, 16_800),
        (CHAT, "gemini-2.5-pro", lambda: {"type": "video_url", "video_url": {"url": url(video(120))}}, 36_000),
        (CHAT, "gpt-4o", lambda: {"type": "input_audio", "input_audio": {"data": url(sound(100))}}, 3200),
        (CHAT, "gpt-4o", lambda: {"type": "file", "file": {"file_data": url(video(1)[:40])}}, 1100),
        (CHAT, "gpt-4o", lambda: {"type": "file", "file": {"file_data": "é not base64"}}, 1100),
    ],
    ids=["pdf", "compressed pdf", "pdf for gemini", "video", "sound", "broken video", "broken data"],
)  # fmt: skip
async def test_documents_and_recordings_count_by_their_length(wire, model, part, tokens):
    prompt = await rewritten({"model": model, wire.field: [user([part()])]}, wire)
    assert prompt.request.tokens == pytest.approx(tokens, abs=10)


def token(hour):
    claims = base64.urlsafe_b64encode(json.dumps({"sub": "alice", "iat": hour}).encode()).decode()
    return f"eyJhbGciOiJub25lIn0.{claims}.signature"


async def test_a_gateway_key_in_its_own_header_keeps_the_tenant_while_the_token_changes(start, upstream):
    gateway = await start(tenants={"team": {"keys": ["the-teams-gateway-key"]}})
    for hour in range(2):
        await gateway.chat(LONG, "summary", 2500, key=token(hour), headers={"X-Context-Key": "the-teams-gateway-key"})
        await gateway.settle()
        assert upstream.last.headers["Authorization"] == f"Bearer {token(hour)}"
    assert {call.headers["Authorization"] for call in upstream.own_calls} == {f"Bearer {token(0)}"}
    assert not any(
        "the-teams" in str(seen.headers) for seen in (*upstream.chats, *upstream.own_calls, *upstream.others)
    )

    for hour in range(2):
        await gateway.chat([user("Hi")], key=token(hour))
    tenants = [row["tenant"] for row in await gateway.logs()]
    assert tenants[:2] == ["team", "team"] and len(set(tenants)) == 3


async def test_the_header_takes_only_a_gateway_key_and_never_lets_one_upstream(start, upstream):
    gateway = await start(tenants={"team": {"keys": ["the-teams-gateway-key"]}})
    with pytest.raises(openai.AuthenticationError, match="X-Context-Key"):
        await gateway.chat([user("Hi")], headers={"X-Context-Key": "a-guess"})
    assert (await gateway.http.get("/gateway/sessions/s/task", headers={"X-Context-Key": "a-guess"})).status == 401
    await gateway.chat([user("Hi")], key="the-teams-gateway-key", headers={"X-Context-Key": "the-teams-gateway-key"})
    assert len(upstream.chats) == 1 and "Authorization" not in upstream.last.headers


async def test_a_replay_prices_each_request_at_its_own_tier():
    offline = Offline(build_config({"upstream": "http://127.0.0.1:9"}))
    bill, sizes = Bill(profile(AZURE, "m", prices=msgspec.convert(TIERED, TieredPrices)).prices), []
    for seed, words in enumerate((2000, 2000, 4000)):
        body = dumps({"model": "gpt-4o", "messages": [user(prose(words, seed))]})
        sizes.append((await bill.send(offline, offline.call("off"), body)).prompt.tokens)
    assert bill.cost == sizes[0] + sizes[1] + 5 * sizes[2]
