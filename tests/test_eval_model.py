"""`eval --model` against a mock, which proves the plumbing and nothing about answers."""

import asyncio
import json

import pytest

from gateway.evaluation import live
from gateway.evaluation.scoring import answer_score, interval
from gateway.evaluation.suite import Probe
from tests.support.conversations import user
from tests.support.measuring import command as command
from tests.support.measuring import locker_case, write_lines
from tests.support.upstream import error
from tests.test_eval import BOOKING

KEY = "sk-canary-key-for-the-evaluation"


@pytest.fixture(autouse=True)
def reader(upstream, monkeypatch):
    """A model that knows the code exactly when its prompt holds it."""
    upstream.on_chat = lambda _, seen: "It is zk-48213." if "ZK-48213" in seen.text else "I don't know."
    monkeypatch.setattr(live, "_RETRY_SECONDS", (0, 0))


@pytest.fixture
def arguments(tmp_path):
    file = write_lines(tmp_path / "cases.jsonl", [locker_case(seed=seed) for seed in range(3)])
    return "eval", file, "--model", "m", "--budget", 1500, "--json"


async def test_answers_are_scored_and_the_model_writes_the_summaries(command, upstream, arguments):
    run = await command(*arguments, "--mode", "sliding,summary")
    sliding, summary = run.modes["sliding"], run.modes["summary"]
    assert (sliding["score"], summary["score"]) == (0, 1)
    assert 0 < summary["score_interval"][0] < 1
    assert len(upstream.chats) == 6, "only the questions are asked"
    assert "Summary number" in upstream.last.text and summary["own_calls_cost"] > 0 == sliding["own_calls_cost"]
    assert "12 of 12" in run.err


async def test_a_stopped_run_resumes_without_asking_again(command, upstream, arguments, tmp_path):
    arguments, answer = (*arguments, "--mode", "summary"), upstream.on_chat
    upstream.on_chat = lambda *asked: error("overloaded", 503) if len(upstream.chats) > 2 else answer(*asked)
    stopped = await command(*arguments)
    assert stopped.code == 2 and "overloaded" in stopped.err and "resumes" in stopped.err
    with (tmp_path / "eval-report/replies.jsonl").open("ab") as journal:
        journal.write(b'\n{"key": "half a li')

    upstream.on_chat, upstream.chats, summaries = answer, [], len(upstream.own_calls)
    resumed = await command(*arguments)
    assert (len(upstream.chats), len(upstream.own_calls)) == (1, summaries)
    assert (await command(*arguments)).modes == resumed.modes and len(upstream.chats) == 1
    assert resumed.modes["summary"]["score"] == 1 and resumed.modes["summary"]["own_calls_cost"] > 0
    await command(*arguments, "--fresh")
    assert len(upstream.chats) == 4


async def test_a_passing_error_is_retried_and_a_refused_prompt_scores_nothing(command, upstream, arguments):
    answer, upstream.window = upstream.on_chat, 2000
    upstream.on_chat = lambda *asked: error("slow down", 429) if len(upstream.chats) == 1 else answer(*asked)
    modes = (await command(*arguments, "--mode", "layered,off")).modes
    assert [(row["score"], row["refused"]) for row in modes.values()] == [(1, 0), (0, 3)]
    assert "Every question was refused" in (await command(*arguments, "--mode", "off")).err


async def test_a_summariser_that_hangs_is_reported_and_the_run_goes_on(command, upstream, arguments, tmp_path):
    (tmp_path / "settings.yaml").write_text("summary: {timeout: 0.05}")
    upstream.on_own_call = lambda *_: asyncio.Event().wait()
    run = await command(*arguments, "--mode", "summary", "--limit", 1, "--config", "settings.yaml")
    assert run.modes["summary"]["score"] == 1
    assert any("no answer in 0.05 s" in note for note in run.json["notes"])


async def test_the_key_is_sent_and_never_stored(command, upstream, arguments, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    await command(*arguments, "--mode", "off", "--out", "first")
    assert "Authorization" not in upstream.last.headers, "OpenAI's key goes to no one else unless it is named"

    upstream.on_chat = upstream.on_own_call = lambda _, seen: f"You sent {seen.headers['Authorization']}"
    arguments = (*arguments, "--mode", "summary", "--key-env", "OPENAI_API_KEY")
    run = await command(*arguments)
    assert upstream.last.headers["Authorization"] == upstream.own_calls[0].headers["Authorization"] == f"Bearer {KEY}"
    upstream.on_own_call = lambda *_: error(f"Incorrect key {KEY}", 401)
    refused = await command(*arguments, "--fresh")
    assert refused.code == 2 and "CONTEXT_GATEWAY_API_KEY" in refused.err
    stored = [path.read_text(encoding="utf-8") for path in (tmp_path / "eval-report").iterdir()]
    assert len(stored) == 3 and all(KEY not in text for text in (*stored, run.out, refused.err))


async def test_the_model_is_the_extractor(command, upstream, tmp_path):
    updates = iter(["not JSON", json.dumps({"status": "active", "slots": {"people": "Two", "time": "10 am"}})])
    upstream.on_own_call = lambda *_: next(updates, '{"status": "active", "slots": {"time": "afternoon"}}')
    run = await command(
        "eval", write_lines(tmp_path / "t.jsonl", [BOOKING]), "--mode", "task", "--model", "m", "--json"
    )
    assert [item["score"] for item in run.json["items"]["task"]] == [0, pytest.approx(1 / 3), 1]
    assert run.modes["task"]["task_state"]["stale_values"] == 1
    assert not any("plumbing" in note for note in run.json["notes"])


async def test_a_responses_request_is_asked_in_its_own_format(command, upstream, tmp_path):
    case = {"input": [user("The code is ZK-48213. What is it?")], "answer": "ZK-48213"}
    run = await command("eval", write_lines(tmp_path / "r.jsonl", [case]), "--mode", "auto", "--model", "m", "--json")
    assert run.modes["auto"]["score"] == 1 and upstream.last.path == "/v1/responses"


@pytest.mark.parametrize(
    ("labels", "answer", "score"),
    [
        ({"points": [["15"]]}, "It costs 150, or 1.15 each.", 0),
        ({"points": [["4200"], ["art"]]}, "Start with €4,200.", 0.5),
        ({"points": [["4月26"], ["Friday", "周五"]]}, "是 **４ 月 26** 日，周五。", 1),
        ({"points": [["Friday"]], "avoid": ["Monday"]}, "Monday or Friday", 0),
        ({"answers": ["7 May 2023", "last spring"]}, "In May 2023.", 2 / 3),
        ({"answers": ["建筑工人"]}, "他是一名建筑工人。", 1),
        ({}, "Anything", None),
    ],
)
def test_answer_scores(labels, answer, score):
    empty = {name: [] for name in ("evidence", "points", "avoid", "answers", "docs", "wrong_docs")}
    assert answer_score(Probe("?", True, "", switch=None, **empty | labels), answer) == score


def test_the_interval_is_wilsons():
    assert interval([1] * 8 + [0] * 2 + [None]) == pytest.approx((0.490, 0.943), abs=0.001)
