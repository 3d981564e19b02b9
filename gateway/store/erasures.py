"""Keeps work that was under way at a deletion, in any process, from writing its text back.

A deletion first leaves a mark in `meta`: a hash of what is deleted, and an id that sorts by time as requests' do.
Whatever stores a request's text checks, in the same transaction, that no later mark covers the request.
"""

import time
from collections.abc import Iterable, Sequence
from typing import Any

from sqlalchemy import select
from sqlalchemy.ext.asyncio import AsyncConnection

from gateway.call import Call, new_request_id
from gateway.store.database import CONTENT_LOCK, Database
from gateway.store.schema import meta
from middleware.codec import fingerprint

#: No stream, job or queued row is expected to outlive this.
MARK_SECONDS = 86400
_PREFIX = "erased:"
_NAMES_PER_QUERY = 2000
#: For a statement that takes `parameters`.
NOT_ERASED = "NOT EXISTS (SELECT 1 FROM meta WHERE name IN (:mark0, :mark1, :mark2, :mark3) AND value > :began)"
_LATEST = _PREFIX + "latest"


def mark_of(tenant: str, kind: str = "tenant", name: str | None = None) -> str:
    """`kind` is `tenant`, `session`, `user` or `request`."""
    return _PREFIX + fingerprint(repr((tenant, kind, name)).encode("utf-8", "replace")).hex()


class Erased(Exception):
    """What the request belongs to was deleted after it began."""


def parameters(call: Call) -> dict[str, Any]:
    return {f"mark{number}": mark for number, mark in enumerate(_marks(call))} | {"began": call.request_id}


async def is_erased(database: Database, connection: AsyncConnection, call: Call) -> bool:
    return bool(await erased_among(database, connection, [call]))


async def was_erased(database: Database, call: Call) -> bool:
    """After a statement with `NOT_ERASED` has changed nothing."""
    return not await database.patient_lookup(f"SELECT 1 WHERE {NOT_ERASED}", **parameters(call))


def _marks(call: Call) -> list[str]:
    named = {"tenant": None, "session": call.session_id, "user": call.user_id, "request": call.request_id}
    return [mark_of(call.tenant, kind, name) for kind, name in named.items()]


async def leave_marks(database: Database, marks: Iterable[str]) -> None:
    """Once this returns, every writer that has not seen them has ended."""
    async with database.write() as connection:
        await database.lock(connection, CONTENT_LOCK)
        now, insert = new_request_id(), database.insert(meta)
        statement = insert.on_conflict_do_update(index_elements=["name"], set_={"value": insert.excluded.value})
        await connection.execute(statement, [{"name": name, "value": now} for name in {_LATEST, *marks}])


async def erased_among(database: Database, connection: AsyncConnection, calls: Sequence[Call]) -> set[str]:
    """The ids of the requests that were deleted after they began. No deletion starts before the transaction ends."""
    await database.lock(connection, CONTENT_LOCK, shared=True)
    latest = await connection.scalar(select(meta.c.value).where(meta.c.name == _LATEST)) or ""
    marks = {call.request_id: _marks(call) for call in calls if call.request_id < latest}
    names, found = list({name for names in marks.values() for name in names}), dict[str, str]()
    for start in range(0, len(names), _NAMES_PER_QUERY):
        rows = await connection.execute(select(meta).where(meta.c.name.in_(names[start : start + _NAMES_PER_QUERY])))
        found |= {row.name: row.value for row in rows}
    return {began for began, names in marks.items() if any(found.get(name, "") > began for name in names)}


async def expire_marks(database: Database) -> None:
    expired = f"{int((time.time() - MARK_SECONDS) * 1e6):013x}"
    sql = "DELETE FROM meta WHERE name LIKE :marks AND value < :expired"
    await database.change(sql, marks=f"{_PREFIX}%", expired=expired)
