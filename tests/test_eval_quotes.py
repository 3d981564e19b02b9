"""`quotes` and `rubric` in cases, and the baselines and journals that were saved before them."""

import json

import pytest

from gateway.evaluation import live
from gateway.evaluation.cases import read_suite
from gateway.upstream.model_calls import Question
from tests.support.conversations import assistant, chat, user
from tests.support.measuring import CODE, locker_case, write_lines
from tests.support.measuring import command as command
from tests.support.upstream import error

LATEST = "The gate opens at nine."
RUBRIC = ["States the code", "Names the gym"]
SMALL = ("--budget", 1500, "--json")


def half_kept(*more):
    """A window keeps one of the two quotes, and not the evidence message."""
    messages = [user(CODE), assistant("Noted."), *chat(40), user(f"Mind you: {LATEST}"), assistant("Right.")]
    asked = {"question": "Code and time?", "evidence": [0], "quotes": ["code is ZK-48213", LATEST]}
    return {"messages": messages, "questions": [asked, *more]}


async def test_kept_is_the_share_of_quotes_and_a_question_with_none_is_not_scored(command, tmp_path):
    unquoted = {"question": "Sum up.", "evidence": [0], "answer": "A locker", "quotes": []}
    file = write_lines(tmp_path / "c.jsonl", [half_kept(unquoted), locker_case()])
    run = await command("eval", file, "--mode", "sliding,off", *SMALL)
    assert [item["kept"] for item in run.json["items"]["sliding"]] == [0.5, None, None]
    assert run.modes["off"]["kept"] == 1
    assert any("which it leaves out: 2" in note for note in run.json["notes"])
    tuned = await command("tune", file, "--extends", "sliding", "--budgets", "1000", "--json")
    assert tuned.json["chosen"]["quality"] == 0.5


async def test_a_quote_may_be_typed_with_plain_spaces_and_apostrophes(command, tmp_path):
    case = {"messages": [user("Mind, I can’t eat\u00a0shellfish.")], "quotes": "I can't eat shellfish"}
    file = write_lines(tmp_path / "c.jsonl", [case])
    assert (await command("eval", file, "--mode", "off", *SMALL)).modes["off"]["kept"] == 1


async def test_empty_quotes_alone_leave_a_set_to_its_evidence(command, tmp_path):
    file = write_lines(tmp_path / "c.jsonl", [locker_case(quotes=[])])
    assert (await command("eval", file, "--mode", "off", *SMALL)).modes["off"]["kept"] == 1


async def test_replay_scores_quotes_and_bills_only_the_conversation(command, tmp_path):
    case = half_kept({"question": "Never read", "evidence": [999]})
    quoted = write_lines(tmp_path / "quoted.jsonl", [case])
    bare = write_lines(tmp_path / "bare.jsonl", [case["messages"]])
    rows = [(await command("replay", file, "--mode", "sliding", *SMALL)).modes["sliding"] for file in (quoted, bare)]
    assert rows[0] == {**rows[1], "kept": 0.5}
    assert "50.0%" in (await command("replay", quoted, "--mode", "sliding", "--budget", 1500)).out


@pytest.mark.parametrize("name", ["eval", "replay", "tune"])
@pytest.mark.parametrize(("quotes", "cause"), [(["ZK-0"], "the quote 'ZK-0' is in none"), ([1], "quotes[0]")])
async def test_a_wrong_quote_is_named(command, tmp_path, name, quotes, cause):
    refused = await command(name, write_lines(tmp_path / "c.jsonl", [locker_case(quotes=quotes)]))
    assert refused.code == 2 and "line 1" in refused.err and cause in refused.err


