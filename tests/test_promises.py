"""The promises, for random histories and budgets, against a strict upstream."""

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
from tests.support import rules
from tests.support.conversations import TOOLS, assistant, calls, prose, requests_of, result, system, user
from tests.support.gateway import Gateway
from tests.support.upstream import Upstream

MODES = ["full", "sliding", "summary", "layered", "agent", "task", "auto", "code", "lookback", "exact", "few"]
SETTINGS = {
    "pins": {"patterns": ["PINNED"]},
    "modes": {
        "exact": {"layers": {"recent": {"turns": 3, "exact": True}}},
        "few": {"layers": {"recent": {"turns": 4}}},
    },
}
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
        options = {"upstream": upstream.url, "db": str(folder / "log.db"), "cache_markers": "cache_control", **SETTINGS}
        gateway = runner.run(Gateway(folder / "settings.yaml", options).start())
        stack.push_async_callback(gateway.stop)
        yield runner, gateway, upstream
        runner.run(stack.aclose())


@settings(max_examples=250)
@given(messages=histories(), mode=st.sampled_from(MODES), budget=budgets, tools=st.booleans())
def test_forwarded_prompts_are_transparent_valid_complete_and_within_budget(live, messages, mode, budget, tools):
    runner, gateway, upstream = live
    fields = {"vendor": {"kept": [1, 2]}, **({"tools": TOOLS} if tools else {})}
    response = runner.run(gateway.chat(messages, mode, budget, extra_body=fields))  # the upstream refuses bad sequences
    sent = upstream.last.body

    assert {name: sent[name] for name in fields} == fields
    for message in sent["messages"]:
        if message.get("tool_calls"):
            assert message in messages
    forwarded = rules.all_text(sent["messages"])
    for index in required(messages):
        assert rules.text_of(messages[index]) in forwarded
    instructions = [rules.text_of(message) for message in sent["messages"] if message["role"] == "system"]
    assert len(instructions) == sum(message["role"] == "system" for message in messages)
    assert not any("<context" in text for text in instructions)

    tokens = rules.prompt_tokens(sent)
    assert tokens <= int(response.headers["X-Context-Tokens-After"]) + 1
    if "over the budget" not in response.headers.get("X-Context-Warning", ""):
        assert tokens <= budget
    elif "PINNED" not in forwarded:
        # Nothing optional is left: only what is required, the task statement, and the call of a kept result.
        optional = [m for i, m in enumerate(messages) if i not in required(messages) and rules.text_of(m) in forwarded]
        assert len([message for message in optional if rules.text_of(message)]) <= 1 + (
            mode in ("agent", "auto", "code")
        )


def rewrite_all(requests, mode, budget, fresh=False):
    async def run():
        config, prompts = build_config({"upstream": "http://127.0.0.1:9", **SETTINGS}), []
        offline = Offline(config)
        for messages in requests:
            if fresh:  # a restart keeps the stored summaries and nothing else
                jobs, offline = offline.jobs, Offline(config)
                offline.jobs._store = jobs._store
            body = dumps({"model": "gpt-4o", "messages": messages})
            prompts.append((await offline.rewrite(offline.call(mode, budget), body))[0].prompt)
        return prompts

    return asyncio.run(run())


@settings(max_examples=80)
@given(messages=histories(), mode=st.sampled_from(MODES), budget=budgets)
def test_a_restart_before_every_request_changes_no_prompt(messages, mode, budget):
    requests = requests_of(messages)
    warm, cold = rewrite_all(requests, mode, budget), rewrite_all(requests, mode, budget, fresh=True)
    assert [prompt.body() for prompt in warm] == [prompt.body() for prompt in cold]


@settings(max_examples=60)
@given(
    words=st.lists(st.integers(5, 60), min_size=60, max_size=120),
    mode=st.sampled_from(["sliding", "summary", "layered", "agent", "auto", "full", "code"]),
    budget=st.integers(2500, 4000),
    in_one_turn=st.booleans(),
)
def test_between_rare_cuts_the_prefix_only_grows(words, mode, budget, in_one_turn):
    messages = [system(), user("Let us begin.")]
    for number, size in enumerate(words):
        if in_one_turn:
            messages += [calls("c"), result("c", prose(2 * size, number))]
        else:
            messages += [assistant(prose(size, number)), user(f"What about the {prose(size, -number)}")]
    requests = requests_of(messages)
    sent = [json.loads(prompt.body())["messages"] for prompt in rewrite_all(requests, mode, budget)]
    stable = [forwarded if in_one_turn else forwarded[:-1] for forwarded in sent]
    moves = sum(later[: len(earlier)] != earlier for earlier, later in pairwise(stable))
    assert moves <= rules.prompt_tokens({"messages": messages}) / 400
