"""The HTML reports of `replay` and `tune`."""

import json
from pathlib import Path

from tests.support.measuring import command as command
from tests.support.measuring import locker_case, write_lines


async def test_replay_and_tune_write_a_report_as_eval_does(command, tmp_path):
    cases = write_lines(tmp_path / "<b>cases.jsonl", [locker_case()])
    replayed = await command("replay", cases, "--mode", "sliding,layered", "--budget", 1000)
    page = Path("replay-report/report.html").read_text()
    assert "replay-report/report.html" in replayed.out and "<b>" not in page
    for row in json.loads(Path("replay-report/results.json").read_text())["modes"]:
        assert f"<td>{row['mode']}</td><td>{row['tokens']:,}</td>" in page
    tuned = await command("tune", cases, "--budgets", "1000,2000", "--out", "there", "--json")
    page = Path("there/report.html").read_text()
    assert "extends: layered" in page and "(chosen)" in page
    assert json.loads(Path("there/results.json").read_text()) == tuned.json


async def test_a_folder_that_cannot_be_written_is_an_error_only_if_it_was_named(command, tmp_path):
    cases = write_lines(tmp_path / "cases.jsonl", [locker_case(2)])
    Path("replay-report").touch()
    unnamed = await command("replay", cases, "--mode", "sliding")
    assert unnamed.code == 0 and "sliding" in unnamed.out and "Cannot write" in unnamed.out
    named = await command("replay", cases, "--mode", "sliding", "--out", "replay-report")
    assert named.code == 2 and "Choose another --out" in named.err
