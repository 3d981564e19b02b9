"""A session's timeline: its requests, with the cuts, summaries, task states and switches between them."""

from gateway.dashboard import actions
from gateway.dashboard.charts import Chart, Series
from gateway.dashboard.pages import hue
from gateway.dashboard.timeline import add_events
from gateway.engine.services import Services
from gateway.reports.amounts import compact
from gateway.reports.conversations import Owner, session_requests
from gateway.reports.report import read_report
from gateway.store.outcome import has_failed
from middleware.codec import Json

_PAGE = 100


async def session_view(services: Services, owner: Owner, before: str) -> Json:
    # One more than is shown, for the first to be compared with.
    found = await session_requests(services.database, owner, _PAGE + 1, before)
    add_events(found[::-1])
    rows = found[:_PAGE][::-1]
    report = await read_report(services.database, owner.filter)
    live = report.only(shadow=False)
    modes = dict.fromkeys(row["mode"] for row in rows if row["mode"])
    series = [Series("before", "grey", "ghost", [row["tokens_before"] for row in rows])]
    series += [Series(m, hue(m), "bar", [_sent_under(m, row) for row in rows]) for m in modes]
    return {
        "owner": owner,
        "rows": rows,
        "older": rows[0]["request_id"] if len(found) > _PAGE else None,
        "is_named": not rows or any(row["session_id"] for row in rows),
        "shadow": bool(report.rows) and not live.rows,
        "total": (live if live.rows else report).total(),
        "chart": Chart("Tokens per request", [f"{row['created_at']:%H:%M:%S}" for row in rows], series, compact),
        "memory": await actions.session_memory(services, owner),
    }


def _sent_under(mode: str, row: Json) -> int | None:
    return row["tokens_after"] if row["mode"] == mode and not has_failed(row) else None
