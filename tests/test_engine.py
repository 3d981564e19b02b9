"""The gatherer, and what the engine asks of layers and wires."""

import asyncio
import json
from importlib.metadata import version

import pytest

from gateway.config import build_config
from gateway.engine.gather import Gatherer, Sources
from gateway.offline import Offline
from middleware.codec import dumps
from middleware.layers.needs import ChoiceNeed, PassagesNeed, Stretch, SummaryNeed
from middleware.wire.chat import ChatCompletions
from middleware.wire.message import ToolResult
from tests.support.conversations import assistant, calls, chat, prose, system, user
from tests.support.process import run_command

SUMMARY = SummaryNeed(1, Stretch(1, 5, 0), None, 500, 500)


def body(messages):
    return dumps({"model": "gpt-4o", "messages": messages})


@pytest.fixture
def offline(upstream):
    return Offline(
        build_config(
            {
                "upstream": upstream.url,
                "modes": {"stubs": {"extends": "agent", "layers": {"recent": {"exempt_tools": ["keep"]}}}},
            }
        )
    )


@pytest.fixture
async def gatherer(offline):
    call = offline.call("full")
    rewrite, _ = await offline.rewrite(call, body([system(), *chat(4), user("And now?")]))
    sources = Sources(offline.jobs, offline.simulated, offline.knowledge, deadline=0.5)
    return Gatherer(sources, call, rewrite.prompt.request, [])


async def test_needs_are_served_together_and_each_only_once(gatherer, monkeypatch):
    both, started = asyncio.Barrier(2), []

    async def meet(*arguments):
        started.append(arguments[-1])
        await both.wait()
        return (None, None) if SUMMARY in arguments else "compare"

    monkeypatch.setattr("gateway.engine.gather.find_summary", meet)
    monkeypatch.setattr("gateway.engine.gather.classify", meet)
    gathered = await gatherer.serve([SUMMARY, ChoiceNeed(("compare",))])
    assert await gatherer.serve([ChoiceNeed(("compare",))], gathered) is gathered
    assert (gathered.choice, len(started), gatherer.call.warnings) == ("compare", 2, [])


async def test_a_need_that_hangs_or_breaks_costs_only_its_own_answer(gatherer, monkeypatch):
    monkeypatch.setattr("gateway.engine.gather.classify", lambda *_: asyncio.Event().wait())
    monkeypatch.setattr("gateway.knowledge.retrieval.Retrieval.passages", lambda *_: 1 / 0)
    gathered = await gatherer.serve([ChoiceNeed(("compare",)), PassagesNeed(("help",)), SUMMARY])
    assert (gathered.choice, gathered.collections, gathered.summary.end) == (None, ("help",), 5)
    assert sorted(gatherer.call.warnings) == [
        "the classifier could not be asked: no answer in 0.5 s",
        "the knowledge base could not be searched: division by zero",
    ]


class Bundled(ChatCompletions):
    """Answers parallel calls in one message."""

    def read(self, data):
        if "results" not in data:
            return super().read(data)
        content = super().read({"role": "tool", "content": "\n".join(data["results"].values())})
        content.results = tuple(ToolResult(*item) for item in data["results"].items())
        return content

    def replace_result(self, data, place, text):
        return {**data, "results": {**data["results"], list(data["results"])[place]: text}}


async def test_results_that_share_a_message_close_their_calls_and_are_stubbed_singly(offline):
    messages = [system(), user("Fix it.")]
    for step in range(12):
        asked = calls("long", "short")
        asked["tool_calls"] += calls("exempt", name="keep")["tool_calls"]
        results = {"long": prose(600, step), "short": "ok", "exempt": prose(90, step)}
        messages += [asked, {"role": "user", "results": results}]
    rewrite, _ = await offline.rewrite(offline.call("stubs", 5000), body(messages), Bundled())
    assert rewrite.prompt.request.conversation.cuts == [1, *range(4, 26, 2)]
    oldest = next(each["results"] for each in json.loads(rewrite.prompt.body())["messages"] if "results" in each)
    assert oldest["long"].startswith("[Old read output removed") and oldest["short"] == "ok"
    assert oldest["exempt"] in [prose(90, step) for step in range(12)]


async def test_a_layer_that_cannot_shrink_is_left_out_at_every_budget(offline):
    opening = [user("I want a refund for my kettle."), assistant(prose(40, 1))]
    messages = body([*opening, user("Change of topic: how tall is Everest?")])
    shown = set()
    for budget in range(40, 200):
        rewrite, _ = await offline.rewrite(offline.call("rag", budget), messages)
        assert rewrite.prompt.tokens <= budget
        shown.add("topic" in rewrite.decisions["layers"])
    assert shown == {True, False}


async def test_the_version_is_printed():
    done = await run_command("--version")
    assert (done.returncode, done.stdout) == (0, f"context-gateway {version('context-gateway')}\n")
