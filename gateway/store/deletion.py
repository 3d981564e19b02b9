"""Retention, and deleting a session or tenant with all that was derived from it. Always in small batches."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager

from sqlalchemy import ColumnElement, Executable, Select, Table, delete, exists, func, select, tuple_, update
from sqlalchemy.ext.asyncio import AsyncConnection

from gateway.config.settings import LogSettings
from gateway.store.database import CONTENT_LOCK, Database, utc
from gateway.store.erasures import MARK_SECONDS, expire_marks, leave_marks, mark_of
from gateway.store.feedback import PENDING_SECONDS, RATES_REQUEST
from gateway.store.memos import VECTOR, DatabaseMemos
from gateway.store.remnants import clear_remnants
from gateway.store.schema import (
    details,
    feedback,
    histories,
    links,
    logs,
    memos,
    messages,
    model_calls,
    sessions,
    user_items,
    user_turns,
    users,
)
from gateway.store.spending import expire_spending
from gateway.store.totals import CALLS, LIFETIME, REQUESTS, Rollup
from gateway.store.users import User, changing

_BATCH = 200
_LINKS_PER_STEP = 2000


async def apply_retention(database: Database, settings: LogSettings, stopping: asyncio.Event | None = None) -> int:
    cutoff = utc(time.time() - settings.retention_days * 86400 if settings.retention_days else 0)
    if settings.max_rows:
        oldest_kept = select(logs.c.created_at).order_by(logs.c.created_at.desc()).offset(settings.max_rows - 1)
        cutoff = max([cutoff, *(row[0] for row in await database.rows(oldest_kept.limit(1)))])
    await expire_marks(database)
    await expire_spending(database)
    removed = await delete_requests(database, logs.c.created_at < cutoff, stopping)
    await _delete_calls(database, model_calls.c.created_at < cutoff)
    for rollup in (REQUESTS, CALLS):
        await delete_rows(database, rollup.totals, (rollup.totals.c.number <= 0) & (rollup.totals.c.period != LIFETIME))
    overdue = feedback.c.created_at < utc(time.time() - PENDING_SECONDS)
    await delete_rows(database, feedback, overdue & ~exists().where(RATES_REQUEST))
    # Vectors are large, so `max_rows` bounds them too.
    await delete_rows(database, memos, (memos.c.created_at < cutoff) & (memos.c.kind == VECTOR))
    if settings.retention_days:
        expired = utc(cutoff_seconds := time.time() - settings.retention_days * 86400)
        await delete_rows(database, memos, memos.c.created_at < expired)
        in_use = exists().where(logs.c.session_id == sessions.c.session_id, logs.c.tenant == sessions.c.tenant)
        await delete_rows(database, sessions, (sessions.c.updated_at < expired) & ~in_use)
        last_seen = func.max(histories.c.seen_at)
        idle = select(histories.c.root).group_by(histories.c.root).having(last_seen < cutoff_seconds)
        for (root,) in await database.rows(idle):
            await delete_rows(database, histories, histories.c.root == root)
    return removed


async def delete_session(database: Database, tenant: str, session_id: str) -> int:
    """`session_id` may also be the id that the log gave to a conversation without one."""
    removed = await delete_session_rows(database, tenant, session_id)
    await clear_remnants(database)
    return removed


async def delete_session_rows(database: Database, tenant: str, session_id: str) -> int:
    requests = (logs.c.tenant == tenant) & ((logs.c.conversation_id == session_id) | (logs.c.session_id == session_id))
    ids = select(logs.c.request_id).where(requests)
    unnamed = ids.where(logs.c.session_id.is_(None), logs.c.created_at > utc(time.time() - MARK_SECONDS))
    marks = [mark_of(tenant, "request", row[0]) for row in await database.rows(unnamed)]
    await leave_marks(database, [mark_of(tenant, "session", session_id), *marks])
    await delete_memos(database, (memos.c.tenant == tenant) & _of_the_session(memos, ids, session_id))
    theirs = user_items.c.user_key.in_(select(users.c.key).where(users.c.tenant == tenant))
    await forget_items(database, theirs & _of_the_session(user_items, ids, session_id))
    trees = select(histories.c.root).where(histories.c.tenant == tenant, _of_the_session(histories, ids, session_id))
    for (root,) in await database.rows(trees.distinct()):
        await delete_rows(database, histories, histories.c.root == root)
    await delete_rows(database, sessions, (sessions.c.tenant == tenant) & (sessions.c.session_id == session_id))
    removed = await delete_requests(database, requests)
    await _delete_calls(database, (model_calls.c.tenant == tenant) & (model_calls.c.session_id == session_id))
    return removed


async def delete_tenant(database: Database, tenant: str) -> int:
    await leave_marks(database, [mark_of(tenant)])
    await delete_memos(database, memos.c.tenant == tenant)
    for table in (user_items, user_turns):
        await delete_rows(database, table, table.c.user_key.in_(select(users.c.key).where(users.c.tenant == tenant)))
    for table in (sessions, feedback, histories, users):
        await delete_rows(database, table, table.c.tenant == tenant)
    removed = await delete_requests(database, logs.c.tenant == tenant, indexed=False)
    await _delete_calls(database, model_calls.c.tenant == tenant)
    await clear_remnants(database)
    return removed


async def delete_memos(database: Database, which: ColumnElement[bool]) -> None:
    await delete_rows(database, memos, which)
    await DatabaseMemos(database).new_edition()


async def forget_items(database: Database, which: ColumnElement[bool], also: Executable | None = None) -> None:
    """Of users' memory. `also` is run in the same transaction."""
    holders = users.c.key.in_(select(user_items.c.user_key).where(which)) & users.c.user_id.is_not(None)
    for tenant, user_id in await database.rows(select(users.c.tenant, users.c.user_id).where(holders)):
        async with changing(database, User(tenant, user_id)) as changes:
            await changes.forget(which)
            if also is not None:
                await changes.connection.execute(also)


