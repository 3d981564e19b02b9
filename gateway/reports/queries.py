"""Filters on the log, and its rows and counters as JSON."""

import re
import time
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass, fields
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import ColumnElement, FromClause, LargeBinary, Select, exists, select

from gateway.reports.matching import matches
from gateway.store.database import Database, utc
from gateway.store.feedback import BAD, GOOD, RATES_REQUEST
from gateway.store.outcome import failed
from gateway.store.schema import feedback, logs, meta, model_calls
from gateway.store.writer import DROPPED, LOOKUPS, UNREWRITTEN
from middleware.codec import Json, printable
from middleware.errors import ClientError

_INTERNAL = ("shape", "stable_tokens")
PUBLIC_COLUMNS = [
    *(c for c in logs.columns if not isinstance(c.type, LargeBinary) and c.name not in _INTERNAL),
    feedback.c.rating,
    feedback.c.comment,
]
RATED_LOGS = logs.outerjoin(feedback, RATES_REQUEST)
_STATUS_CLASSES = {"2xx": (200, 299), "4xx": (400, 499), "5xx": (500, 599)}
_STATUS_WORDS = ("ok", "error", *_STATUS_CLASSES)
_RATINGS = {"good": (GOOD,), "bad": (BAD,), "any": (GOOD, BAD)}
_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_MAX_FILTER = 500
_LATEST_SECONDS = 1 << 36
_PAGE = 500


@dataclass(frozen=True)
class LogFilter:
    session: str | None = None
    tenant: str | None = None
    model: str | None = None
    mode: str | None = None
    #: A code, or one of `_STATUS_WORDS`.
    status: int | str | None = None
    since: datetime | None = None
    until: datetime | None = None
    feedback: str | None = None
    #: Words in the question, the error or the session's id.
    search: str | None = None

    @classmethod
    def parse(cls, given: Mapping[str, str | None]) -> "LogFilter":
        """From flags or a query string. Empty values and other names are ignored."""
        values: dict[str, Any] = {}
        for name in (field.name for field in fields(cls)):
            if text := printable(given.get(name) or "").strip():
                if len(text) > _MAX_FILTER:
                    raise _bad_filter(name, f"at most {_MAX_FILTER} characters long", text)
                values[name] = _read_filter(name, text)
        return cls(**values)

    def conditions(self, table: FromClause = logs, few_rows: bool = False) -> list[ColumnElement[bool]]:
        """`few_rows` says that something else narrows the search, so it need not start from the feedback."""
        row = table.c
        equal = {"conversation_id": self.session, "tenant": self.tenant, "model": self.model, "mode": self.mode}
        found = [row[name] == value for name, value in equal.items() if value is not None]
        if self.status in ("ok", "error"):
            found.append(failed(table) if self.status == "error" else ~failed(table))
        elif isinstance(self.status, str):
            found.append(row.status.between(*_STATUS_CLASSES[self.status]))
        elif self.status is not None:
            found.append(row.status == self.status)
        if self.since:
            found.append(row.created_at >= self.since)
        if self.until:
            found.append(row.created_at < self.until)
        if self.feedback:
            rated = feedback.alias()
            wanted = rated.c.rating.in_(_RATINGS[self.feedback])
            if not few_rows:
                found.append(row.request_id.in_(select(rated.c.request_id).where(wanted)))
            found.append(exists().where(wanted, rated.c.request_id == row.request_id, rated.c.tenant == row.tenant))
        if self.search:
            found.append(matches(self.search, (row.question, row.error, row.session_id)))
        return found


def _read_filter(name: str, text: str) -> Any:
    word = text.lower()
    if name == "status":
        if not (word in _STATUS_WORDS or re.fullmatch("[1-5][0-9][0-9]", word)):
            raise _bad_filter(name, f"a code such as 429, or one of {', '.join(_STATUS_WORDS)}", text)
        return word if word in _STATUS_WORDS else int(word)
    if name == "feedback" and word not in _RATINGS:
        raise _bad_filter(name, f"one of {', '.join(_RATINGS)}", text)
    if name in ("since", "until"):
        if ago := re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?) ?([smhdw])", word):
            return utc(max(time.time() - float(ago[1]) * _UNIT_SECONDS[ago[2]], 0))
        try:
            moment = datetime.fromisoformat(text)
            seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
            return utc(min(max(seconds, 0), _LATEST_SECONDS))
        except (ValueError, OverflowError):
            raise _bad_filter(name, "an age such as 30m, 24h or 7d, or a time such as 2026-01-31T09:00", text) from None
    return word if name in ("mode", "feedback") else text


