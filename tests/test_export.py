"""`logs`, `stats` and `delete` on the command line, and the same exports from /admin/logs."""

import asyncio
import csv
import io
import json

import openai
import pytest
from typer.testing import CliRunner

from gateway.cli import app
from gateway.reports import queries
from tests.support.conversations import chat, user
from tests.support.upstream import error
from tests.test_admin_totals import PRICES, SLIDES, converse
from tests.test_feedback import OTHER_KEY, ask, rate


@pytest.fixture
def run(db):
    async def run_command(*arguments, **options):
        return await asyncio.to_thread(CliRunner().invoke, app, [*map(str, arguments), "--db", db], **options)

    return run_command


@pytest.mark.storage
async def test_each_filter_finds_its_requests(gateway, upstream, run):
    await rate(gateway, await ask(gateway, "退款 100% Now", session="s", mode="sliding"), "bad")
    await ask(gateway, "1000 items", model="other", key=OTHER_KEY)
    upstream.on_chat = lambda request, seen: error("Slow down", 429)
    with pytest.raises(openai.RateLimitError):
        await ask(gateway, "refused")
    rows = await gateway.logs()
    expected = {
        **{flags: [0] for flags in ("--session s", "--mode Sliding", "--feedback bad", "--search 退款", "--search 0%")},
        **{flags: [1] for flags in ("--model other", f"--tenant {rows[1]['tenant']}", "--search ITEMS")},
        **{flags: [2] for flags in ("--status 429", "--status error", "--search slow", "--limit 1")},
        "--status ok --since 1h": [1, 0],
        "--until 2020-01-01T00:00+08:00": [],
    }
    for flags, places in expected.items():
        found = json.loads((await run("logs", "--json", *flags.split(), env={"CONTEXT_GATEWAY_MODE": "rag"})).stdout)
        assert [row["request_id"] for row in found] == [rows[place]["request_id"] for place in places], flags
    assert "`since` must be an age" in str((await run("logs", "--since", "01/02/2026")).exception)


async def test_csv_opens_in_a_spreadsheet_with_text_as_text(gateway, run, tmp_path):
    formulas = ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " =1", "＝1"]
    plain = ['他说 "好",\n然后走了', "a;=1"]
    for text in (*formulas, *plain):
        await rate(gateway, await ask(gateway, text, session="=A1"), -1, comment="=B2")
    await run("logs", "--output", tmp_path / "out.CSV")
    data = (tmp_path / "out.CSV").read_bytes()
    assert data.startswith(b"\xef\xbb\xbf")
    assert data.decode() == await (await gateway.admin("GET", "/admin/logs?format=csv")).text()
    rows = list(csv.DictReader(io.StringIO(data.decode("utf-8-sig"), newline="")))[::-1]
    assert [row["question"] for row in rows] == [*(f"'{text}" for text in formulas), *plain]
    assert {(row["session_id"], row["comment"], row["rating"]) for row in rows} == {("'=A1", "'=B2", "-1")}


@pytest.mark.storage
async def test_jsonl_has_every_row_across_pages_and_with_full_both_prompts(gateway, upstream, run, monkeypatch):
    monkeypatch.setattr(queries, "_PAGE", 2)
    for number in range(4):
        await ask(gateway, f"line\u2028{number}")
    history = [*chat(40), user("And now?")]
    await gateway.chat(history, "sliding", 800)
    ids = [row["request_id"] for row in await gateway.logs()][::-1]
    for flags, count in ((["--full"], 5), (["--limit", 3], 3), (["--limit", 4], 4)):
        rows = list(map(json.loads, (await run("logs", "--format", "jsonl", *flags)).stdout.splitlines()))
        assert [row["request_id"] for row in rows] == ids[:count]
    last = json.loads((await run("logs", "--json", "--full")).stdout)[0]
    assert (last["original"]["messages"], last["request"], last["answer"]) == (history, upstream.last.body, "OK.")


async def test_an_export_that_cannot_be_made_touches_no_file(gateway, run, db, tmp_path):
    (kept := tmp_path / "out.xlsx").write_text("kept")
    assert "must be json, jsonl or csv" in str((await run("logs", "--output", kept)).exception)
    assert "the database itself" in str((await run("logs", "--format", "csv", "--output", db)).exception)
    assert "Cannot write" in str((await run("logs", "--output", tmp_path / "no" / "a.csv")).exception)
    assert kept.read_text() == "kept"


async def test_stats_shows_a_loss_estimates_shadow_traffic_and_dropped_rows(start, run):
    gateway = await start(models=PRICES, modes={"slide": {"extends": "sliding", "layers": {"recent": SLIDES}}})
    assert "No requests are logged yet" in (await run("stats")).stdout
    await converse(gateway, 24, mode="slide")
    await converse(await start(shadow=True), 2, seed=1)
    gateway.services.writer._drop()
    await gateway.settle()
    live, shadow = (await run("stats")).stdout.split("Shadow:")
    assert all(words in live for words in ("24 served", "lost $", "% loss", "planned cut"))
    assert "~" not in live
    assert all(words in shadow for words in ("2 served", "~ Estimated", "1 log rows were dropped"))
    assert (
        json.loads((await run("stats", "--json")).stdout) == await (await gateway.admin("GET", "/admin/stats")).json()
    )


async def test_delete_asks_first_and_names_what_it_cannot_find(gateway, run):
    await ask(gateway, session="s")
    await ask(gateway, key=OTHER_KEY)
    assert (await run("delete", "session", "s", input="n\n")).exit_code == 1
    assert "Deleted 1 request" in (await run("delete", "session", "s", "--yes")).stdout
    [left] = await gateway.logs()
    assert "Nothing is stored" in str((await run("delete", "tenant", "mistyped", "--yes")).exception)
    await run("delete", "tenant", left["tenant"], input="y\n")
    assert await gateway.logs() == []
