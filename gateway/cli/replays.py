"""What `replay` and `export-cases` run and print."""

import sys
from pathlib import Path

from gateway.cli import display
from gateway.cli.runs import Run, offer_report, print_lines, print_tables, progress, steps
from gateway.config import Config
from gateway.engine.services import open_database
from gateway.errors import UsageError
from gateway.evaluation.cases import read_suite
from gateway.evaluation.logged import as_case, logged_conversations, replay_logged
from gateway.evaluation.report import render_page
from gateway.evaluation.results import PLACEHOLDER, traffic_notes, traffic_table
from gateway.evaluation.tally import Tally
from gateway.reports.queries import LogFilter, badly_rated
from middleware.codec import dumps

_LOGGED_REQUESTS = 1000


async def show_replay(run: Run, file: str | None, which: LogFilter, limit: int | None, out: Path | None = None) -> None:
    tallies = [Tally(mode, run.budget) for mode in run.modes(mode.name for mode in run.config.modes)]
    quoted = False
    if file is None:
        await _replay_log(run, which, limit or _LOGGED_REQUESTS, tallies)
    elif which.conditions():
        raise UsageError("--session and --tenant choose among logged requests; they do not apply to a file.")
    else:
        suite = read_suite(file, labelled=False).first(limit, None)
        quoted = bool(suite.questions)
        async with run.bench(suite) as bench:
            with progress("Replaying", steps(suite) * len(tallies)) as advance:
                for tally in tallies:
                    await bench.run(suite.cases, tally, advance)
    modes = [tally.traffic() | ({"kept": tally.quality()["kept"]} if quoted else {}) for tally in tallies]
    conversations = len(tallies[0].bills)
    notes = [PLACEHOLDER, *traffic_notes(modes)]
    results = {"conversations": conversations, "notes": notes, "modes": modes}
    about = [f"Conversations: {conversations:,}", f"Requests: {modes[0]['requests']:,}"]
    about.append(f"Tokens untouched: {modes[0]['untouched_tokens']:,}")
    page = render_page(
        f"Replay of {file or 'the logged traffic'}", about, modes, [traffic_table("Modes", modes)], notes
    )
    written = offer_report(out, "replay-report", results, page)
    if run.as_json:
        return display.print_json(results)
    print_lines([". ".join(about) + "."])
    return print_tables([traffic_table("", modes)], [*notes, written])


async def _replay_log(run: Run, which: LogFilter, limit: int, tallies: list[Tally]) -> None:
    async with open_database(run.config, create=False) as database, run.bench(None) as bench:
        if not (conversations := await logged_conversations(database, which, limit)):
            raise UsageError(
                f"{database.name} has no {'matching ' if which.conditions() else ''}answered request with a stored "
                "prompt. Send some traffic with `log.content` on, or name a file: context-gateway replay example"
            )
        with progress("Replaying", sum(map(len, conversations))) as advance:
            for rows in conversations:
                await replay_logged(bench, database, rows, tallies, advance)


async def print_cases(config: Config, limit: int | None) -> None:
    exported = 0
    async with open_database(config, create=False) as database:
        rated = await badly_rated(database, limit)
        for row in rated:
            if case := await as_case(database, row):
                sys.stdout.buffer.write(dumps(case) + b"\n")
                exported += 1
    sys.stdout.flush()
    lost = (
        f" Left out, since the log holds no prompt for them: {len(rated) - exported}." if exported < len(rated) else ""
    )
    advice = " Fill in each one's `points` or `evidence`, then run `eval` on the file." if exported else ""
    print(f"Requests with bad feedback exported: {exported}.{lost}{advice}", file=sys.stderr)
