"""The promises, for random histories and budgets in every wire format, against strict upstreams."""

import asyncio
import json
from contextlib import AsyncExitStack
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.config import build_config
from gateway.engine.offline import Offline
from middleware.codec import dumps
from middleware.wire import MESSAGES, RESPONSES, WIRES
from tests.support import anthropic as native
from tests.support import rules
from tests.support.blocks import as_chat, as_request
from tests.support.conversations import TOOLS, assistant, calls, prose, requests_of, result, system, user
from tests.support.gateway import Gateway, context_headers
from tests.support.items import as_items, as_tools
from tests.support.upstream import Upstream

MODES = ["full", "sliding", "summary", "layered", "agent", "task", "auto", "code", "lookback", "exact", "few"]
SETTINGS = {
    "pins": {"patterns": ["PINNED"]},
    "modes": {
        "exact": {"layers": {"recent": {"turns": 3, "exact": True}}},
        "few": {"layers": {"recent": {"turns": 4}}},
    },
}
every_wire = pytest.mark.parametrize("wire", WIRES.values(), ids=list(WIRES))
sizes = st.one_of(st.integers(1, 60), st.integers(1, 60), st.integers(200, 700))
budgets = st.one_of(st.integers(30, 600), st.integers(600, 5000))


@st.composite
def histories(draw, max_turns=14):
    """Valid for the strictest provider, and ending where a client would ask. Each text is unique."""
    messages = [system(prose(draw(sizes), "system"))] * draw(st.booleans())
    random = draw(st.randoms(use_true_random=True))

    def text():
        words = (
            "我们的预算是三万元。" * random.randint(1, 9)
            if random.random() < 0.1
            else prose(draw(sizes), len(messages))
        )
        return f"(m{len(messages)}) {'PINNED ' * (random.random() < 0.03)}{words}"

    for _ in range(draw(st.integers(1, max_turns))):
        if random.random() < 0.1:
            messages.append({"role": "developer", "content": random.choice(["Be brief.", "Be kind."])})
        asked = f"{text()} What about the {prose(2, len(messages))}" if random.random() < 0.5 else text()
        messages.append(user([{"type": "text", "text": asked}] if random.random() < 0.2 else asked))
        as_text = random.random() < 0.2
        for _ in range(random.choice([0, 0, 0, 1, 2, 9])):
            if as_text:
                messages.append(assistant(f"{text()}\n```bash\nls\n```"))
                messages.append(user(f"<output>\n{text()}\n</output>"))
                continue
            ids = [f"c{number}" for number in range(random.randint(1, 3))]  # ids repeat across exchanges
            messages.append(calls(*ids, reasoning_content="Thinking.", extra_content={"signature": len(messages)}))
            for id in ids:
                messages.append(result(id, text()))
        messages.append(assistant(text()))
    return draw(st.sampled_from(requests_of(messages)[::-1]))


def in_format(wire, messages, tools=None):
    """A request's fields for this history."""
    if wire is MESSAGES:
        return as_request(with_instructions_after_questions(messages), tools, thinking=True)
    fields = {"tools": as_tools(tools) if wire is RESPONSES else tools} if tools else {}
    return {**fields, wire.field: as_items(messages, reasoning=True) if wire is RESPONSES else messages}


def with_instructions_after_questions(messages):
    moved = list(messages)
    for index, message in enumerate(messages):
        if message["role"] == "developer":
            moved[index : index + 2] = messages[index + 1], message
    return moved


def plainly(wire, body):
    """The body as the checks read it, without reasoning, which takes no room that a provider bills."""
    if wire is RESPONSES:
        return {**body, "messages": [item for item in body["input"] if item.get("type") != "reasoning"]}
    return as_chat(body) if wire is MESSAGES else body


def without_markers(entries):
    return json.loads(json.dumps(entries).replace(', "cache_control": {"type": "ephemeral"}', ""))


def is_output(message):
    return message["role"] == "tool" or rules.text_of(message).startswith("<output>")


def required(messages):
    """Indexes of what may never be cut."""
    turn = max(i for i, message in enumerate(messages) if message["role"] == "user" and not is_output(message))
    kept = {turn} | {i for i, message in enumerate(messages) if "PINNED" in rules.text_of(message)}
    kept |= {i for i, message in enumerate(messages) if message["role"] in ("system", "developer")}
    if is_output(messages[-1]):
        kept |= set(range(max(i for i, m in enumerate(messages) if m["role"] == "assistant"), len(messages)))
        first_output = next(i for i, message in enumerate(messages) if is_output(message))
        kept.add(max(i for i, message in enumerate(messages[:first_output]) if message["role"] == "user"))
    return kept


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    """One gateway for all examples. Hypothesis is synchronous, so it drives the loop itself."""
    folder, stack = tmp_path_factory.mktemp("promises"), AsyncExitStack()
    with asyncio.Runner() as runner:
        upstream = runner.run(Upstream().start())
        stack.push_async_callback(upstream.stop)
        claude = runner.run(native.Anthropic().start())
        stack.push_async_callback(claude.stop)
        options = {"upstream": upstream.url, "db": str(folder / "log.db"), "cache_markers": "cache_control", **SETTINGS}
        options["upstreams"] = [{"name": "claude", "models": ["claude-*"], "url": claude.url}]
        gateway = runner.run(Gateway(folder / "settings.yaml", options).start())
        stack.push_async_callback(gateway.stop)

        async def post(wire, body, mode, budget):
            """The response's headers, and the body that was forwarded. The upstreams refuse bad sequences."""
            target, model = (claude, "claude-sonnet-4-5") if wire is MESSAGES else (upstream, "gpt-4o")
            headers = {"anthropic-version": "2023-06-01", **context_headers(mode, budget)}
            async with gateway.http.post(
                f"/v1/{wire.path}", json={"model": model, **body}, headers=headers
            ) as response:
                assert response.status == 200, await response.text()
            assert "rewrite failed" not in response.headers.get("X-Context-Warning", "")
            return response.headers, target.last.body

        yield lambda *arguments: runner.run(post(*arguments))
        runner.run(stack.aclose())


