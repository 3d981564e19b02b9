"""Totals for `stats`, the overview and /metrics: net of the gateway's own calls, and with shadow rows apart."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any, Literal, TypeVar

from sqlalchemy import ColumnElement, Select, case, func, literal, select

from gateway.reports.queries import LogFilter, as_dicts
from gateway.store.database import Database, utc
from gateway.store.feedback import BAD, GOOD, RATES_REQUEST
from gateway.store.schema import HISTOGRAMS, feedback, logs, model_calls
from gateway.store.totals import CALLS, HOUR, LIFETIME, REQUESTS, Rollup, period_of
from middleware.codec import Json

K = TypeVar("K", bound=Hashable)
#: Models with no known price are billed in uncached input tokens. The two units are never added.
Unit = Literal["dollars", "tokens"]
ALL_TIME = 1 << 40
_HISTOGRAM_SUMS = {f"{name}_{top}" for name, bounds in HISTOGRAMS.items() for top in bounds}


@dataclass
class Spending:
    unit: Unit
    requests: int = 0
    untouched: float = 0
    forwarded: float = 0
    own_calls: float = 0

    @property
    def net(self) -> float:
        return self.forwarded + self.own_calls

    @property
    def saved(self) -> float:
        """Negative for a loss."""
        return round(self.untouched - self.net, 12)

    @property
    def saved_share(self) -> float | None:
        return _ratio(self.saved, self.untouched)

    def __bool__(self) -> bool:
        return bool(self.untouched or self.net)


@dataclass
class Figures:
    sums: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    bills: dict[Unit, Spending] = field(
        default_factory=lambda: {"dollars": Spending("dollars"), "tokens": Spending("tokens")}
    )
    misses: Counter[str] = field(default_factory=Counter)
    calls: Counter[str] = field(default_factory=Counter)
    failed_calls: Counter[str] = field(default_factory=Counter)

    def __getitem__(self, name: str) -> int:
        return round(self.sums.get(name, 0))

    @property
    def served(self) -> int:
        return self["number"] - self["failed"]

    @property
    def bill(self) -> Spending:
        """The one that covers most requests."""
        return max(self.bills.values(), key=lambda bill: (bool(bill), bill.requests))

    @property
    def estimated(self) -> bool:
        return bool(self["estimated"] or self["estimated_calls"])

    @property
    def hit_rate(self) -> float | None:
        return _ratio(self["cached_tokens"], self["prompt_tokens"])

    @property
    def removed_share(self) -> float | None:
        return _ratio(self["tokens_before"] - self["tokens_after"], self["tokens_before"])

    def mean_ms(self, name: str) -> float | None:
        return _ratio(self.sums[f"{name}_ms"], self[f"{name}_count"])

    def add(self, row: Json) -> None:
        """A row of any of the three queries in `read_report`."""
        if "good" in row:
            self.sums["good"] += row["good"]
            self.sums["bad"] += row["bad"]
            return
        bill, amount = (self.bills["dollars"], "dollars") if row["priced"] else (self.bills["tokens"], "cost")
        if "purpose" in row:
            bill.own_calls += float(row[amount])
            self.calls[row["purpose"]] += int(row["number"])
            self.failed_calls[row["purpose"]] += int(row["failed"])
            self.sums["estimated_calls"] += float(row["estimated"])
            return
        bill.requests += int(row["number"] - row["failed"])
        bill.forwarded += float(row[amount])
        bill.untouched += float(row[f"baseline_{amount}"])
        if row["miss_cause"]:
            self.misses[row["miss_cause"]] += int(row["number"])
        for name in REQUESTS.sums.keys() & row.keys():
            self.sums[name] += float(row[name])

    def as_json(self) -> Json:
        counts = ("failed", "tokens_before", "tokens_after", "prompt_tokens", "cached_tokens", "completion_tokens")
        amounts = ("requests", "untouched", "forwarded", "own_calls", "net", "saved", "saved_share")
        return {
            "requests": self["number"],
            **{name: self[name] for name in counts},
            "cache_hit_rate": self.hit_rate,
            "cost": {unit: {a: getattr(bill, a) for a in amounts} for unit, bill in self.bills.items() if bill},
            "estimated_requests": self["estimated"],
            "mean_ttft_ms": self.mean_ms("ttft"),
            "mean_overhead_ms": self.mean_ms("overhead"),
            "cache_misses": dict(self.misses.most_common()),
            "own_calls": {name: {"calls": n, "failed": self.failed_calls[name]} for name, n in self.calls.items()},
            "feedback": {"good": self["good"], "bad": self["bad"]},
        }


@dataclass
class Report:
    rows: list[Json]

    def only(self, **wanted: Any) -> "Report":
        return Report([row for row in self.rows if all(row[name] == value for name, value in wanted.items())])

    def total(self) -> Figures:
        return self.by(lambda row: None).get(None) or Figures()

    def by(self, key: Callable[[Json], K]) -> dict[K, Figures]:
        groups: dict[K, Figures] = defaultdict(Figures)
        for row in self.rows:
            groups[key(row)].add(row)
        return dict(groups)

    def by_mode(self) -> dict[str, Figures]:
        """Busiest first. The empty name holds requests that failed before they had a mode, and calls for none."""
        return dict(sorted(self.by(lambda row: row["mode"]).items(), key=lambda item: (-item[1].served, item[0])))

    def as_json(self) -> Json:
        def part(report: Report) -> Json:
            modes = [{"mode": mode or None, **figures.as_json()} for mode, figures in report.by_mode().items()]
            return {"total": report.total().as_json(), "modes": modes}

        shadow = self.only(shadow=True)
        return {**part(self.only(shadow=False)), "shadow": part(shadow) if shadow.rows else None}


async def read_report(database: Database, which: LogFilter, step: int = ALL_TIME) -> Report:
    """Rows by mode and by period of `step` seconds."""
    hourly = step == ALL_TIME or step % HOUR == 0
    rows: list[Json] = []
    from_rows: LogFilter | None = which
    if hourly and which == LogFilter(since=which.since, mode=which.mode):
        # Only the part of an hour at the start has to be read from the log itself.
        start = max(-(-_seconds(which.since) // HOUR) * HOUR, HOUR) if which.since else HOUR
        from_rows = replace(which, until=utc(start)) if which.since and utc(start) > which.since else None
        for rollup in (REQUESTS, CALLS):
            totals = rollup.totals.c
            wanted = [totals.period >= start, *([totals.mode == which.mode] if which.mode else [])]
            rows += await as_dicts(database, _summed(rollup, wanted, step))
    if from_rows:
        rows += await as_dicts(database, REQUESTS.of_rows(*from_rows.conditions(), step=step))
        rows += await as_dicts(database, CALLS.of_rows(*_call_conditions(from_rows), step=step))
    return Report(rows + (await read_ratings(database, which, step)).rows)


async def read_figures(database: Database, request_id: str) -> Figures:
    """Of one request, with the calls made for it."""
    rows: list[Json] = []
    for rollup in (REQUESTS, CALLS):
        rows += await as_dicts(database, rollup.of_rows(rollup.rows.c.request_id == request_id))
    return Report(rows).total()


async def read_lifetime(database: Database) -> Report:
    """All that was ever logged, whatever was deleted since."""
    rows: list[Json] = []
    for rollup in (REQUESTS, CALLS):
        rows += await as_dicts(database, select(rollup.totals).where(rollup.totals.c.period == LIFETIME))
    return Report(rows)


async def read_ratings(database: Database, which: LogFilter, step: int = ALL_TIME) -> Report:
    keys = [period_of(logs.c.created_at, step), logs.c.mode, logs.c.shadow]
    counts = [func.count(case((feedback.c.rating == value, 1))).label(n) for n, value in (("good", GOOD), ("bad", BAD))]
    query = select(keys[0].label("period"), func.coalesce(logs.c.mode, "").label("mode"), logs.c.shadow, *counts)
    query = query.select_from(feedback).join(logs, RATES_REQUEST).where(*which.conditions(few_rows=True))
    if which.since:
        query = query.where(feedback.c.created_at >= which.since)
    return Report(await as_dicts(database, query.group_by(*keys)))


async def logged_between(database: Database) -> tuple[datetime, datetime] | None:
    """The times of the oldest and the newest request."""
    ends = (select(end(logs.c.created_at)).scalar_subquery() for end in (func.min, func.max))
    oldest, newest = (await database.rows(select(*ends)))[0]
    return (oldest, newest) if oldest else None


def _summed(rollup: Rollup, wanted: list[ColumnElement[bool]], step: int) -> Select[*tuple[Any, ...]]:
    totals, width = rollup.totals.c, literal(step, literal_execute=True)
    keys = [totals[name] for name in rollup.keys]
    period = totals.period // width * width
    sums = [func.sum(totals[name]).label(name) for name in rollup.sums if name not in _HISTOGRAM_SUMS]
    return select(period.label("period"), *keys, *sums).where(totals.number > 0, *wanted).group_by(period, *keys)


def _call_conditions(which: LogFilter) -> list[ColumnElement[bool]]:
    """A call counts at its own time, and otherwise goes with its request."""
    found = replace(which, since=None, until=None).conditions()
    found += [model_calls.c.created_at >= which.since] if which.since else []
    return found + ([model_calls.c.created_at < which.until] if which.until else [])


def _seconds(moment: datetime) -> int:
    return int(moment.replace(tzinfo=UTC).timestamp())


def _ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None
