"""Deleting what is remembered of a user, and its retention."""

import time

from sqlalchemy import ColumnElement, delete, exists, func, select, update

from gateway.store.database import Database, utc
from gateway.store.deletion import (
    delete_memos,
    delete_prompts,
    delete_requests,
    delete_rows,
    delete_session_rows,
    forget_items,
)
from gateway.store.erasures import leave_marks, mark_of
from gateway.store.histories import blanked
from gateway.store.remnants import clear_remnants
from gateway.store.schema import histories, logs, memos, user_items, user_turns, users
from gateway.store.users import User, changing
from middleware.errors import ClientError

_LONGEST_ANSWER_SECONDS = 3600


async def erase_user(database: Database, user: User) -> tuple[int, int]:
    """The memory, and the requests and sessions that hold the same words. Returns how many items and requests went."""
    await leave_marks(database, [mark_of(user.tenant, "user", user.id)])
    held = (user_items.c.user_key == user.key) & user_items.c.text.is_not(None)
    items = (await database.rows(select(func.count(user_items.c.id.distinct())).where(held)))[0][0]
    named = {row[0] for row in await database.rows(select(user_items.c.session_id).where(held).distinct())}
    named |= {row[0] for row in await database.rows(select(logs.c.session_id).where(_requests(user)).distinct())}
    await forget_items(database, held)
    await delete_rows(database, histories, histories.c.user_key == user.key)
    logged = memos.c.request_id.in_(select(logs.c.request_id).where(_requests(user)))
    await delete_memos(database, logged | _not_logged_yet(user))
    requests = await delete_requests(database, _requests(user))
    for session_id in filter(None, named):
        others = (logs.c.tenant == user.tenant) & (logs.c.session_id == session_id) & logs.c.user_id.is_not(None)
        if not await database.rows(select(logs.c.request_id).where(others).limit(1)):
            requests += await delete_session_rows(database, user.tenant, session_id)
    await clear_remnants(database)
    return items, requests


async def delete_item(database: Database, user: User, item_id: int) -> None:
    """Any later prompt of the user may quote it, so the log keeps only the figures of those requests."""
    held = (user_items.c.user_key == user.key) & (user_items.c.id == item_id) & user_items.c.text.is_not(None)
    if not (found := await database.rows(select(*user_items.c["key", "said_at", "request_id"]).where(held))):
        raise no_such_item(item_id)
    await leave_marks(database, [mark_of(user.tenant, "user", user.id)])
    began = select(func.min(logs.c.created_at)).where(logs.c.request_id.in_([row.request_id for row in found]))
    since = (await database.rows(began))[0][0] or utc(min(row.said_at for row in found))
    holding = logs.alias()
    conversations = select(holding.c.conversation_id).where(holding.c.request_id.in_([r.request_id for r in found]))
    there = select(logs.c.request_id).where(_requests(user), logs.c.conversation_id.in_(conversations))
    await delete_memos(database, memos.c.request_id.in_(there) | _not_logged_yet(user))
    await delete_prompts(database, _requests(user) & (logs.c.created_at >= since))
    same_text = (histories.c.user_key == user.key) & histories.c.item_key.in_([row.key for row in found])
    await forget_items(database, held, update(histories).where(same_text).values(body=blanked()))
    await clear_remnants(database)


async def expire_users(database: Database, retention_days: float) -> None:
    """What an app wrote stays until it is deleted."""
    if not retention_days:
        return
    cutoff = time.time() - retention_days * 86400
    old = (user_items.c.said_at < cutoff) & (~user_items.c.by_app | user_items.c.text.is_(None))
    owners = select(users.c.tenant, users.c.user_id).where(users.c.key.in_(select(user_items.c.user_key).where(old)))
    for tenant, user_id in await database.rows(owners.where(users.c.user_id.is_not(None))):
        async with changing(database, User(tenant, user_id)) as changes:
            await changes.drop(old)
    await delete_rows(database, user_items, old)
    await delete_rows(database, user_turns, user_turns.c.seen_at < cutoff)
    unused = [~exists().where(table.c.user_key == users.c.key) for table in (user_items, user_turns)]
    async with database.write() as connection:
        await connection.execute(delete(users).where(users.c.item_count == 0, *unused))


def no_such_item(item_id: object) -> ClientError:
    return ClientError(f"The user has no item {str(item_id)[:40]!r}.", "item_not_found", status=404)


def _not_logged_yet(user: User) -> ColumnElement[bool]:
    """A request has no row until its answer ends, so such memos could be anyone's. Others' are made again."""
    recent = (memos.c.tenant == user.tenant) & (memos.c.created_at > utc(time.time() - _LONGEST_ANSWER_SECONDS))
    anothers = (logs.c.session_id == memos.c.session_id, logs.c.tenant == user.tenant, logs.c.user_id != user.id)
    return recent & ~exists().where(logs.c.request_id == memos.c.request_id) & ~exists().where(*anothers)


def _requests(user: User) -> ColumnElement[bool]:
    return (logs.c.user_id == user.id) & (logs.c.tenant == user.tenant)
