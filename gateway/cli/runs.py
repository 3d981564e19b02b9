"""What `replay`, `eval` and `tune` share: their common options, progress and tables."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager
from dataclasses import dataclass

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from gateway.cli import display
from gateway.config import Config
from gateway.evaluation.bench import Bench, open_bench
from gateway.evaluation.cases import Suite
from gateway.evaluation.live import Live
from gateway.evaluation.results import Table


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


def print_tables(tables: Iterable[Table], notes: Iterable[str]) -> None:
    for table in tables:
        print(f"\n{table.title}" if table.title else "")
        display.print_table([f"={table.headings[0]}", *(f">{heading}" for heading in table.headings[1:])], table.rows)
    print()
    print_lines(notes)


def print_lines(lines: Iterable[str]) -> None:
    for text in lines:
        display.console().print(display.plain(text), soft_wrap=True)
