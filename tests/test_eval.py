"""`eval` with no model."""

import json
import shutil
from html.parser import HTMLParser

import pytest
from rich.console import Console

from gateway.cli import display
from gateway.evaluation import slots
from tests.support.conversations import assistant, calls, chat, result, system, tool_loop, user
from tests.support.measuring import command as command
from tests.support.measuring import locker_case, write_lines

BOOKING = {
    "messages": [
        user("A table for two at 10 am."),
        assistant("Inside or outside?"),
        user("Outside. No, make it the afternoon."),
        assistant("Done."),
        user("Any seat will do, in fact."),
    ],
    "states": {
        "0": {"people": "two", "time": "10 am"},
        "2": {"people": "two", "time": "afternoon", "seat": "outside"},
        "4": {"people": "two", "time": "afternoon"},
    },
}


async def test_the_shipped_cases_tell_the_modes_apart(command, upstream, tmp_path):
    shown = await command("eval", "example")
    results = json.loads((tmp_path / "eval-report/results.json").read_text(encoding="utf-8"))
    modes = {row["mode"]: row for row in results["modes"]}
    assert shown.code == 0 and "layered" in shown.out
    assert len(results["items"]["off"]) >= 50
    assert modes["layered"]["kept"] > modes["sliding"]["kept"] + 0.2
    assert modes["rag"]["categories"]["retrieval"]["kept"] > 0.5 > modes["off"]["categories"]["retrieval"]["kept"]
    assert modes["layered"]["largest_prompt"] <= results["budget"] < modes["off"]["largest_prompt"]
    assert not (upstream.chats or upstream.own_calls or upstream.others)


async def test_a_narrow_terminal_cuts_no_figure(command, tmp_path, monkeypatch):
    monkeypatch.setattr(display, "console", lambda: Console(width=40, markup=False))
    shown = await command("eval", write_lines(tmp_path / "c.jsonl", [locker_case()]), "--mode", "off", "--budget", 900)
    assert all(text in shown.out for text in ("100.0% (21-100)", "Facts kept", "Of budget", "1.00"))


async def test_evidence_is_the_share_of_its_messages_in_the_prompt(command, tmp_path):
    messages = locker_case()["messages"]
    questions = [
        {"question": "What is my locker code?", "answer": "ZK-48213", "evidence": [1], "category": "old"},
        {"question": "And the rest?", "answer": 7, "evidence": [1, len(messages) - 1], "category": "both"},
    ]
    file = write_lines(tmp_path / "memory.jsonl", [{"messages": messages, "questions": questions}])
    modes = (await command("eval", file, "--budget", 1500, "--json")).modes
    assert {name: row["kept"] for name, row in modes["sliding"]["categories"].items()} == {"old": 0, "both": 0.5}
    assert modes["off"]["kept"] == modes["layered"]["categories"]["old"]["kept"] == 1
    assert modes["sliding"]["budget_use"] <= 1 < modes["off"]["budget_use"]


async def test_an_agent_run_is_scored_by_what_it_went_on_to_use(command, tmp_path):
    found = [calls("a"), result("a", "The fault is in src/billing/tax_rules.py")]
    run = [system(), user("Fix it."), *found, *tool_loop(20), assistant("I changed src/billing/tax_rules.py")]
    modes = (await command("eval", write_lines(tmp_path / "runs.jsonl", [run]), "--budget", 1500, "--json")).modes
    assert (modes["off"]["kept"], modes["sliding"]["kept"]) == (1, 0)
    assert "agent" in modes


DOCUMENTS = [
    {"id": "refunds", "title": "Refunds", "text": "A refund reaches your card within five days."},
    {"id": 7, "title": "营业时间", "text": "门店周末晚上十点关门。"},
    {"id": "parking", "title": None, "text": "Parking is free for two hours."},
]


