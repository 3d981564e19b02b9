"""Reading the log."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, LargeBinary, Select, case, func, select

from gateway.store.database import Database
from gateway.store.schema import logs, meta, model_calls
from gateway.store.writer import DROPPED
from middleware.codec import Json

_INTERNAL = ("shape", "stable_tokens")
PUBLIC_COLUMNS = [c for c in logs.columns if not isinstance(c.type, LargeBinary) and c.name not in _INTERNAL]


@dataclass(frozen=True)
class LogFilter:
    session: str | None = None
    tenant: str | None = None
    model: str | None = None
    mode: str | None = None
    status: int | None = None
    since: datetime | None = None

    def conditions(self) -> list[ColumnElement[bool]]:
        equal = {
            "conversation_id": self.session,
            "tenant": self.tenant,
            "model": self.model,
            "mode": self.mode,
        }
        found = [logs.c[name] == value for name, value in {**equal, "status": self.status}.items() if value is not None]
        return found + ([logs.c.created_at >= self.since] if self.since else [])


async def list_requests(database: Database, which: LogFilter, limit: int) -> list[Json]:
    """Newest first."""
    query = select(*PUBLIC_COLUMNS).where(*which.conditions()).order_by(logs.c.request_id.desc()).limit(limit)
    return await as_dicts(database, query)


async def find_request(database: Database, request_id: str) -> Json | None:
    rows = await as_dicts(database, select(*PUBLIC_COLUMNS).where(logs.c.request_id == request_id))
    return rows[0] if rows else None


async def calls_of(database: Database, request_id: str) -> list[Json]:
    return await as_dicts(database, select(model_calls).where(model_calls.c.request_id == request_id).order_by("id"))


async def totals_by_mode(database: Database, which: LogFilter) -> list[Json]:
    sums = ("tokens_before", "tokens_after", "prompt_tokens", "cached_tokens", "cost", "baseline_cost")
    query = select(
        logs.c.mode,
        func.count().label("requests"),
        func.sum(case((logs.c.status >= 400, 1), else_=0)).label("failed"),
        *(func.coalesce(func.sum(logs.c[name]), 0).label(name) for name in sums),
    )
    return await as_dicts(database, query.where(*which.conditions()).group_by(logs.c.mode).order_by(logs.c.mode))


async def dropped_rows(database: Database) -> int:
    rows = await database.rows(select(meta.c.value).where(meta.c.name == DROPPED))
    return int(rows[0][0]) if rows else 0


async def as_dicts(database: Database, query: Select[*tuple[Any, ...]]) -> list[Json]:
    return [row._asdict() for row in await database.rows(query)]