async def delete_prompts(database: Database, which: ColumnElement[bool]) -> None:
    """These requests keep their figures, and lose their text."""
    has_text = logs.c.question.is_not(None) | exists().where(details.c.request_id == logs.c.request_id)
    query = select(logs.c.request_id).where(which, has_text).limit(_BATCH)
    while ids := [row[0] for row in await database.rows(query)]:
        async with _deleting(database) as connection:
            await connection.execute(update(logs).where(logs.c.request_id.in_(ids)).values(question=None))
            await _delete_details(connection, ids)


def _of_the_session(table: Table, requests: Select[str], session_id: str) -> ColumnElement[bool]:
    return table.c.request_id.in_(requests) | (table.c.session_id == session_id)


@asynccontextmanager
async def _deleting(database: Database) -> AsyncIterator[AsyncConnection]:
    async with database.write() as connection:
        await database.lock(connection, CONTENT_LOCK)
        yield connection
    await asyncio.sleep(0.005)  # lets the log's writer have the lock


async def delete_rows(database: Database, table: Table, which: ColumnElement[bool]) -> None:
    key = list(table.primary_key.columns)
    while found := await database.rows(select(*key).where(which).limit(_BATCH)):
        async with _deleting(database) as connection:
            # The first column alone is there for SQLite, which uses no index for a list of pairs.
            among = key[0].in_([row[0] for row in found]) & tuple_(*key).in_([tuple(row) for row in found])
            await connection.execute(delete(table).where(among, which))


async def _delete_calls(database: Database, which: ColumnElement[bool]) -> None:
    while ids := [row[0] for row in await database.rows(select(model_calls.c.id).where(which).limit(_BATCH))]:
        async with _deleting(database) as connection:
            await _remove(database, connection, CALLS, model_calls.c.id.in_(ids))


async def delete_requests(
    database: Database, which: ColumnElement[bool], stopping: asyncio.Event | None = None, indexed: bool = True
) -> int:
    """Where no index serves `which`, each batch goes on from the last, so that the log is read once."""
    removed, last = 0, ""
    while not (stopping and stopping.is_set()):
        query = select(logs.c.request_id).where(which).limit(_BATCH)
        if not indexed:
            query = query.where(logs.c.request_id > last).order_by(logs.c.request_id)
        if not (ids := [row[0] for row in await database.rows(query)]):
            break
        async with _deleting(database) as connection:
            await _remove(database, connection, CALLS, model_calls.c.request_id.in_(ids))
            await _remove(database, connection, REQUESTS, logs.c.request_id.in_(ids))
            await connection.execute(delete(feedback).where(feedback.c.request_id.in_(ids)))
            await _delete_details(connection, ids)
        removed, last = removed + len(ids), ids[-1]
    return removed


async def _delete_details(connection: AsyncConnection, ids: list[str]) -> None:
    gone = delete(details).where(details.c.request_id.in_(ids)).returning(details.c.history, details.c.frame)
    await _release(connection, [head for row in await connection.execute(gone) for head in row])


async def _remove(database: Database, connection: AsyncConnection, rollup: Rollup, which: ColumnElement[bool]) -> None:
    await connection.execute(rollup.change(database, which, sign=-1, lifetime=False))
    await connection.execute(delete(rollup.rows).where(which))


async def _release(connection: AsyncConnection, heads: Iterable[bytes | None]) -> None:
    """Walks back from `heads`, deleting each link and message that nothing else leads to."""
    child = links.alias()
    unused = (
        ~exists().where(child.c.parent == links.c.hash),
        ~exists().where(details.c.history == links.c.hash),
        ~exists().where(details.c.frame == links.c.hash),
    )
    candidates = list({head for head in heads if head})
    while candidates:
        step, candidates = candidates[:_LINKS_PER_STEP], candidates[_LINKS_PER_STEP:]
        statement = delete(links).where(links.c.hash.in_(step), *unused).returning(links.c.parent, links.c.message)
        if gone := (await connection.execute(statement)).all():
            orphaned = ~exists().where(links.c.message == messages.c.hash)
            await connection.execute(delete(messages).where(messages.c.hash.in_({row[1] for row in gone}), orphaned))
            candidates += {row[0] for row in gone if row[0]}
