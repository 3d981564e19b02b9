"""Lays a chart out in percentages, which the page draws with boxes and one SVG."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

_INTERVALS = 4


class Series(NamedTuple):
    name: str
    hue: str
    #: `bar` is stacked; `ghost` stands behind the bars; a `line` is broken where it has no value; `note` is not drawn.
    kind: Literal["bar", "ghost", "line", "note"]
    values: Sequence[float | None]


class Box(NamedTuple):
    series: Series
    bottom: float
    height: float


@dataclass
class Chart:
    title: str
    labels: Sequence[str]
    series: list[Series]
    format: Callable[[float], str]
    empty: str = "Nothing in this period."
    #: The least distance between two lines of the grid.
    least_step: float = 0

    def __post_init__(self) -> None:
        self.series = [s for s in self.series if any(v is not None if s.kind == "line" else v for v in s.values)]
        spans = [span for place in range(len(self.labels)) for span in self._spans(place)]
        heights = [0.0, *(end for _, *ends in spans for end in ends)]
        heights += [value for series in self.series if series.kind == "line" for value in series.values if value]
        step = max(_round_step((max(heights) - min(heights)) / _INTERVALS), self.least_step)
        first, last = math.floor(min(heights) / step), max(math.ceil(max(heights) / step - 1e-9), 0)
        self._grid = [step * number for number in range(first, max(last, first + 1) + 1)]

    @property
    def ticks(self) -> list[tuple[float, str, bool]]:
        return [(self._height(value), self.format(value), value == 0) for value in self._grid]

    def boxes(self, place: int) -> list[Box]:
        heights = ((series, self._height(low), self._height(high)) for series, low, high in self._spans(place))
        return [Box(series, low, round(high - low, 2)) for series, low, high in heights]

    def path(self, series: Series) -> str:
        points = self._points(series)
        return "".join(("L" if place - 1 in points else "M") + point for place, point in points.items())

    def dots(self, series: Series) -> str:
        """Values with no neighbour, as strokes of no length."""
        points = self._points(series)
        return "".join(f"M{point}h0" for place, point in points.items() if not points.keys() & {place - 1, place + 1})

    def _points(self, series: Series) -> dict[int, str]:
        width = 100 / len(self.labels)
        known = ((place, value) for place, value in enumerate(series.values) if value is not None)
        return {place: f"{(place + 0.5) * width:.2f} {100 - self._height(value):.2f}" for place, value in known}

    def _spans(self, place: int) -> list[tuple[Series, float, float]]:
        spans, low, high = [], 0.0, 0.0
        for series in self.series:
            if not (value := series.values[place]):
                continue
            if series.kind == "ghost":
                spans.append((series, 0.0, value))
            elif series.kind == "bar" and value > 0:
                spans.append((series, high, high := high + value))
            elif series.kind == "bar":
                spans.append((series, low + value, low))
                low += value
        return spans

    def _height(self, value: float) -> float:
        return round(100 * (value - self._grid[0]) / (self._grid[-1] - self._grid[0]), 2)


def _round_step(least: float) -> float:
    if least <= 0:
        return 1
    power = 10.0 ** math.floor(math.log10(least))
    return next(power * factor for factor in (1, 2, 2.5, 5, 10) if power * factor >= least * 0.999999)