async def test_documents_beside_the_questions_are_searched_and_leave_nothing_behind(command, tmp_path):
    write_lines(tmp_path / "shop.docs.jsonl", DOCUMENTS)
    questions = [
        {"messages": [user("When does a refund reach my card?")], "docs": ["refunds", "parking"], "answers": ["five"]},
        {"question": "门店周末几点关门？", "docs": [7], "wrong_docs": ["refunds"]},
        {"question": "Is parking free?", "docs": ["parking"], "wrong_docs": ["parking"]},
    ]
    run = await command("eval", write_lines(tmp_path / "shop.questions.jsonl", questions), "--json")
    assert [item["kept"] for item in run.json["items"]["rag"]] == [0.5, 1, 1]
    assert (run.modes["off"]["kept"], run.modes["rag"]["wrong_passages"]) == (0, 0.5)
    assert not list(tmp_path.glob("*.db"))
    write_lines(tmp_path / "shop.docs.jsonl", DOCUMENTS[1:])
    assert "line 1: the documents file has no id 'refunds'" in (await command("eval", "shop.questions.jsonl")).err


@pytest.mark.storage
async def test_the_operators_own_collection_can_be_searched(command, tmp_path, db):
    (tmp_path / "refunds.md").write_text(DOCUMENTS[0]["text"])
    assert (await command("kb", "add", "refunds.md", "--collection", "help", "--db", db)).code == 0
    file = write_lines(tmp_path / "c.jsonl", [{"question": "When does a refund reach my card?", "docs": "refunds.md"}])
    run = await command("eval", file, "--mode", "rag", "--collection", "help", "--db", db, "--json")
    assert run.modes["rag"]["kept"] == 1


async def test_task_states_are_checked_and_called_plumbing(command, tmp_path):
    file = write_lines(tmp_path / "tables.jsonl", [BOOKING])
    described = {name: {"description": name} for name in ("people", "time", "seat")}
    (tmp_path / "tables.schema.json").write_text(json.dumps({"slots": described}))
    state = (await command("eval", file, "--json")).modes["task"]["task_state"]
    assert (state["slots"], state["slot_recall"], state["exact_turns"], state["stale_values"]) == (7, 1, 1, 0)
    assert "tests the plumbing, not a model" in (await command("eval", file)).out

    del described["seat"]
    (tmp_path / "tables.schema.json").write_text(json.dumps({"slots": described}))
    refused = await command("eval", file, "--json")
    assert refused.modes["task"]["task_state"]["slot_recall"] < 1
    assert any("breaks the schema" in note for note in refused.json["notes"])


async def test_a_replaced_value_shown_as_current_is_caught(command, tmp_path, monkeypatch):
    first = BOOKING["states"]["0"]
    monkeypatch.setattr(slots.LabelExtractor, "expect", lambda self, _: setattr(self, "_labels", first))
    state = (await command("eval", write_lines(tmp_path / "t.jsonl", [BOOKING]), "--json")).modes["task"]["task_state"]
    assert state["stale_values"] == 2


async def test_topic_switches_get_precision_and_recall(command, tmp_path):
    messages = [user("How do I get a refund?"), assistant("From the order page.")]
    for text in ("And how long does that refund take?", "Different question: when do you close?", "And is it so?"):
        messages += [user(text), assistant("Let me see.")]
    file = write_lines(tmp_path / "topics.jsonl", [{"messages": messages, "switches": [4, 6]}])
    topics = (await command("eval", file, "--mode", "off", "--json")).json["topics"]
    assert topics == {"turns": 3, "precision": 1, "recall": 0.5, "false_switches": 0}


async def test_a_regression_fails_the_job(command, tmp_path):
    file, settings = write_lines(tmp_path / "cases.jsonl", [locker_case()]), tmp_path / "settings.yaml"
    settings.write_text("modes: {support: {extends: layered}}")
    arguments = ("eval", file, "--mode", "support", "--budget", 1500, "--config", settings)
    assert (await command(*arguments, "--min-kept", 0.9)).code == 0
    assert "overwrite its baseline" in (await command(*arguments, "--baseline", "eval-report/results.json")).err
    shutil.copy("eval-report/results.json", "baseline.json")
    assert (await command(*arguments, "--baseline", "baseline.json", "--tolerance", 0)).code == 0
    assert "support: bill is" in (await command(*arguments, "--max-bill", 0.01)).err

    settings.write_text("modes: {support: {extends: sliding}}")
    for check in (("--baseline", "baseline.json"), ("--min-kept", 0.9)):
        failed = await command(*arguments, *check)
        assert failed.code == 1 and "support: kept is 0.000" in failed.err
    assert "Failed checks" in (tmp_path / "eval-report/report.html").read_text(encoding="utf-8")


