"""The overview's figures and charts."""

import time
from collections.abc import Callable
from typing import NamedTuple

from gateway.dashboard.charts import Chart, Series
from gateway.dashboard.hints import overview_hints
from gateway.dashboard.pages import hue
from gateway.engine.services import Services
from gateway.reports.amounts import compact, duration, money, percent
from gateway.reports.queries import LogFilter, has_more_than
from gateway.reports.report import Figures, Report, logged_between, read_report
from gateway.store.database import utc
from gateway.store.memos import SUMMARY
from gateway.store.totals import HOUR
from middleware.codec import Json

_DAY = 24 * HOUR
_LINES = 4
# Steps under an hour are summed from the log's own rows, which is quick only up to about this many.
_MOST_ROWS = 30_000


class Period(NamedTuple):
    seconds: int
    step: int
    label: str


PERIODS = {
    "1h": Period(HOUR, 120, "%H:%M"),
    "24h": Period(_DAY, HOUR, "%H:%M"),
    "7d": Period(7 * _DAY, 6 * HOUR, "%b %d %H:%M"),
    "30d": Period(30 * _DAY, _DAY, "%b %d"),
    "1y": Period(364 * _DAY, 7 * _DAY, "%b %d"),
}


async def overview(services: Services, chosen: str, mode: str, traffic: str) -> Json:
    database = services.database
    if (logged := await logged_between(database)) is None:
        return {"is_new": True, "hints": await overview_hints(services, Report([]))}
    name = chosen if chosen in PERIODS else _fitting_period(*((utc() - moment).total_seconds() for moment in logged))
    period = PERIODS[name]
    starts = _starts(period.seconds, period.step)
    which = LogFilter(since=utc(starts[0]))
    if period.step < HOUR and await has_more_than(database, which, _MOST_ROWS):
        starts = _starts(period.seconds + HOUR, HOUR)
        which = LogFilter(since=utc(starts[0]))
    whole = await read_report(database, which, starts.step)
    has_live, has_shadow = (bool(whole.only(shadow=flag).rows) for flag in (False, True))
    shadow = has_shadow and (traffic == "shadow" or not has_live)
    report = whole.only(shadow=shadow, **({"mode": mode} if mode else {}))
    return {
        "periods": PERIODS,
        "period": name,
        "since": f"{which.since:%Y-%m-%dT%H:%M}",
        "shadow": shadow,
        "has_both": has_live and has_shadow,
        "all_modes": list(filter(None, whole.only(shadow=shadow).by_mode())),
        "total": report.total(),
        "modes": report.by_mode(),
        "charts": _charts(report, starts, period.label),
        "hints": await overview_hints(services, report),
    }


def _fitting_period(oldest_age: float, newest_age: float) -> str:
    """The shortest that holds the whole log, up to a week; longer only if a week would be empty."""
    age = max(min(oldest_age, 6 * _DAY), newest_age)
    return next((name for name, period in PERIODS.items() if age < period.seconds - period.step), "1y")


def _starts(seconds: int, step: int) -> range:
    end = (int(time.time()) // step + 1) * step
    return range(end - seconds, end, step)


def _charts(report: Report, starts: range, label: str) -> list[Chart]:
    totals, by_mode = report.by(lambda row: row["period"]), report.by(lambda row: (row["period"], row["mode"]))
    labels = [f"{utc(start):{label}}" for start in starts]
    modes, unit = list(filter(None, report.by_mode())), report.total().bill.unit

    def values(read: Callable[[Figures], float | None], mode: str | None = None) -> list[float | None]:
        found = (by_mode.get((start, mode)) if mode else totals.get(start) for start in starts)
        return [None if figures is None else read(figures) for figures in found]

    def lines(read: Callable[[Figures], float | None]) -> list[Series]:
        return [Series(mode, hue(mode), "line", values(read, mode)) for mode in modes[:_LINES]]

    tokens = [
        Series("before", "grey", "ghost", values(lambda f: f["tokens_before"])),
        *(Series(mode, hue(mode), "bar", values(lambda f: f["tokens_after"], mode)) for mode in modes),
    ]
    cost = [
        Series("saved", "good", "bar", values(lambda f: max(f.bills[unit].saved, 0))),
        Series("lost", "bad", "bar", values(lambda f: min(f.bills[unit].saved, 0))),
        Series("untouched", "grey", "note", values(lambda f: f.bills[unit].untouched)),
        Series("net cost", "grey", "note", values(lambda f: f.bills[unit].net)),
    ]
    summaries = [
        Series("written", "teal", "bar", values(lambda f: f.calls[SUMMARY] - f.failed_calls[SUMMARY])),
        Series("failed", "bad", "bar", values(lambda f: f.failed_calls[SUMMARY])),
    ]
    ratings = [
        Series("good", "good", "bar", values(lambda f: f["good"])),
        Series("bad", "bad", "bar", values(lambda f: f["bad"])),
    ]
    unrated = "No feedback yet. Apps post it to /gateway/feedback."
    return [
        Chart("Tokens before and after", labels, tokens, compact),
        Chart("Net cost against untouched", labels, cost, lambda value: money(value, unit)),
        Chart("Cache hit rate", labels, lines(lambda f: f.hit_rate), percent),
        Chart("Mean time to first token", labels, lines(lambda f: f.mean_ms("ttft")), duration),
        Chart("Summary calls", labels, summaries, compact, "No summary was needed in this period.", least_step=1),
        Chart("Feedback", labels, ratings, compact, unrated, least_step=1),
    ]
