"""What `replay`, `eval` and `tune` share: their common options, progress and tables."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

from rich.cells import cell_len
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from gateway.cli import display
from gateway.config import Config
from gateway.errors import UsageError
from gateway.evaluation.bench import Bench, open_bench
from gateway.evaluation.live import Live
from gateway.evaluation.results import Table
from gateway.evaluation.suite import Suite
from middleware.codec import Json

RESULTS, _REPORT = "results.json", "report.html"
_GAP = 3


@dataclass(frozen=True)
class Run:
    config: Config
    named_modes: list[str] | None
    budget: int | None
    as_model: str | None
    collection: str | None
    as_json: bool

    def modes(self, default: Iterable[str]) -> list[str]:
        named = [name for given in self.named_modes or () for name in listed(given)]
        return list(dict.fromkeys(self.config.modes[name].name for name in named or default))

    def searches(self, suite: Suite) -> bool:
        named = self.collection or self.config.settings.knowledge.collections
        return bool(suite.documents or named or any(case.collections for case in suite.cases))

    def bench(self, suite: Suite | None, live: Live | None = None) -> AbstractAsyncContextManager[Bench]:
        return open_bench(self.config, suite, self.as_model, tuple(listed(self.collection or "")) or None, live)


def listed(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def steps(suite: Suite) -> int:
    return sum(1 + len(case.questions) for case in suite.cases)


@contextmanager
def progress(title: str, total: int, logged: bool = False) -> Iterator[Callable[[], None]]:
    """A bar on standard error. Where that is no terminal, `logged` prints a line for each tenth instead."""
    errors = Console(stderr=True, markup=False, highlight=False)
    columns = (TextColumn(title), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
    with Progress(*columns, console=errors, transient=True, disable=not errors.is_terminal) as bar:
        task = bar.add_task(title, total=total)

        def advance() -> None:
            bar.advance(task)
            done = int(bar.tasks[0].completed)
            if logged and not errors.is_terminal and 10 * done // total > 10 * (done - 1) // total:
                errors.print(f"{title}: {done} of {total}")

        yield advance


def write_report(out: Path, results: Json, page: str) -> str:
    """Returns a line that says so."""
    text = json.dumps(results, ensure_ascii=False, indent=1)
    with writing_to(out):
        (out / RESULTS).write_text(text + "\n", encoding="utf-8", errors="backslashreplace")
        (out / _REPORT).write_text(page, encoding="utf-8")
    return f"Wrote {out / _REPORT} and {out / RESULTS}."


@contextmanager
def writing_to(out: Path) -> Iterator[None]:
    try:
        out.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise UsageError(f"Cannot write to {error.filename or out}: {error.strerror}. Choose another --out.") from None


def offer_report(out: Path | None, default: str, results: Json, page: str) -> str:
    """Unless a folder was named, one that cannot be written does not take the printed result with it."""
    try:
        return write_report(out or Path(default), results, page)
    except UsageError as error:
        if out:
            raise
        return str(error)


def print_tables(tables: Iterable[Table], notes: Iterable[str]) -> None:
    for table in tables:
        print(f"\n{table.title}" if table.title else "")
        for part in _fitted(table, display.console().width):
            headings = [f"{'>' if column else '='}{table.headings[column]}" for column in part]
            display.print_table(headings, ([row[column] for column in part] for row in table.rows))
    print()
    print_lines(notes)


def _fitted(table: Table, width: int) -> list[list[int]]:
    """Columns that do not fit the terminal go on below, after the first one again, so that no figure is cut."""
    widths = [max(map(cell_len, column)) + _GAP for column in zip(table.headings, *table.rows, strict=True)]
    parts = [[0]]
    for column in range(1, len(widths)):
        if len(parts[-1]) > 1 and sum(widths[index] for index in (*parts[-1], column)) - _GAP > width:
            parts.append([0])
        parts[-1].append(column)
    return parts


def print_lines(lines: Iterable[str]) -> None:
    for text in lines:
        display.console().print(display.plain(text), soft_wrap=True)
