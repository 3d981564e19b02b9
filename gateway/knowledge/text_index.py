"""Which passages hold a term: FTS5 on SQLite, a tsvector under GIN on PostgreSQL.

Both hold only tokens made of a collection's id and a term's hash. So users' text never meets a query syntax, and the
two databases find the same passages.
"""

import json
from collections.abc import Sequence

import numpy as np
from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncConnection

from gateway.store.database import Database
from middleware.retrieval.index import Hashes, Ids, by_stress

_MARKS = "mx"  # mentioned, stressed
_MAX_POSTINGS = 100_000
_SQLITE_POSTINGS = text(
    "SELECT (SELECT group_concat(rowid) FROM"
    f" (SELECT rowid FROM kb_index WHERE kb_index MATCH token.value LIMIT {_MAX_POSTINGS}))"
    " FROM json_each(:tokens) AS token ORDER BY token.key"
)
_POSTGRES_POSTINGS = text(
    "SELECT (SELECT string_agg(rowid::text, ',') FROM kb_index WHERE terms @@ token::tsquery)"
    " FROM json_array_elements_text(CAST(CAST(:tokens AS text) AS json)) WITH ORDINALITY AS given (token, place)"
    " ORDER BY place"
)


def tokens(collection: int, encoded: bytes) -> str:
    return " ".join(filter(None, map(_spelled, _prefixes(collection), by_stress(encoded))))


async def add(connection: AsyncConnection, rows: Sequence[tuple[int, str]]) -> None:
    """`rows` are passages' ids with their `tokens`."""
    values = "?, ?" if connection.dialect.name == "sqlite" else "$1, array_to_tsvector(string_to_array($2, ' '))"
    if rows:
        await connection.exec_driver_sql(f"INSERT INTO kb_index (rowid, terms) VALUES ({values})", sorted(rows))


async def remove(connection: AsyncConnection, collection: int, rows: Sequence[tuple[int, bytes]]) -> None:
    """`rows` are passages' ids with their stored terms: FTS5 keeps no copy, and must be told what to forget."""
    if rows and connection.dialect.name == "sqlite":
        forgotten = [(passage, tokens(collection, encoded)) for passage, encoded in sorted(rows)]
        await connection.exec_driver_sql(
            "INSERT INTO kb_index (kb_index, rowid, terms) VALUES ('delete', ?, ?)", forgotten
        )
    elif rows:
        await connection.exec_driver_sql("DELETE FROM kb_index WHERE rowid = ANY($1)", ([row[0] for row in rows],))


async def tidy(connection: AsyncConnection) -> None:
    """GIN keeps new entries in a list that every lookup would read through."""
    if connection.dialect.name != "sqlite":
        await connection.exec_driver_sql("SELECT gin_clean_pending_list('ix_kb_index_terms')")


async def postings(database: Database, collection: int, hashes: Sequence[int]) -> list[tuple[Ids, Ids]]:
    """For each term, the passages that mention it and those that stress it."""
    wanted = json.dumps([f"{prefix}{term:08x}" for term in hashes for prefix in _prefixes(collection)])
    async with database.read() as connection:
        if not database.is_sqlite:  # the planner takes reading a tsvector to be free
            await connection.exec_driver_sql(
                "SELECT set_config('enable_seqscan', 'off', true), set_config('jit', 'off', true)"
            )
        found = await connection.scalars(
            _SQLITE_POSTINGS if database.is_sqlite else _POSTGRES_POSTINGS, {"tokens": wanted}
        )
        lists = [np.fromstring(ids or "", np.int64, sep=",") for ids in found]
    return list(zip(lists[::2], lists[1::2], strict=True))


def _prefixes(collection: int) -> list[str]:
    return [f"{collection}{mark}" for mark in _MARKS]


def _spelled(prefix: str, hashes: Hashes) -> str:
    spelled = hashes.astype(">u4").tobytes().hex(" ", 4)
    return spelled and prefix + spelled.replace(" ", f" {prefix}")
