"""Retention, and deleting a session or tenant with all that was derived from it. Always in small batches."""

import asyncio
import time
from collections.abc import Iterable

from sqlalchemy import ColumnElement, Table, delete, exists, select, tuple_
from sqlalchemy.ext.asyncio import AsyncConnection

from gateway.settings import LogSettings
from gateway.store.database import Database, utc
from gateway.store.schema import details, links, logs, memos, messages, model_calls, sessions
from gateway.store.writer import CONTENT_LOCK

_BATCH = 200
_LINKS_PER_STEP = 2000


async def apply_retention(database: Database, settings: LogSettings, stopping: asyncio.Event | None = None) -> int:
    cutoff = utc(time.time() - settings.retention_days * 86400 if settings.retention_days else 0)
    if settings.max_rows:
        oldest_kept = select(logs.c.created_at).order_by(logs.c.created_at.desc()).offset(settings.max_rows - 1)
        cutoff = max([cutoff, *(row[0] for row in await database.rows(oldest_kept.limit(1)))])
    removed = await _delete_requests(database, logs.c.created_at < cutoff, stopping)
    await _delete_rows(database, model_calls, model_calls.c.created_at < cutoff)
    if settings.retention_days:
        expired = utc(time.time() - settings.retention_days * 86400)
        await _delete_rows(database, memos, memos.c.created_at < expired)
        in_use = exists().where(logs.c.session_id == sessions.c.session_id, logs.c.tenant == sessions.c.tenant)
        await _delete_rows(database, sessions, (sessions.c.updated_at < expired) & ~in_use)
    return removed


async def delete_session(database: Database, tenant: str, session_id: str) -> int:
    """`session_id` may also be the id that the log gave to a conversation without one."""
    requests = (logs.c.tenant == tenant) & ((logs.c.conversation_id == session_id) | (logs.c.session_id == session_id))
    for table in (memos, model_calls):
        made_for = table.c.request_id.in_(select(logs.c.request_id).where(requests))
        await _delete_rows(
            database, table, (table.c.tenant == tenant) & (made_for | (table.c.session_id == session_id))
        )
    await _delete_rows(database, sessions, (sessions.c.tenant == tenant) & (sessions.c.session_id == session_id))
    return await _delete_requests(database, requests)


async def delete_tenant(database: Database, tenant: str) -> int:
    for table in (memos, model_calls, sessions):
        await _delete_rows(database, table, table.c.tenant == tenant)
    return await _delete_requests(database, logs.c.tenant == tenant)


async def _delete_rows(database: Database, table: Table, which: ColumnElement[bool]) -> None:
    key = list(table.primary_key.columns)
    while await database.rows(select(*key).where(which).limit(1)):
        async with database.write() as connection:
            await connection.execute(delete(table).where(tuple_(*key).in_(select(*key).where(which).limit(_BATCH))))


async def _delete_requests(
    database: Database, which: ColumnElement[bool], stopping: asyncio.Event | None = None
) -> int:
    removed = 0
    while not (stopping and stopping.is_set()):
        ids = [row[0] for row in await database.rows(select(logs.c.request_id).where(which).limit(_BATCH))]
        if not ids:
            break
        async with database.write() as connection:
            await database.lock(connection, CONTENT_LOCK)
            await connection.execute(delete(logs).where(logs.c.request_id.in_(ids)))
            gone = delete(details).where(details.c.request_id.in_(ids)).returning(details.c.history, details.c.frame)
            await _release(connection, [head for row in await connection.execute(gone) for head in row])
        removed += len(ids)
        await asyncio.sleep(0.005)  # lets the log's writer have the lock
    return removed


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