def _bad_filter(name: str, expected: str, text: str) -> ClientError:
    return ClientError(f"`{name}` must be {expected}, not {text[:40]!r}.", "invalid_filter", param=name)


async def has_more_than(database: Database, which: LogFilter, count: int) -> bool:
    return bool(await database.rows(select(logs.c.created_at).where(*which.conditions()).offset(count).limit(1)))


def between(before: str | None, down_to: str | None = None) -> list[ColumnElement[bool]]:
    """Request ids sort by time, so they mark where a page starts and ends."""
    below = [logs.c.request_id < before] if before else []
    return below + ([logs.c.request_id >= down_to] if down_to else [])


async def list_requests(
    database: Database, which: LogFilter, limit: int, before: str | None = None, down_to: str | None = None
) -> list[Json]:
    """Newest first."""
    query = select(*PUBLIC_COLUMNS).select_from(RATED_LOGS).where(*which.conditions(), *between(before, down_to))
    return await as_dicts(database, query.order_by(logs.c.request_id.desc()).limit(limit))


async def pages_of_requests(database: Database, which: LogFilter, limit: int | None) -> AsyncIterator[list[Json]]:
    """Newest first, holding neither all the rows nor a transaction."""
    before, left = None, limit
    while left != 0 and (rows := await list_requests(database, which, min(left or _PAGE, _PAGE), before)):
        yield rows
        if len(rows) < _PAGE:
            return
        before, left = rows[-1]["request_id"], left and left - len(rows)


async def find_request(database: Database, request_id: str) -> Json | None:
    query = select(*PUBLIC_COLUMNS).select_from(RATED_LOGS).where(logs.c.request_id == printable(request_id))
    rows = await as_dicts(database, query)
    return rows[0] if rows else None


async def calls_of(database: Database, request_id: str) -> list[Json]:
    return await as_dicts(database, select(model_calls).where(model_calls.c.request_id == request_id).order_by("id"))


async def latest_failure(database: Database, purpose: str) -> Json | None:
    """Of the gateway's own calls."""
    query = select(model_calls).where(model_calls.c.purpose == purpose, model_calls.c.error.is_not(None))
    return next(iter(await as_dicts(database, query.order_by(model_calls.c.created_at.desc()).limit(1))), None)


async def badly_rated(database: Database, limit: int | None) -> list[Json]:
    """`request_id`, `rating` and `comment` of the requests with bad feedback, newest first."""
    query = select(feedback.c.request_id, feedback.c.rating, feedback.c.comment).join(logs, RATES_REQUEST)
    return await as_dicts(
        database, query.where(feedback.c.rating == BAD).order_by(feedback.c.request_id.desc()).limit(limit)
    )


async def dropped_rows(database: Database) -> int:
    rows = await database.rows(select(meta.c.value).where(meta.c.name == DROPPED))
    return int(rows[0][0]) if rows else 0


async def unrewritten_calls(database: Database) -> dict[str, int]:
    """By API, since the database was made: model calls that passed with no mode and no log row."""
    return await _counters(database, UNREWRITTEN)


async def conversation_lookups(database: Database) -> dict[str, int]:
    return {"hit": 0, "miss": 0} | await _counters(database, LOOKUPS)


async def _counters(database: Database, prefix: str) -> dict[str, int]:
    rows = await database.rows(select(meta).where(meta.c.name.startswith(prefix)).order_by(meta.c.name))
    return {name.removeprefix(prefix): int(value) for name, value in rows}


async def as_dicts(database: Database, query: Select[*tuple[Any, ...]]) -> list[Json]:
    return [row._asdict() for row in await database.rows(query)]
