"""The HTML report: one file, with no script and nothing fetched."""

import math
from importlib.resources import files
from typing import Any, NamedTuple

import jinja2

from gateway.evaluation.results import Table, percent, ratio, tables, whole
from middleware.codec import Json, printable

_CASES_SHOWN = 200
_LEFT, _RIGHT, _TOP, _BOTTOM = 64, 820, 20, 330
_LABEL_HEIGHT, _CHARACTER_WIDTH = 15, 7.5
_QUALITY = {"score": "Answer score", "kept": "Key information kept", "facts_kept": "Exact facts kept"}


class Dot(NamedTuple):
    label: str
    x: float
    y: float
    low: float
    high: float
    label_x: float
    label_y: float
    about: str


def render_report(results: Json) -> str:
    """Of `eval`."""
    cases = sorted(zip(*results["items"].values(), strict=True), key=_shortfall, reverse=True)
    budget = f"{results['budget']:,} tokens" if results["budget"] else "each mode's own limits"
    about = [f"Conversations: {results['conversations']:,}", *([f"Cases: {len(cases):,}"] if cases else [])]
    about += [f"Budget: {budget}", f"Model: {results['model'] or 'none called'}"]
    shown = {"cases": cases[:_CASES_SHOWN], "case_count": len(cases), "modes": list(results["items"])}
    shown |= {"failures": results["failures"], "has_answers": bool(results["model"])}
    return render_page(
        f"Evaluation of {results['file']}", about, results["modes"], tables(results), results["notes"], **shown
    )


def render_page(
    title: str, about: list[str], plotted: list[Json], tables: list[Table], notes: list[str], **more: Any
) -> str:
    """Each of `plotted` has a `mode`, which is its label, a `bill` and a measure of quality."""
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    environment.filters.update(percent=percent, whole=whole)
    template = environment.from_string(files("gateway.evaluation").joinpath("report.html").read_text("utf-8"))
    parts = dict.fromkeys(("failures", "cases", "settings")) | more
    return printable(
        template.render(title=title, about=about, plot=_plot(plotted), tables=tables, notes=notes, **parts)
    )


def _shortfall(items: tuple[Json, ...]) -> float:
    return sum(1 - item[name] for item in items for name in ("kept", "score") if item[name] is not None)


def _plot(modes: list[Json]) -> Json | None:
    name = next((name for name in _QUALITY if any(row.get(name) is not None for row in modes)), None)
    modes = [row for row in modes if row["bill"] is not None]
    if name is None or not modes:
        return None
    # Modes that did the same share a dot.
    same: dict[tuple[float, float], list[Json]] = {}
    for row in modes:
        if row[name] is not None:
            same.setdefault((round(row["bill"], 2), round(row[name], 3)), []).append(row)
    widest = max(1.0, *(bill for bill, _ in same))
    unit = 10.0 ** math.floor(math.log10(widest / 5))
    step = next(unit * size for size in (1, 2, 2.5, 5, 10) if unit * size * 6 >= widest)
    steps = math.floor(widest / step + 1e-9) + 1

    def x(bill: float) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * bill / (steps * step), 1)

    def y(share: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * share, 1)

    dots: list[Dot] = []
    for (bill, share), rows in sorted(same.items(), key=lambda item: -item[0][1]):
        label = ", ".join(row["mode"] for row in rows if row["mode"])
        low, high = rows[0].get(f"{name}_interval") or (share, share)
        width = _CHARACTER_WIDTH * len(label)
        near = [x(b) for b, s in same if abs(x(b) - x(bill)) < 30 and abs(y(s) - y(share)) < _LABEL_HEIGHT]
        left, top = max(near) + 10 if max(near) + width < _RIGHT else min(near) - 10 - width, y(share) + 4
        for other in sorted(dots, key=lambda dot: dot.label_y):
            beside = other.label_x - width < left < other.label_x + _CHARACTER_WIDTH * len(other.label)
            top = other.label_y + _LABEL_HEIGHT if beside and abs(top - other.label_y) < _LABEL_HEIGHT else top
        about = f"{label or 'a candidate'}: {percent(share)}, bill {ratio(bill)}"
        dots.append(Dot(label, x(bill), y(share), y(low), y(high), left, top, about))
    return {
        "quality": _QUALITY[name],
        "dots": dots,
        "has_ranges": any(dot.low != dot.high for dot in dots),
        "box": (_LEFT, _RIGHT, _TOP, _BOTTOM),
        "x_ticks": [(x(step * number), f"{step * number:g}") for number in range(steps + 1)],
        "y_ticks": [(y(number / 4), f"{number / 4:.0%}") for number in range(5)],
        "untouched": x(1),
    }
