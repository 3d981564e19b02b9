"""What `tune` runs and prints. Only the YAML goes to standard output, so that it can be redirected."""

import sys
from contextlib import redirect_stdout
from dataclasses import asdict, replace
from pathlib import Path

from gateway.cli import display
from gateway.cli.runs import Run, listed, offer_report, print_tables, progress, steps
from gateway.errors import UsageError
from gateway.evaluation import tuning
from gateway.evaluation.bench import changed
from gateway.evaluation.report import render_page
from gateway.evaluation.results import LOSS, PLACEHOLDER, Table, percent, ratio, whole
from gateway.evaluation.slots import PLUMBING
from gateway.evaluation.suite import Suite
from gateway.evaluation.tally import Tally
from gateway.evaluation.tuning import Trial
from gateway.upstream.tokenizers import load_tokenizer
from middleware.codec import Json
from middleware.routing.modes import AUTO, Mode

_SMALLEST_BUDGET = 500


async def show_tuning(
    run: Run,
    suite: Suite,
    extends: str | None,
    budgets: str | None,
    name: str,
    min_kept: float | None,
    out: Path | None = None,
) -> None:
    base = run.config.modes[extends or suite.suited_modes(run.searches(suite))[-1]]
    if base.name == AUTO or base.definition.untouched:
        raise UsageError(f"--extends: {base.name} has no layers to tune. Try layered, rag, agent or task.")
    if not name.strip() or ((taken := run.config.modes.find(name)) and _depends_on(run, base, taken)):
        raise UsageError(f"--name: {name!r} cannot name a mode that extends {base.name}. Choose a new name.")
    measured = _candidates(base, _budgets(budgets) if budgets else None, suite, run.searches(suite))
    measure = await _sweep(run, suite, base, measured)
    curve = tuning.frontier(measured)
    chosen = tuning.default_choice(measured) if min_kept is None else tuning.cheapest_keeping(measured, min_kept)
    if chosen is None:
        wanted, best = percent(min_kept or tuning.LEAST_SHARE), percent(max(item.quality for item in measured))
        advice = "Try larger --budgets, or accept less with --min-kept."
        raise UsageError(f"No candidate keeps {wanted}; the best keeps {best}. {advice}")

    about = f"{measure} {percent(chosen.quality)}, bill {ratio(chosen.bill)}, on {suite.name}"
    text = tuning.as_yaml(name, {"description": f"Tuned: {about}.", **chosen.definition(base)})
    notes = [PLACEHOLDER, *([PLUMBING] if base.layer("task") else []), *([LOSS] if round(chosen.bill, 2) > 1 else [])]
    if min_kept is None and chosen.quality < tuning.GOOD_SHARE:
        notes.append(f"Warning: no candidate keeps {percent(tuning.GOOD_SHARE)}. Try larger --budgets.")
    rows = [asdict(candidate) | {"on_curve": candidate in curve} for candidate in measured]
    results = {"extends": base.name, "measure": measure, "candidates": rows, "chosen": asdict(chosen)}
    results |= {"notes": notes, "yaml": text}
    table, dots = _shown(base, measure, measured, chosen)
    page = render_page(
        f"Tuning of {base.name} on {suite.name}", [f"Chosen: {about}"], dots, [table], notes, settings=text
    )
    written = offer_report(out, "tune-report", results, page)
    if run.as_json:
        return display.print_json(results)
    with redirect_stdout(sys.stderr):
        closing = f"Paste this into the settings, and ask for it with X-Context-Mode: {name}"
        print_tables([table], [*notes, written, closing])
    return print(text, end="")


def _shown(base: Mode, measure: str, measured: list[Trial], chosen: Trial) -> tuple[Table, list[Json]]:
    """The candidates as a table, and as the dots of a plot."""
    curve, cells, dots = tuning.frontier(measured), [], []
    for item in measured:
        mark = "chosen" if item is chosen else ("on the curve" if item in curve else "")
        cells.append([*map(whole, (item.budget, *item.limits.values())), percent(item.quality), ratio(item.bill), mark])
        label = f"{item.budget:,}{' (chosen)' if item is chosen else ''}" if mark else ""
        dots.append({"mode": label, "bill": item.bill, measure.replace(" ", "_"): item.quality})
    headings = ["Budget", *chosen.limits, measure.capitalize(), "Bill", ""]
    return Table(f"Layer limits for {base.name}, in tokens", headings, cells), dots


async def _sweep(run: Run, suite: Suite, base: Mode, measured: list[Trial]) -> str:
    """Fills in each candidate's bill and quality, and returns what the quality is."""
    modes = {f"candidate_{number}": candidate.definition(base) for number, candidate in enumerate(measured)}
    async with replace(run, config=changed(run.config, modes=modes)).bench(suite) as bench:
        with progress("Tuning", steps(suite) * len(modes)) as advance:
            for mode, candidate in zip(modes, measured, strict=True):
                tally = await bench.run(suite.cases, Tally(mode), advance)
                row = tally.traffic() | tally.quality()
                measure = "facts_kept" if row["kept"] is None else "kept"
                if row[measure] is None:
                    raise UsageError(f"{suite.name} has nothing to tune for: no labels, and no exact facts to keep.")
                candidate.bill, candidate.quality = row["bill"], row[measure]
    return measure.replace("_", " ")


def _candidates(base: Mode, budgets: list[int] | None, suite: Suite, searches: bool) -> list[Trial]:
    count = load_tokenizer().count
    longest = max(sum(count(item.transcript()) for item in case.dialogue.contents) for case in suite.cases)
    if longest >= tuning.SHORTEST_HISTORY:
        return list(tuning.candidates(base, budgets or tuning.default_budgets(longest), searches))
    if searches and base.layer("passages"):
        return tuning.passage_candidates(budgets)
    problem = f"its longest conversation has {longest:,} tokens, and under {tuning.SHORTEST_HISTORY:,} little is cut"
    raise UsageError(f"{suite.name} has nothing to tune for: {problem}.")


def _budgets(given: str) -> list[int]:
    items = listed(given)
    if not items or not all(item.isdecimal() and len(item) < 9 and int(item) >= _SMALLEST_BUDGET for item in items):
        raise UsageError(f"--budgets takes whole numbers from {_SMALLEST_BUDGET}, as in 2000,4000; not {given!r}.")
    return sorted({int(item) for item in items})


def _depends_on(run: Run, mode: Mode, other: Mode) -> bool:
    parent = run.config.modes[mode.definition.extends]
    return mode is other or (parent is not mode and _depends_on(run, parent, other))
