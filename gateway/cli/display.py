"""Terminal output. Logged text is shown as text: neither Rich markup nor control codes take effect."""

import json
import re
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from gateway.reports.amounts import number
from gateway.reports.explain import Fate, fates
from gateway.store.transcripts import Transcript
from middleware.codec import Json, printable

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_COLOURS = {"kept": "green", "changed": "yellow", "merged": "yellow", "quoted": "cyan", "summarised": "blue"}
_COLOURS |= {"recorded": "cyan", "labelled": "blue", "partly quoted": "cyan", "partly recorded": "cyan"}
_RUN_SHOWN = 3
_PIPED_WIDTH = 160


def console() -> Console:
    terminal = Console(markup=False, highlight=False, emoji=False)
    if not terminal.is_terminal:
        terminal.width = _PIPED_WIDTH
    return terminal


def plain(value: Any, style: str = "") -> Text:
    return Text(_CONTROL.sub("\ufffd", printable("" if value is None else str(value))), style)


def print_json(value: Any) -> None:
    text = json.dumps(value, ensure_ascii=False, indent=2, default=str)
    print(text.encode("utf-8", "backslashreplace").decode())


def print_table(headings: Sequence[str], rows: Iterable[Sequence[Any]], title: str | None = None) -> None:
    """A heading that starts with `>` is a right-aligned column; one with `=` never wraps."""
    table = Table(box=box.SIMPLE_HEAD, title=title, title_justify="left", pad_edge=False, show_edge=False)
    for heading in headings:
        fixed, name = heading[:1] in (">", "="), heading.lstrip(">=")
        table.add_column(name, justify="right" if heading[:1] == ">" else "left", no_wrap=fixed, overflow="fold")
    for row in rows:
        table.add_row(*(cell if isinstance(cell, Text) else plain(cell) for cell in row))
    console().print(table)


def print_modes(rows: list[Json]) -> None:
    def limits(layers: dict[str, int | None]) -> str:
        shown = {name: limit for name, limit in layers.items() if name not in ("notes", "topic", "user", "user_recall")}
        return ", ".join(f"{name} {number(limit) if limit else 'all'}" for name, limit in shown.items())

    cells = ((row["name"], ", ".join(row["aliases"]), row["description"], limits(row["layers"])) for row in rows)
    print_table(("=Mode", "Alias", "The prompt holds", "Limits in tokens"), cells)


def print_fields(fields: dict[str, Any]) -> None:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(no_wrap=True)
    grid.add_column(overflow="fold")
    for name, value in fields.items():
        if value not in (None, ""):
            grid.add_row(plain(name, "bold"), value if isinstance(value, Text) else plain(value))
    console().print(grid)


def print_rewrite(transcript: Transcript, whole: bool) -> None:
    """Before: every message's fate. After: what the model saw."""
    out, all_fates, decisions = console(), fates(transcript), transcript.outline.decisions
    print_fields({name: _described(decision) for name, decision in decisions.items()})
    out.print()
    print_table((">#", "=Role", ">Tokens", "=Fate", "Why", "Text"), _fate_rows(all_fates, whole), "Before")
    out.print("\nAfter", style="italic")
    for fate in all_fates:
        if (text := fate.forwarded_text) is not None:
            out.rule(
                plain(f"#{fate.index} {fate.role}, {fate.forwarded_tokens:,} tokens"),
                align="left",
                style="dim",
            )
            out.print(plain(text if whole or fate.fate == "changed" else _excerpt(text, 300)), soft_wrap=True)


def _described(decision: Any) -> str:
    if not isinstance(decision, dict):
        return str(decision)
    if {"sources", "fates"} <= decision.keys():  # their text is in the prompt
        decision = {**decision, "sources": [each.get("source") or each["id"] for each in decision["sources"]]}
    shown = {k: v if isinstance(v, str) else json.dumps(v, ensure_ascii=False) for k, v in decision.items()}
    return ", ".join(f"{name} {_excerpt(value, 400)}" for name, value in shown.items())


def _fate_rows(all_fates: list[Fate], whole: bool) -> Iterable[Sequence[Any]]:
    """Fates may alternate with every message, so a run is of those that were all left out, or all sent as they came."""
    for _, group in groupby(all_fates, lambda fate: fate.forwarded_text is not None and (fate.fate, fate.reason)):
        run, why = list(group), None
        hidden = [] if whole or len(run) <= 2 * _RUN_SHOWN else run[_RUN_SHOWN - 1 : -1]
        for fate in run:
            if hidden and fate is hidden[0]:
                yield from _folded_rows(hidden)
                why = None
            elif not hidden or not hidden[0].index <= fate.index <= hidden[-1].index:
                reason, why = '"' if fate.reason == why else fate.reason, fate.reason
                yield fate.index, fate.role, number(fate.tokens), _label(fate), reason, _excerpt(fate.text, 60)


def _folded_rows(hidden: list[Fate]) -> Iterable[Sequence[Any]]:
    """One for each fate and reason."""
    kinds: dict[tuple[str, str], list[Fate]] = {}
    for fate in hidden:
        kinds.setdefault((fate.fate, fate.reason), []).append(fate)
    for alike in kinds.values():
        first, count, tokens = alike[0], len(alike), number(sum(fate.tokens for fate in alike))
        role = first.role if all(fate.role == first.role for fate in alike) else ""
        if count == 1:
            yield first.index, role, tokens, _label(first), first.reason, _excerpt(first.text, 60)
        else:
            yield f"{first.index}-{alike[-1].index}", role, tokens, _label(first), first.reason, f"({count} messages)"


def _label(fate: Fate) -> Text:
    return plain(fate.fate, _COLOURS.get(fate.fate, "red"))


def _excerpt(text: str, length: int) -> str:
    flat = " ".join(text[: 4 * length].split())
    return flat if len(flat) <= length else flat[:length] + "…"
