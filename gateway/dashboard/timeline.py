"""What changed between a session's requests. A failed request changed nothing, since no model answered it."""

from collections.abc import Iterator
from typing import NamedTuple

from gateway.dashboard.pages import link
from gateway.reports.amounts import percent
from gateway.store.outcome import has_failed
from middleware.codec import Json
from middleware.layers.decisions import TaskShown, TopicSwitch
from middleware.wire.base import as_text


class Event(NamedTuple):
    kind: str
    hue: str
    text: str
    href: str | None = None


def add_events(rows: list[Json]) -> None:
    """`rows` are oldest first. A turn that is sent again is compared with its last attempt that was served."""
    served: dict[str, Json] = {}
    attempts: dict[tuple[str | None, int], Json] = {}
    latest = None
    for row in rows:
        row["events"] = list(_own_calls(row))
        if has_failed(row):
            continue
        turn = (row["previous_request_id"], row["messages_before"])
        previous = attempts.get(turn) or served.get(row["previous_request_id"]) or latest
        row["events"] = [*_changes(row, previous), *row["events"]]
        latest = served[row["request_id"]] = attempts[turn] = row


def _changes(row: Json, previous: Json | None) -> Iterator[Event]:
    if (was := previous["mode"] if previous else row["previous_mode"]) and was != row["mode"]:
        both = link(f"/ui/requests/{row['request_id']}", compare="previous") + "#prompts"
        href = both if was == row["previous_mode"] else None
        yield Event("Mode switch", "violet", f"{was} → {row['mode']}: {row['reason']}", href)
    is_repeat = previous is not None and previous["messages_before"] == row["messages_before"]
    if TopicSwitch.read(_decisions(row)) and not (is_repeat and TopicSwitch.read(_decisions(previous))):
        yield Event("Topic switch", "sky", "the user changed the subject")
    if _window(row) and _window(row) != _window(previous):
        left_out = (row["messages_before"] or 0) - (row["messages_after"] or 0)
        what = f"{left_out:,} messages left out" if left_out else "old messages shortened"
        yield Event("Cut", "amber", f"{what}; {row['tokens_before']:,} → {row['tokens_after']:,} tokens")
    if (task := _task(row)) and task != _task(previous):
        yield Event("Task", "pink", task)


def _own_calls(row: Json) -> Iterator[Event]:
    for summary in row["summaries"]:
        text = f"of messages {summary['start']} to {summary['end'] - 1}"
        if summary["facts"]:
            text += f", keeping {percent(summary['facts_kept'] / summary['facts'])} of their exact facts"
        yield Event("Summary", "teal", text, link("/ui/summaries", request=row["request_id"]))
    for call in row["calls"]:
        if call["error"]:
            yield Event(f"Failed {call['purpose']}", "bad", call["error"])


def _decisions(row: Json | None) -> Json:
    return row["outline"].get("decisions", {}) if row else {}


def _window(row: Json | None) -> str:
    """The part of a shape that changes only at a cut."""
    return str(row["shape"] or "").partition(":")[0] if row else ""


def _task(row: Json | None) -> str:
    task = TaskShown.read(_decisions(row))
    if task is None or task.status == "none":
        return ""
    slots = ", ".join(f"{name}: {as_text(value)}" for name, value in task.slots.items())
    return f"{task.task or 'task'} is {task.status}" + (f" ({slots})" if slots else "")
