"""A session's timeline: its requests, with the cuts, summaries, task states and switches between them."""

from collections.abc import Iterator
from typing import NamedTuple

from gateway.dashboard import actions
from gateway.dashboard.charts import Chart, Series
from gateway.dashboard.pages import hue, link
from gateway.engine.services import Services
from gateway.reports.amounts import compact, percent
from gateway.reports.conversations import Owner, session_requests
from gateway.reports.report import read_report
from middleware.codec import Json
from middleware.layers.decisions import TaskShown, TopicSwitch
from middleware.wire.base import as_text

_PAGE = 100


class Event(NamedTuple):
    kind: str
    hue: str
    text: str
    href: str | None = None


async def session_view(services: Services, owner: Owner, before: str) -> Json:
    # One more than is shown, for the first to be compared with.
    found = await session_requests(services.database, owner, _PAGE + 1, before)
    by_id = {row["request_id"]: row for row in found}
    rows = found[:_PAGE][::-1]
    for row in rows:
        row["events"] = list(_events(row, by_id.get(row["previous_request_id"])))
    report = await read_report(services.database, owner.filter)
    live = report.only(shadow=False)
    modes = dict.fromkeys(row["mode"] for row in rows if row["mode"])
    series = [Series("before", "grey", "ghost", [row["tokens_before"] for row in rows])]
    series += [Series(m, hue(m), "bar", [r["tokens_after"] if r["mode"] == m else None for r in rows]) for m in modes]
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


def _events(row: Json, previous: Json | None) -> Iterator[Event]:
    decisions = row["outline"].get("decisions", {})
    if row["previous_mode"] and row["previous_mode"] != row["mode"]:
        both = link(f"/ui/requests/{row['request_id']}", compare="previous") + "#prompts"
        yield Event("Mode switch", "violet", f"{row['previous_mode']} → {row['mode']}: {row['reason']}", both)
    if TopicSwitch.read(decisions):
        yield Event("Topic switch", "sky", "the user changed the subject")
    if _window(row) and _window(row) != _window(previous):
        left_out = (row["messages_before"] or 0) - (row["messages_after"] or 0)
        what = f"{left_out:,} messages left out" if left_out else "old messages shortened"
        yield Event("Cut", "amber", f"{what}; {row['tokens_before']:,} → {row['tokens_after']:,} tokens")
    for summary in row["summaries"]:
        text = f"of messages {summary['start']} to {summary['end'] - 1}"
        if summary["facts"]:
            text += f", keeping {percent(summary['facts_kept'] / summary['facts'])} of their exact facts"
        yield Event("Summary", "teal", text, link("/ui/summaries", request=row["request_id"]))
    for call in row["calls"]:
        if call["error"]:
            yield Event(f"Failed {call['purpose']}", "bad", call["error"])
    if (task := _task(row)) and task != _task(previous):
        yield Event("Task", "pink", task)


def _window(row: Json | None) -> str:
    """The part of a shape that changes only at a cut."""
    return str(row["shape"] or "").partition(":")[0] if row else ""


def _task(row: Json | None) -> str:
    task = TaskShown.read(row["outline"].get("decisions", {})) if row else None
    if task is None or task.status == "none":
        return ""
    slots = ", ".join(f"{name}: {as_text(value)}" for name, value in task.slots.items())
    return f"{task.task or 'task'} is {task.status}" + (f" ({slots})" if slots else "")
