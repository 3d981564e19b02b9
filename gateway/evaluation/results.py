"""An evaluation's results as JSON, the tables that show them, and the checks that can fail a CI job."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from gateway.errors import UsageError
from gateway.evaluation.cases import EXAMPLE
from gateway.evaluation.records import read_json
from gateway.evaluation.slots import PLUMBING
from gateway.evaluation.suite import Suite
from gateway.evaluation.tally import Scored, Tally
from middleware.codec import Json

PLACEHOLDER = "No model was called: a summary is priced at its usual length, but keeps nothing."
LOSS = "A bill above 1.00 is a loss: the mode costs more than sending the history untouched and cached."
_SHORT = "The shipped conversations are too short for any cut to pay. Judge the bill on your own, with `replay`."
_PASSAGES = "The bill includes the passages, which the untouched requests do not have."
_LEXICAL = "Answers are scored by the expected words that they contain, so a paraphrase can score too low."


class Table(NamedTuple):
    title: str
    headings: list[str]
    rows: list[list[str]]


def results_of(suite: Suite, tallies: Sequence[Tally], model: str | None, judge: str | None = None) -> Json:
    modes = [tally.traffic() | tally.quality() for tally in tallies]
    notes = _answer_notes([item for tally in tallies for item in tally.items], judge) if model else [PLACEHOLDER]
    notes += [PLUMBING] if not model and any(row["task_state"] for row in modes) else []
    if unscored := sum(case.unscored for case in suite.cases):
        notes.append(f"Cases with no labels, such as `evidence` or `points`, and so no score: {unscored:,}.")
    if unquoted := sum(question.quotes == [] and not question.docs for question in suite.questions):
        notes.append(f"Kept is measured on `quotes`. Questions with none, which it leaves out: {unquoted:,}.")
    notes += (
        traffic_notes(modes) + ([_PASSAGES] if suite.documents else []) + ([_SHORT] if suite.name == EXAMPLE else [])
    )
    return {
        "file": suite.name,
        "cases_digest": suite.digest,
        "conversations": len(suite.cases),
        "model": model,
        "judge": judge if any(item.judged for tally in tallies for item in tally.items) else None,
        "budget": tallies[0].budget,
        "notes": notes,
        "modes": modes,
        "topics": tallies[0].topics(),
        "items": {tally.mode: [asdict(item) for item in tally.items] for tally in tallies},
    }


def _answer_notes(items: Sequence[Scored], judge: str | None) -> list[str]:
    notes = [_LEXICAL] if any(item.answer and not (item.judged or item.no_verdict) for item in items) else []
    if judged := sum(item.judged for item in items):
        notes.append(f"Answers that {judge} judged by their rubric: {judged:,}. Its calls are not in the bill.")
    if causes := [item.no_verdict for item in items if item.no_verdict]:
        notes.append(f"Answers with no verdict, and so no score: {len(causes):,}. The first: {causes[0]}.")
    return notes


def traffic_notes(modes: list[Json]) -> list[str]:
    notes = [LOSS] if any(round(row["bill"] or 0, 2) > 1 for row in modes) else []
    warned: dict[str, list[str]] = {}
    for row in modes:
        for warning, requests in row["warnings"].items():
            warned.setdefault(warning, []).append(f"{row['mode']} {requests:,}")
    return notes + [f"Warning: {warning} (requests: {', '.join(where)})." for warning, where in warned.items()]


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def ratio(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}"


def whole(value: float | None) -> str:
    return "-" if value is None else f"{value:,.0f}"


def with_interval(row: Json, name: str) -> str:
    if row[name] is None:
        return "-"
    low, high = row[f"{name}_interval"]
    return f"{percent(row[name])} ({100 * low:.0f}-{100 * high:.0f})"


def table(title: str, rows: Sequence[Json], columns: dict[str, Callable[[Json], str]]) -> Table:
    """Columns with nothing in them are left out."""
    cells = {heading: [show(row) for row in rows] for heading, show in columns.items()}
    cells = {heading: column for heading, column in cells.items() if set(column) != {"-"}}
    return Table(title, list(cells), [list(row) for row in zip(*cells.values(), strict=True)])


def traffic_table(title: str, modes: list[Json]) -> Table:
    columns: dict[str, Callable[[Json], str]] = {
        "Mode": lambda row: row["mode"],
        "Tokens sent": lambda row: whole(row["tokens"]),
        "Largest": lambda row: whole(row["largest_prompt"]),
        "Cached": lambda row: percent(row["cache_reuse"]),
        "Own calls": lambda row: whole(row["own_calls_cost"]),
        "Cost": lambda row: "-" if row["dollars"] is None else f"${row['dollars']:,.3f}",
        "Bill": lambda row: ratio(row["bill"]),
        "Facts kept": lambda row: percent(row["facts_kept"]),
        "Kept": lambda row: percent(row.get("kept")),
    }
    return table(title, modes, columns)


def tables(results: Json) -> list[Table]:
    modes = results["modes"]
    columns: dict[str, Callable[[Json], str]] = {
        "Mode": lambda row: row["mode"],
        "Answers (95%)": lambda row: with_interval(row, "score"),
        "Refused": lambda row: whole(row["refused"] or None),
        "Kept (95%)": lambda row: with_interval(row, "kept"),
        "Facts kept": lambda row: percent(row["facts_kept"]),
        "Off topic": lambda row: percent(row["wrong_passages"]),
        "Prompt": lambda row: whole(row["prompt_tokens"]),
        "Of budget": lambda row: "-" if row["budget_use"] is None else f"{row['budget_use']:.0%}",
        "Bill": lambda row: ratio(row["bill"]),
    }
    found = [table("Modes", modes, columns)]
    for name, title in (("score", "Answers by category"), ("kept", "Key information kept, by category")):
        rows = [
            [category, whole(first["scored"]), *(percent(row["categories"][category][name]) for row in modes)]
            for category, first in modes[0]["categories"].items()
            if first[name] is not None
        ]
        found += [Table(title, ["Category", "Cases", *(row["mode"] for row in modes)], rows)] if len(rows) > 1 else []
    if states := [{"mode": row["mode"], **row["task_state"]} for row in modes if row["task_state"]]:
        columns = {
            "Mode": lambda row: row["mode"],
            "Turns": lambda row: whole(row["turns"]),
            "Slot recall": lambda row: percent(row["slot_recall"]),
            "Slot precision": lambda row: percent(row["slot_precision"]),
            "Turns exactly right": lambda row: percent(row["exact_turns"]),
            "Stale values": lambda row: whole(row["stale_values"]),
        }
        found.append(table("Task state", states, columns))
    if topics := results["topics"]:
        shares = [percent(topics[name]) for name in ("precision", "recall", "false_switches")]
        headings = ["User turns", "Precision", "Recall", "False switches"]
        found.append(Table("Topic switches, the same in every mode", headings, [[whole(topics["turns"]), *shares]]))
    return found


class _Row(msgspec.Struct):
    mode: str
    kept: float | None
    score: float | None
    facts_kept: float | None
    bill: float | None


class _Baseline(msgspec.Struct):
    cases_digest: str
    modes: list[_Row]


@dataclass(frozen=True)
class Gates:
    min_kept: float | None = None
    min_score: float | None = None
    max_bill: float | None = None
    baseline: Json | None = None
    tolerance: float = 0.02

    def failures(self, results: Json) -> list[str]:
        """A figure that was asked for and could not be measured fails too."""
        found = []
        earlier = {row["mode"]: row for row in self.baseline["modes"]} if self.baseline else {}
        for row in results["modes"]:
            now = _figures(row, results)
            limits = [("kept", self.min_kept, ""), ("score", self.min_score, ""), ("bill", self.max_bill, "")]
            if self.baseline and row["mode"] in earlier:
                for name, was in _figures(earlier[row["mode"]], self.baseline).items():
                    slack = self.tolerance if name in _LOWER_IS_BETTER else -self.tolerance
                    if was is not None and (name != "score" or results["model"]):
                        limits.append((name, was + slack, f" (the baseline has {was:.3f})"))
            for name, limit, source in limits:
                if limit is None:
                    continue
                if (value := now.get(name)) is None:
                    found.append(f"{row['mode']}: these cases give no figure for {name}")
                elif (value - limit if name in _LOWER_IS_BETTER else limit - value) > 1e-9:
                    side = "above" if name in _LOWER_IS_BETTER else "below"
                    found.append(f"{row['mode']}: {name} is {value:.3f}, {side} {limit:.3f}{source}")
        return found


_LOWER_IS_BETTER = ("bill", "wrong_passages")


def _figures(row: Json, results: Json) -> dict[str, Any]:
    own = {name: row.get(name) for name in ("kept", "score", "facts_kept", "wrong_passages", "bill")}
    topics = {f"topic_{name}": (results.get("topics") or {}).get(name) for name in ("precision", "recall")}
    return {**own, **topics, "slot_recall": (row.get("task_state") or {}).get("slot_recall")}


def read_baseline(path: Path, suite: Suite, modes: Sequence[str]) -> tuple[Json, Suite]:
    """The baseline, and the cases as it read them. Checked before the run, which may be long and cost money."""
    written: Json = read_json(path)
    try:
        baseline = msgspec.convert(written, _Baseline)
    except msgspec.ValidationError as error:
        raise UsageError(f"{path} is not a results.json of `eval`: {error}.") from None
    if baseline.cases_digest != suite.digest:
        # One that was saved before quotes and rubrics were read still holds, for the cases without them.
        suite = suite.with_questions(lambda question: replace(question, quotes=None, rubric=[]))
    if baseline.cases_digest != suite.digest:
        raise UsageError(f"{path} was measured on other cases. Make a new baseline from these.")
    if set(modes).isdisjoint(measured := [row.mode for row in baseline.modes]):
        raise UsageError(f"{path} has none of this run's modes; it has {', '.join(measured)}.")
    return written, suite