@every_wire
@settings(max_examples=150)
@given(messages=histories(), mode=st.sampled_from(MODES), budget=budgets, tools=st.booleans())
def test_forwarded_prompts_are_transparent_valid_complete_and_within_budget(live, wire, messages, mode, budget, tools):
    body = {"metadata": {"kept": [1, 2]}, **in_format(wire, messages, TOOLS if tools else None)}
    headers, sent = live(wire, body, mode, budget)

    for name in body.keys() - {wire.field, wire.system_field}:
        assert sent[name] == body[name]
    for entry in without_markers(sent[wire.field]):
        if wire.read(entry).calls:
            assert entry in body[wire.field]
    sent = plainly(wire, sent)
    forwarded = rules.all_text(sent["messages"])
    for index in required(messages):
        assert rules.text_of(messages[index]) in forwarded
    instructions = [rules.text_of(message) for message in sent["messages"] if message.get("role") == "system"]
    assert wire is MESSAGES or len(instructions) == sum(message["role"] == "system" for message in messages)
    assert not any("<context" in text for text in instructions)

    tokens = rules.prompt_tokens(sent)
    assert tokens <= int(headers["X-Context-Tokens-After"]) + 1
    if "over the budget" not in headers.get("X-Context-Warning", ""):
        assert tokens <= budget
    elif "PINNED" not in forwarded:
        # Nothing optional is left: only what is required, the task statement, and the call of a kept result.
        optional = [m for i, m in enumerate(messages) if i not in required(messages) and rules.text_of(m) in forwarded]
        assert len([message for message in optional if rules.text_of(message)]) <= 1 + (
            mode in ("agent", "auto", "code")
        )


@settings(max_examples=100)
@given(
    messages=histories(),
    mode=st.sampled_from(MODES),
    budget=st.integers(1500, 5000),
    random=st.randoms(use_true_random=True),
)
def test_a_clients_markers_and_interruptions_stay_valid_in_messages(live, messages, mode, budget, random):
    interrupted = [
        message
        for before, message, after in zip([{}, *messages], messages, [*messages[1:], {}], strict=False)
        if not (before.get("role") == "tool" and after.get("role") == "user" and message["role"] == "assistant")
    ]
    body = json.loads(json.dumps(in_format(MESSAGES, interrupted)))
    for message in body["messages"]:
        message["content"] = native.blocks(message)
    blocks = [block for message in body["messages"] for block in message["content"] if block["type"] != "thinking"]
    places = sorted(random.sample(range(len(blocks)), min(random.randint(1, 4), len(blocks))))
    for place, ttl in zip(places, sorted(random.choices(["1h", "5m"], k=len(places))), strict=True):
        blocks[place]["cache_control"] = {"type": "ephemeral", "ttl": ttl}
    _, sent = live(MESSAGES, body, mode, budget)

    forwarded = as_chat(sent)
    assert all(
        rules.text_of(interrupted[index]) in rules.all_text(forwarded["messages"]) for index in required(interrupted)
    )
    asked = max(index for index, message in enumerate(forwarded["messages"]) if message["role"] == "user")
    assert rules.markers(sent) or rules.prompt_tokens({"messages": forwarded["messages"][:asked]}) < 1100


def rewrite_all(wire, requests, mode, budget, fresh=False):
    async def run():
        config, prompts = build_config({"upstream": "http://127.0.0.1:9", **SETTINGS}), []
        offline = Offline(config)
        for messages in requests:
            if fresh:  # a restart keeps the stored summaries and nothing else
                jobs, offline = offline.jobs, Offline(config)
                offline.jobs._store = jobs._store
            body = dumps({"model": "gpt-4o", **in_format(wire, messages)})
            prompts.append((await offline.rewrite(offline.call(mode, budget), body, wire))[0].prompt)
        return prompts

    return asyncio.run(run())


@every_wire
@settings(max_examples=40)
@given(messages=histories(), mode=st.sampled_from(MODES), budget=budgets)
def test_a_restart_before_every_request_changes_no_prompt(wire, messages, mode, budget):
    requests = requests_of(messages)
    warm, cold = rewrite_all(wire, requests, mode, budget), rewrite_all(wire, requests, mode, budget, fresh=True)
    assert [prompt.body() for prompt in warm] == [prompt.body() for prompt in cold]


@every_wire
@settings(max_examples=30)
@given(
    words=st.lists(st.integers(5, 60), min_size=60, max_size=120),
    mode=st.sampled_from(["sliding", "summary", "layered", "agent", "auto", "full", "code"]),
    budget=st.integers(2500, 4000),
    in_one_turn=st.booleans(),
)
def test_between_rare_cuts_the_prefix_only_grows(wire, words, mode, budget, in_one_turn):
    messages = [system(), user("Let us begin.")]
    for number, size in enumerate(words):
        if in_one_turn:
            messages += [calls("c"), result("c", prose(2 * size, number))]
        else:
            messages += [assistant(prose(size, number)), user(f"What about the {prose(size, -number)}")]
    requests = requests_of(messages)
    sent = [json.loads(prompt.body())[wire.field] for prompt in rewrite_all(wire, requests, mode, budget)]
    stable = [forwarded if in_one_turn else forwarded[:-1] for forwarded in sent]
    moves = sum(later[: len(earlier)] != earlier for earlier, later in pairwise(stable))
    assert moves <= rules.prompt_tokens({"messages": messages}) / 400