async def test_a_baseline_from_before_quotes_were_read_is_compared_like_with_like(command, tmp_path):
    case, arguments = half_kept(), ("eval", tmp_path / "c.jsonl", "--mode", "sliding", *SMALL)
    quotes = case["questions"][0].pop("quotes")
    write_lines(arguments[1], [case])
    await command(*arguments, "--out", "old")
    case["questions"][0]["quotes"] = quotes
    write_lines(arguments[1], [case])
    run = await command(*arguments, "--baseline", "old/results.json")
    assert (run.code, run.modes["sliding"]["kept"]) == (0, 0)
    assert any("without `quotes`" in note for note in run.json["notes"])

    await command(*arguments, "--out", "new")
    assert (await command(*arguments, "--baseline", "new/results.json")).modes["sliding"]["kept"] == 0.5
    quotes.pop()
    write_lines(arguments[1], [case])
    assert "other cases" in (await command(*arguments, "--baseline", "new/results.json")).err


def test_the_keys_of_saved_baselines_and_journals_stay_as_released():
    assert read_suite("example").digest == "0d193dd6400993f06d575a1953828d9b"
    assert live._signature(Question("summary", "Sum up.", "你", 500)) == (
        b"Question(purpose='summary', instruction='Sum up.', material='\\u4f60', reply_tokens=500, model=None, "
        b"timeout=60, extra={})"
    )


@pytest.fixture
def judged(command, upstream, tmp_path, monkeypatch):
    upstream.on_chat = lambda _, seen: "It is zk-48213." if "ZK-48213" in seen.text else "I don't know."
    upstream.on_own_call = lambda _, seen: "By [1]:\n```json\n[1, 0.5]\n```" if "zk-48213" in seen.text else "[0, 0]"
    monkeypatch.setattr(live, "_RETRY_SECONDS", (0, 0))

    async def run(*options, **labels):
        file = write_lines(tmp_path / "c.jsonl", [locker_case(rubric=RUBRIC, **labels)])
        return await command("eval", file, "--model", "m", "--mode", "off,sliding", *SMALL, *options)

    return run


async def test_a_judge_scores_by_the_rubric_once_and_outside_the_bill(judged, upstream):
    run = await judged("--judge", "wise")
    assert [(row["score"], row["own_calls_cost"]) for row in run.modes.values()] == [(0.75, 0), (0, 0)]
    assert run.json["judge"] == "wise" and [seen.body["model"] for seen in upstream.chats] == ["m", "m"]
    seen = upstream.own_calls[0]
    assert (seen.body["model"], seen.headers["X-Context-Purpose"]) == ("wise", "judge")
    assert "2. Names the gym" in seen.text and CODE not in seen.text
    assert (await judged("--judge", "wise")).modes == run.modes and len(upstream.own_calls) == 2
    await judged()
    assert [seen.body["model"] for seen in upstream.own_calls[2:]] == ["m", "m"] and len(upstream.chats) == 2


async def test_what_must_be_avoided_or_was_refused_scores_nothing_without_a_judge(judged, upstream):
    upstream.window = 2000
    assert [row["score"] for row in (await judged(avoid="know")).modes.values()] == [0, 0]
    assert not upstream.own_calls


@pytest.mark.parametrize("reply", ["Looks good.", "[1]", "[7, 9]", json.dumps(["yes", "no"])])
async def test_an_unreadable_verdict_is_no_score_and_is_asked_for_again(judged, upstream, reply):
    sound, upstream.on_own_call = upstream.on_own_call, lambda *_: reply
    assert "The judge gave no verdict" in (await judged()).err
    upstream.on_own_call = lambda _, seen: reply if "zk-48213" in seen.text else "[0, 0]"
    run = await judged()
    assert [row["score"] for row in run.modes.values()] == [None, 0]
    assert any("no verdict, and so no score: 1" in note for note in run.json["notes"])
    upstream.on_own_call = sound
    assert (await judged()).modes["off"]["score"] == 0.75


async def test_a_judge_that_is_down_stops_the_run_and_one_needs_answers(judged, command, upstream):
    upstream.on_own_call = lambda *_: error("no such model", 404)
    assert "stopped at a call to wise" in (await judged("--judge", "wise")).err
    assert "--judge needs --model" in (await command("eval", "example", "--judge", "wise")).err
