"""The vectors that recall compares, as rows of `memos`, so that retention and deletion take them with the rest.

A row is reserved before its text goes to the model, and only a row that is still there is filled. So a deletion in
between, by any process, is not undone.
"""

import asyncio
from base64 import b64decode, b64encode
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager

from sqlalchemy import bindparam, delete, select, update
from sqlalchemy.ext.asyncio import AsyncConnection

from gateway.call import Call
from gateway.store.database import Database, StoreUnavailable
from gateway.store.erasures import is_erased
from gateway.store.memos import VECTOR
from gateway.store.schema import memos

_KEYS_AT_ONCE = 256
_MAX_WAITING = 500


class StoredVectors:
    """`variant` stands for the model, and a key for the tenant and the text."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._turn = asyncio.Lock()
        self._waiting = 0

    async def find(self, variant: str, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        query = select(memos.c.key, memos.c.value).where(memos.c.variant == variant, memos.c.value.is_not(None))
        found: dict[bytes, bytes] = {}
        for start in range(0, len(keys), _KEYS_AT_ONCE):
            rows = await self._database.rows(query.where(memos.c.key.in_(keys[start : start + _KEYS_AT_ONCE])))
            found |= {row[0]: b64decode(row[1]) for row in rows}
        return found

    async def reserve(self, call: Call, variant: str, keys: Sequence[bytes]) -> None:
        """The rows are as old as the request, and so leave the database with it."""
        if not call.config.settings.log.derived:
            return
        owner = self._database.timestamp(call.created_at), call.tenant, call.session_id, call.request_id
        # In one order everywhere, or two processes could deadlock.
        rows = [(key, variant, VECTOR, *owner, None, None) for key in sorted(keys)]
        async with self._writing() as connection:
            if not await is_erased(self._database, connection, call):
                await self._database.insert_new(connection, memos, rows)

    async def fill(self, variant: str, vectors: Mapping[bytes, bytes]) -> None:
        reserved = memos.c.key == bindparam("wanted"), memos.c.variant == variant, memos.c.value.is_(None)
        rows = [{"wanted": key, "value": b64encode(vectors[key]).decode()} for key in sorted(vectors)]
        async with self._writing() as connection:
            await connection.execute(update(memos).where(*reserved), rows)

    async def discard(self, tenant: str, variant: str) -> None:
        async with self._writing() as connection:
            await connection.execute(delete(memos).where(memos.c.tenant == tenant, memos.c.variant == variant))

    @asynccontextmanager
    async def _writing(self) -> AsyncIterator[AsyncConnection]:
        """One at a time: behind a locked database they would otherwise hold every connection that searches need."""
        if self._waiting >= _MAX_WAITING:
            raise StoreUnavailable("too many vectors are waiting to be stored")
        self._waiting += 1
        try:
            async with self._turn, self._database.write() as connection:
                yield connection
        finally:
            self._waiting -= 1
