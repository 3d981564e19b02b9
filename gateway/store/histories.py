"""Stored history. Each session is a tree of messages, so an edit or a regeneration is one more branch.

The answer to a request waits beside its last message. It becomes a message only if the client sends no copy.
"""

import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import select, text, update

from gateway.call import Call
from gateway.store.database import Database
from gateway.store.erasures import is_erased
from gateway.store.schema import histories
from middleware.codec import dumps, fingerprint, join_array, split_array

_KEYS_PER_QUERY = 5000
_CANDIDATES = 20
_PATH = text("""
    WITH RECURSIVE path AS (
        SELECT hash, parent, digest, depth, body FROM histories WHERE hash = :end
        UNION ALL
        SELECT step.hash, step.parent, step.digest, step.depth, step.body
        FROM histories AS step JOIN path ON step.hash = path.parent
    ) SELECT hash, digest, body FROM path ORDER BY depth""")


class Node(NamedTuple):
    hash: bytes
    digest: bytes
    body: str

    @property
    def raws(self) -> list[bytes]:
        return split_array(self.body.encode())


class Asked(NamedTuple):
    hash: bytes
    at: float
    #: None while it is on its way.
    answer: str | None


class Keeper(NamedTuple):
    """Whose history it is. The fields follow the table's columns."""

    tenant: str
    session_id: str | None
    user_key: bytes | None


def hashes_after(parent: bytes, digests: Sequence[bytes]) -> list[bytes]:
    """A root's parent is the scope."""
    return [parent := fingerprint(parent, digest) for digest in digests]


def blanked() -> str:
    return join_array([dumps({"role": "user", "content": "[deleted]"})]).decode()


class StoredHistory:
    """Of one scope: a tenant's session, user and wire format."""

    def __init__(self, database: Database, scope: bytes, keeper: Keeper) -> None:
        self._database = database
        self.scope = scope
        self.keeper = keeper

    async def last_asked(self) -> Asked | None:
        sql = """
            SELECT hash, asked_at, answer FROM histories WHERE scope = :scope AND asked_at IS NOT NULL
            ORDER BY asked_at DESC LIMIT 1"""
        return next((Asked(*row) for row in await self._database.lookup(sql, scope=self.scope)), None)

    async def path(self, end: bytes | None) -> list[Node]:
        return [Node(*row) for row in await self._database.rows(_PATH.bindparams(end=end))] if end else []

    async def parents_of(self, digest: bytes) -> list[bytes | None]:
        """What comes before each of the latest messages that say this."""
        sql = "SELECT parent FROM histories WHERE scope = :scope AND digest = :digest ORDER BY seen_at DESC, depth DESC"
        return [
            row[0] for row in await self._database.lookup(f"{sql} LIMIT {_CANDIDATES}", scope=self.scope, digest=digest)
        ]

    async def present(self, hashes: Sequence[bytes]) -> set[bytes]:
        found: set[bytes] = set()
        for start in range(0, len(hashes), _KEYS_PER_QUERY):
            query = select(histories.c.hash).where(histories.c.hash.in_(hashes[start : start + _KEYS_PER_QUERY]))
            found.update(row[0] for row in await self._database.rows(query))
        return found

    async def ask(self, path: Sequence[Node], new: Sequence[tuple[Node, bytes | None]], call: Call) -> None:
        """Adds the `new` nodes, each with its item's key, after `path`. The last of all awaits an answer."""
        now, rows = time.time(), list[tuple[Any, ...]]()
        parent, root = (path[-1].hash, path[0].hash) if path else (None, new[0][0].hash)
        for depth, (node, item_key) in enumerate(new, len(path)):
            placed = (node.hash, parent, root, self.scope, node.digest, depth)
            rows.append((*placed, *self.keeper, item_key, call.request_id, now, node.body, None, None))
            parent = node.hash
        async with self._database.write() as connection:
            if await is_erased(self._database, connection, call):
                return
            await self._database.insert_new(connection, histories, rows)
            asked = update(histories).where(histories.c.hash == parent)
            await connection.execute(asked.values(asked_at=now, seen_at=now, answer=None))

    async def answer(self, end: bytes, answer: str | None) -> None:
        """A request that got none is as if it had not been sent, or a message that is refused would be for ever."""
        change = "answer = :answer" if answer else "asked_at = NULL, answer = :answer"
        await self._database.change(f"UPDATE histories SET {change} WHERE hash = :hash", hash=end, answer=answer)
