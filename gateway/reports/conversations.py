"""Reading the log by session. A conversation that was given no session id goes by its first request's id."""

import os
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, case, exists, func, select, union

from gateway.reports.queries import PUBLIC_COLUMNS, RATED_LOGS, LogFilter, as_dicts, between
from gateway.store.database import Database
from gateway.store.feedback import BAD
from gateway.store.memos import SUMMARY
from gateway.store.outcome import failed
from gateway.store.schema import details, feedback, logs, memos, model_calls, sessions, users
from middleware.codec import Json, loads, printable
from middleware.errors import ClientError

_IS_SUMMARY = (memos.c.kind == SUMMARY) & memos.c.value.is_not(None)


class Owner(NamedTuple):
    tenant: str
    session: str

    @property
    def filter(self) -> LogFilter:
        return LogFilter(tenant=self.tenant, session=self.session)


async def find_owner(database: Database, session: str, tenant: str | None) -> Owner:
    """The tenant need be named only where several have used the id."""
    session, tenant = printable(session), tenant and printable(tenant)
    holders = [
        select(column.table.c.tenant).where(column == session, *([column.table.c.tenant == tenant] if tenant else []))
        for column in (logs.c.conversation_id, sessions.c.session_id, memos.c.session_id)
    ]
    found = sorted(row[0] for row in await database.rows(union(*holders).limit(6)))
    if not found:
        raise ClientError(f"There is no session {session[:100]!r}.", "session_not_found", status=404)
    if len(found) > 1:
        problem = f"Several tenants have a session {session[:100]!r}. Name the tenant: {', '.join(found)}."
        raise ClientError(problem, "ambiguous_session", param="tenant", status=409)
    return Owner(found[0], session)


async def find_tenant(database: Database, tenant: str) -> str:
    """A mistyped name must not pass for a finished deletion."""
    name = printable(tenant)
    for table in (sessions, users, logs, memos, model_calls, feedback):
        if await database.rows(select(table.c.tenant).where(table.c.tenant == name).limit(1)):
            return name
    raise ClientError(f"Nothing is stored for a tenant {name[:100]!r}.", "tenant_not_found", status=404)


async def list_sessions(
    database: Database, which: LogFilter, limit: int, before: str | None = None, down_to: str | None = None
) -> list[Json]:
    """Sessions with a request that matches, by the latest such request, which also gives the question and mode."""
    later = logs.alias()
    same = (later.c.conversation_id == logs.c.conversation_id) & (later.c.tenant == logs.c.tenant)
    matches = which.conditions(later, few_rows=True)
    is_last = ~exists().where(same, later.c.request_id > logs.c.request_id, *matches)
    shown = ("request_id", "tenant", "session_id", "conversation_id", "question", "mode", "model")
    query = select(*(logs.c[name] for name in shown)).where(*which.conditions(), is_last, *between(before, down_to))
    latest = await as_dicts(database, query.order_by(logs.c.request_id.desc()).limit(limit))
    served = ~failed()
    sums = select(
        logs.c.tenant,
        logs.c.conversation_id,
        func.count().label("requests"),
        func.count(case((~served, 1))).label("failed"),
        func.count(case((feedback.c.rating == BAD, 1))).label("rated_bad"),
        func.max(logs.c.created_at).label("last_at"),
        *(func.sum(case((served, logs.c[name]))).label(name) for name in ("tokens_before", "tokens_after")),
    )
    among = logs.c.conversation_id.in_({row["conversation_id"] for row in latest})
    sums = sums.select_from(RATED_LOGS).where(among).group_by(logs.c.conversation_id, logs.c.tenant)
    totals = {(row["tenant"], row["conversation_id"]): row for row in await as_dicts(database, sums)}
    return [row | totals[key] for row in latest if (key := (row["tenant"], row["conversation_id"])) in totals]


async def session_requests(database: Database, owner: Owner, limit: int, before: str | None = None) -> list[Json]:
    """Newest first, each with its `shape`, its `outline`, and the `summaries` and `calls` made for it."""
    source = RATED_LOGS.outerjoin(details, details.c.request_id == logs.c.request_id)
    query = select(*PUBLIC_COLUMNS, logs.c.shape, details.c.plan).select_from(source).where(*owner.filter.conditions())
    rows = await as_dicts(database, query.where(*between(before)).order_by(logs.c.request_id.desc()).limit(limit))
    by_id = {row["request_id"]: row for row in rows}
    for row in rows:
        row.update(outline=loads((row.pop("plan") or "{}").encode()), summaries=[], calls=[])
    for summary in await _summaries(database, memos.c.request_id.in_(by_id), memos.c.created_at):
        by_id[summary["request_id"]]["summaries"].append(summary)
    for call in await as_dicts(database, select(model_calls).where(model_calls.c.request_id.in_(by_id))):
        by_id[call["request_id"]]["calls"].append(call)
    return rows


async def following_request(database: Database, row: Json) -> Json | None:
    """The next that was served and continues it."""
    after = (logs.c.conversation_id == row["conversation_id"]) & (logs.c.request_id > row["request_id"]) & ~failed()
    query = select(logs.c.request_id, logs.c.mode).where(after, logs.c.previous_request_id == row["request_id"])
    return next(iter(await as_dicts(database, query.order_by(logs.c.request_id).limit(1))), None)


async def neighbours(database: Database, row: Json) -> tuple[str | None, str | None]:
    """The ids of the requests before and after it, of the same conversation and user."""
    ids, own = logs.c.request_id, row["request_id"]
    same = select(ids).where(*Owner(row["tenant"], row["conversation_id"]).filter.conditions()).limit(1)
    same = same.where(logs.c.user_id.is_not_distinct_from(row["user_id"]))
    sides = (same.where(ids < own).order_by(ids.desc()), same.where(ids > own).order_by(ids))
    before, after = (await database.rows(select(*(side.scalar_subquery() for side in sides))))[0]
    return before, after


async def latest_summaries(database: Database, owner: Owner, limit: int) -> list[Json]:
    made_for = memos.c.request_id.in_(select(logs.c.request_id).where(*owner.filter.conditions()))
    return await _summaries(database, made_for, memos.c.request_id.desc(), limit)


async def summaries_of(database: Database, request_id: str) -> list[Json]:
    return await _summaries(database, memos.c.request_id == printable(request_id), memos.c.created_at)


async def random_summaries(database: Database, count: int) -> list[Json]:
    """Keys are hashes, so those that follow a random one are a random sample."""
    start = os.urandom(16)
    found = await _summaries(database, memos.c.key >= start, memos.c.key, count)
    return found + await _summaries(database, memos.c.key < start, memos.c.key, count - len(found))


async def _summaries(
    database: Database, which: ColumnElement[bool], order: ColumnElement[Any], limit: int | None = None
) -> list[Json]:
    query = select(memos.c.request_id, memos.c.created_at, memos.c.value).where(_IS_SUMMARY, which)
    rows = await as_dicts(database, query.order_by(order).limit(limit))
    return [{**loads(row.pop("value").encode()), **row} for row in rows]
