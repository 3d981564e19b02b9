"""Candidate modes over a range of budgets, and the knee of their quality-against-cost curve."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import yaml

from middleware.codec import Json
from middleware.routing.modes import Mode

# A placeholder summary keeps nothing, so a sweep would starve it. These keep their size, as far as the budget allows.
_HELD = {"summary": 0.25, "digest": 0.25, "task": 0.6}
_SWEPT = ("record", "recall", "passages", "facts")
_EMPHASIS = 3
_LADDER = (1000, 2000, 4000, 8000, 16_000, 32_000, 64_000)
_PASSAGE_LADDER = (200, 300, 450, 700, 1000, 1500, 2400)
#: Shorter conversations are hardly ever cut, and so say nothing about the history's layers.
SHORTEST_HISTORY = _LADDER[0]
_STEP = 50
# A smaller gain is not worth paying for, and is seldom more than noise.
_NEGLIGIBLE = 0.01
#: Unless the operator names a share: what the choice should keep, and what it must.
GOOD_SHARE, LEAST_SHARE = 0.8, 0.5


@dataclass
class Trial:
    #: The sum of the layers' limits. The system prompt and tools come on top.
    budget: int
    limits: dict[str, int]
    bill: float = 0
    quality: float = 0

    def definition(self, base: Mode) -> Json:
        return {"extends": base.name, "layers": {name: {"limit": limit} for name, limit in self.limits.items()}}


def default_budgets(longest_history: int) -> list[int]:
    """Up to the first that holds the longest history whole, past which nothing changes."""
    below = sum(budget < longest_history for budget in _LADDER)
    return list(_LADDER[: max(below + 1, 2)])


def candidates(base: Mode, budgets: Sequence[int], searches: bool) -> Iterator[Trial]:
    """At each budget, the base mode's own proportions, and each swept layer in turn with a larger share."""
    weights = {"recent": base.recent.limit or max(budgets)}
    weights |= {layer.name: layer.limit for layer in base.layers if layer.name in _SWEPT and layer.limit}
    if not searches:
        weights.pop("passages", None)
    for budget in budgets:
        held = {
            layer.name: min(layer.limit, _rounded(budget * _HELD[layer.name]))
            for layer in base.layers
            if layer.name in _HELD
        }
        room, seen = budget - sum(held.values()), []
        for favoured in (None, *weights):
            shares = {name: weight * (_EMPHASIS if name == favoured else 1) for name, weight in weights.items()}
            limits = {name: _rounded(room * share / sum(shares.values())) for name, share in shares.items()}
            limits["recent"] = max(limits["recent"] + room - sum(limits.values()), _STEP)
            if limits not in seen:
                seen.append(limits)
                yield Trial(budget, limits | held)


def passage_candidates(limits: Sequence[int] | None) -> list[Trial]:
    return [Trial(limit, {"passages": limit}) for limit in limits or _PASSAGE_LADDER]


def frontier(measured: Sequence[Trial]) -> list[Trial]:
    """Cheapest first, each keeping noticeably more than every cheaper one."""
    best: list[Trial] = []
    for candidate in sorted(measured, key=lambda item: (round(item.bill, 2), -item.quality, item.budget)):
        if not best or candidate.quality >= best[-1].quality + _NEGLIGIBLE:
            best.append(candidate)
    return best


def knee(curve: Sequence[Trial]) -> Trial:
    """The point farthest above the line between the curve's ends. A curve that never flattens gives its top."""
    first, last = curve[0], curve[-1]

    def height(point: Trial) -> float:
        gained = (point.quality - first.quality) * (last.bill - first.bill)
        return gained - (point.bill - first.bill) * (last.quality - first.quality)

    return max(reversed(curve), key=height)


def cheapest_keeping(measured: Sequence[Trial], share: float) -> Trial | None:
    enough = (candidate for candidate in measured if candidate.quality >= share)
    return min(enough, key=lambda candidate: (round(candidate.bill, 2), -candidate.quality), default=None)


def default_choice(measured: Sequence[Trial]) -> Trial | None:
    """The knee, or more if that keeps too little. A curve has a knee even where every point of it is useless."""
    curve = frontier(measured)
    if (bend := knee(curve)).quality >= GOOD_SHARE:
        return bend
    return cheapest_keeping(measured, GOOD_SHARE) or cheapest_keeping(measured, max(curve[-1].quality, LEAST_SHARE))


def as_yaml(name: str, definition: Json) -> str:
    return yaml.safe_dump({"modes": {name: definition}}, sort_keys=False, allow_unicode=True, default_flow_style=None)


def _rounded(tokens: float) -> int:
    return max(round(tokens / _STEP), 1) * _STEP
