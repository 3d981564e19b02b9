"""What `eval` runs, prints and writes."""

import sys
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from gateway.cli import display
from gateway.cli.runs import RESULTS, Run, print_lines, print_tables, progress, steps, write_report, writing_to
from gateway.errors import UsageError
from gateway.evaluation.live import Journal, open_live
from gateway.evaluation.report import render_report
from gateway.evaluation.results import Gates, read_baseline, results_of, tables
from gateway.evaluation.suite import Suite
from gateway.evaluation.tally import Tally
from middleware.codec import Json
from middleware.routing.modes import AUTO

_REPLIES = "replies.jsonl"
_OLDER_BASELINE = (
    "The baseline was measured without `quotes` and `rubric`, and so was this run. "
    "To use them, make a new one from a run without --baseline."
)


@dataclass(frozen=True)
class Asking:
    model: str
    key_variable: str | None
    concurrency: int
    fresh: bool
    judge: str


async def show_evaluation(
    run: Run, suite: Suite, asking: Asking | None, out: Path, gates: Gates, baseline: Path | None
) -> bool:
    """Whether every check passed."""
    modes = run.modes(("off", "sliding", *suite.suited_modes(run.searches(suite)), AUTO, *run.config.settings.modes))
    if gates.min_score is not None and not asking:
        raise UsageError("--min-score needs --model: without one there are no answers to score.")
    as_written = suite
    if baseline:
        if baseline.resolve() == (out / RESULTS).resolve():
            raise UsageError(f"This run would overwrite its baseline. Copy {baseline} elsewhere, or change --out.")
        earlier, suite = read_baseline(baseline, suite, modes)
        gates = replace(gates, baseline=earlier)
    with writing_to(out):
        results = await _measure(run, suite, asking, out, modes)
    results["notes"] += [] if suite is as_written else [_OLDER_BASELINE]
    results["failures"] = gates.failures(results)
    written = write_report(out, results, render_report(results))

    if run.as_json:
        display.print_json(results)
    else:
        budget = f" Budget: {results['budget']:,} tokens." if results["budget"] else ""
        cases = f" Cases: {scored:,}." if (scored := len(results["items"][modes[0]])) else ""
        print_lines([f"Conversations: {len(suite.cases):,}.{cases}{budget}"])
        print_tables(tables(results), [*results["notes"], written])
    for failure in results["failures"]:
        print(f"Failed: {display.plain(failure)}", file=sys.stderr)
    return not results["failures"]


async def _measure(run: Run, suite: Suite, asking: Asking | None, out: Path, modes: list[str]) -> Json:
    tallies, live = [Tally(mode, run.budget or suite.budget) for mode in modes], None
    async with AsyncExitStack() as stack:
        if asking:
            journal = Journal(out / _REPLIES, asking.fresh)
            live = await stack.enter_async_context(open_live(run.config, asking.model, asking.key_variable, journal))
        bench = await stack.enter_async_context(run.bench(suite, live))
        if asking:
            bench.concurrency, bench.judge = asking.concurrency, asking.judge
        with progress("Evaluating", steps(suite) * len(modes), logged=bool(asking)) as advance:
            for tally in tallies:
                await bench.run(suite.cases, tally, advance)
    asked = [item for tally in tallies for item in tally.items if item.refusal or item.answer is not None]
    if asked and all(item.refusal for item in asked):
        raise UsageError(f"Every question was refused, the first because {display.plain(asked[0].refusal)}")
    causes = [item.no_verdict for item in asked if item.no_verdict]
    if causes and not any(item.judged for item in asked):
        raise UsageError(f"The judge gave no verdict: {display.plain(causes[0])}. Name another model with --judge.")
    results = results_of(suite, tallies, live.model if live else None, bench.judge)
    if live and live.reused:
        results["notes"].append(f"Replies reused from {out / _REPLIES}: {len(live.reused):,}. --fresh asks again.")
    return results
