"""Prometheus /metrics. Read from the database, so every worker gives the same answer, and restarts reset nothing.

No label holds anything that a client chose: no tenant, session, model name or text.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from aiohttp import web

from gateway.reports.queries import LogFilter, conversation_lookups, dropped_rows, unrewritten_calls
from gateway.reports.report import Figures, Report, read_lifetime, read_ratings
from gateway.store.database import STORE_ERRORS
from gateway.store.schema import HISTOGRAMS
from gateway.web.api import SERVICES

if TYPE_CHECKING:
    from prometheus_client import Metric

routes = web.RouteTableDef()
_TOKENS = {"before": "tokens_before", "after": "tokens_after"} | {
    kind: f"{kind}_tokens" for kind in ("prompt", "cached", "completion")
}
_TIMES = {"ttft": "Time to the first token.", "overhead": "Time that the gateway took before forwarding."}
Samples = list[tuple[dict[str, str], float]]


@routes.get("/metrics")
async def metrics(request: web.Request) -> web.Response:
    from prometheus_client import generate_latest

    services = request.app[SERVICES]
    database = services.database
    try:
        stored = (
            await read_lifetime(database),
            await read_ratings(database, LogFilter()),
            await dropped_rows(database),
            await unrewritten_calls(database),
            await conversation_lookups(database),
        )
    except STORE_ERRORS:
        stored = None
    body = generate_latest(_Scrape(stored, services.writer.problem is None, services.config_problem is None))
    return web.Response(body=body, headers={"Content-Type": "text/plain; version=0.0.4; charset=utf-8"})


@dataclass
class _Scrape:
    stored: tuple[Report, Report, int, dict[str, int], dict[str, int]] | None
    writable: bool
    settings_valid: bool

    def collect(self) -> Iterator["Metric"]:
        database_up = self.stored is not None and self.writable
        yield _family("gauge", "database_up", "Whether the log can be read and written.", [({}, database_up)])
        yield _family("gauge", "settings_valid", "Whether the settings file was accepted.", [({}, self.settings_valid)])
        if self.stored:
            lifetime, ratings, dropped, unrewritten, lookups = self.stored
            yield from _request_families(lifetime)
            yield from _call_families(lifetime.total())
            rated = [({"mode": m, "rating": r}, f[r]) for m, f in ratings.by_mode().items() for r in ("good", "bad")]
            yield _family("gauge", "feedback", "Rated requests that are in the log now.", rated)
            yield _family("counter", "dropped_log_rows", "Rows lost to a full queue.", [({}, dropped)])
            passed: Samples = [({"api": api}, count) for api, count in unrewritten.items()]
            yield _family("counter", "unrewritten_calls", "Model calls in an API that no mode applies to.", passed)
            yield from _cache_families(lookups)


def _cache_families(lookups: dict[str, int]) -> Iterator["Metric"]:
    labels, total = {"cache": "conversations"}, sum(lookups.values())
    counts: Samples = [(labels | {"outcome": outcome}, count) for outcome, count in lookups.items()]
    yield _family("counter", "cache_lookups", "Requests whose conversation was still in memory, or was not.", counts)
    ratio = [(labels, lookups["hit"] / total)] if total else []
    yield _family("gauge", "cache_hit_ratio", "The share of those lookups that were hits.", ratio)


def _request_families(lifetime: Report) -> Iterator["Metric"]:
    counted: dict[str, Samples] = {name: [] for name in ("requests", "tokens", "misses", "dollars", "estimated")}
    unpriced: Samples = []
    groups = Report([row for row in lifetime.rows if "purpose" not in row]).by(lambda row: (row["mode"], row["shadow"]))
    labelled = [({"mode": mode, "shadow": str(shadow).lower()}, figures) for (mode, shadow), figures in groups.items()]
    for labels, figures in labelled:
        outcomes = {"served": figures.served, "failed": figures["failed"]}
        counted["requests"] += [(labels | {"outcome": name}, count) for name, count in outcomes.items()]
        counted["tokens"] += [(labels | {"kind": kind}, figures[name]) for kind, name in _TOKENS.items()]
        counted["misses"] += [(labels | {"cause": cause}, count) for cause, count in figures.misses.items()]
        counted["estimated"].append((labels, figures["estimated"]))
        for samples, bill in ((counted["dollars"], figures.bills["dollars"]), (unpriced, figures.bills["tokens"])):
            samples += [(labels | {"kind": kind}, getattr(bill, kind)) for kind in ("forwarded", "untouched")]
    yield _family("counter", "requests", "Chat requests.", counted["requests"])
    yield _family("counter", "tokens", "Tokens of served requests.", counted["tokens"])
    yield _family("counter", "cache_misses", "Requests that missed the provider's cache.", counted["misses"])
    yield _family("counter", "cost_dollars", "Cost as forwarded and untouched, own calls apart.", counted["dollars"])
    yield _family("counter", "unpriced_cost_tokens", "The same in input tokens, for unpriced models.", unpriced)
    yield _family("counter", "estimated_requests", "Requests whose cost is an estimate.", counted["estimated"])
    for name, bounds in HISTOGRAMS.items():
        family = _family("histogram", f"{name}_seconds", _TIMES[name], [])
        for labels, figures in labelled:
            buckets = {str(top / 1000): f"{name}_{top}" for top in bounds} | {"+Inf": f"{name}_count"}
            for top, column in buckets.items():
                family.add_sample(f"{family.name}_bucket", labels | {"le": top}, figures[column])
            family.add_sample(f"{family.name}_count", labels, figures[f"{name}_count"])
            family.add_sample(f"{family.name}_sum", labels, figures.sums[f"{name}_ms"] / 1000)
        yield family


def _call_families(total: Figures) -> Iterator["Metric"]:
    """Not by mode: a call moves to its mode only when its request's row arrives, and a counter must not fall."""
    calls: Samples = []
    for purpose, count in total.calls.items():
        outcomes = {"served": count - total.failed_calls[purpose], "failed": total.failed_calls[purpose]}
        calls += [({"purpose": purpose, "outcome": name}, value) for name, value in outcomes.items()]
    yield _family("counter", "own_calls", "The gateway's own model calls.", calls)
    dollars, tokens = (float(f"{bill.own_calls:.10g}") for bill in total.bills.values())
    yield _family("counter", "own_call_cost_dollars", "What the gateway's own calls cost.", [({}, dollars)])
    yield _family("counter", "own_call_unpriced_cost_tokens", "The same for unpriced models.", [({}, tokens)])


def _family(kind: str, name: str, description: str, samples: Iterable[tuple[dict[str, str], float]]) -> "Metric":
    from prometheus_client import Metric

    family = Metric(f"context_gateway_{name}", description, kind)
    for labels, value in samples:
        family.add_sample(family.name + ("_total" if kind == "counter" else ""), labels, value)
    return family