async def test_a_check_that_cannot_be_made_does_not_pass(command, tmp_path):
    file = write_lines(tmp_path / "cases.jsonl", [chat(2)])
    unlabelled = await command("eval", file, "--mode", "off", "--min-kept", 0.5, "--out", "first")
    assert unlabelled.code == 1 and "no figure for kept" in unlabelled.err
    assert "and so no score: 1" in unlabelled.out
    assert "needs --model" in (await command("eval", file, "--min-score", 0.5)).err
    baseline = ("--baseline", "first/results.json")
    assert "none of this run's modes" in (await command("eval", file, "--mode", "auto", *baseline)).err
    assert "other cases" in (await command("eval", write_lines(file, [chat(3)]), *baseline)).err


async def test_the_report_fetches_nothing_and_case_text_stays_text(command, upstream, tmp_path):
    hostile = '</summary><script>alert(1)</script><img src=x onerror="alert(2)">{{ 7 * 7 }}[red]\x1b[2J \ud83d'
    labels = {"id": hostile, "question": hostile, "points": [hostile], "category": hostile}
    file = tmp_path / "<b>.jsonl"
    file.write_text(json.dumps([locker_case(1, **labels), locker_case(1, category="plain")]))
    upstream.on_chat = lambda *_: hostile[:-1]
    upstream.strict = False
    shown = await command("eval", file, "--mode", "off", "--model", "m")
    assert shown.code == 0 and "\x1b" not in shown.out and "[red]" in shown.out

    tags, attributes, texts, page = set(), set(), [], HTMLParser()
    page.handle_starttag = lambda tag, given: (tags.add(tag), attributes.update(name for name, _ in given))
    page.handle_data = texts.append
    page.feed(source := (tmp_path / "eval-report/report.html").read_text(encoding="utf-8"))
    assert {"svg", "circle"} <= tags and tags.isdisjoint({"script", "img", "link", "b"})
    assert attributes.isdisjoint({"src", "href", "onerror"}) and "url(" not in source
    assert "".join(texts).count(hostile[:-1]) >= 5


GOOD = json.dumps(locker_case(1, question="储物柜密码是多少？\u2028"), ensure_ascii=False)


@pytest.mark.parametrize(
    "text",
    [
        f"\ufeff{GOOD}\r\n\r\n  \r\n{GOOD}\r\n",
        f"[{GOOD},{GOOD}]",
        f"[\n{GOOD},\n{GOOD}\n]\n",
        json.dumps([json.loads(GOOD)] * 2, indent=2),
    ],
    ids=["bom, crlf and blank lines", "array", "array by lines", "indented array"],
)
async def test_a_file_as_people_save_it_gives_the_same_result(command, tmp_path, text):
    file = tmp_path / "cases.jsonl"
    found = []
    for content in (f"{GOOD}\n{GOOD}", text):
        file.write_bytes(content.encode())
        found.append((await command("eval", file, "--mode", "off", "--json")).json)
    assert found[0] == found[1] and found[0]["conversations"] == 2


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (f"{GOOD}\n\n{GOOD[:-9]}\n{GOOD}", "line 3, column"),
        (f"{GOOD[:-1]}\n{GOOD}", "line 1, column"),
        (f"{GOOD}\n7", "line 2: expected an object"),
        ('{"conversations": []}', "the fields are conversations"),
        ('{"messages": [{"role": "human", "content": "Hi"}]}', "message 0 must be an object with a `role`"),
        (json.dumps(locker_case(1, evidence=[9])), "names message 9"),
        (json.dumps(locker_case(1, evidence=["never said"])), "is in none of the messages"),
        (json.dumps(locker_case(1, points={"a": 1})), "`points`"),
        (json.dumps(locker_case(1, question=None)), "give a `question`"),
        (json.dumps({**BOOKING, "states": {"1": {}}}), "`states` names message 1"),
        (" \n", "is empty"),
        (GOOD.replace("\u2028", "").encode("gbk"), "not UTF-8"),
    ],
    ids=lambda value: value if len(value) < 30 and isinstance(value, str) else "",
)
async def test_bad_input_is_named(command, tmp_path, content, message):
    (tmp_path / "cases.jsonl").write_bytes(content if isinstance(content, bytes) else content.encode())
    refused = await command("eval", "cases.jsonl")
    assert refused.code == 2 and message in refused.err
