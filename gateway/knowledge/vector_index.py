"""A collection's HNSW index: a usearch file beside a SQLite database, a pgvector table on PostgreSQL.

Either is derived from `kb_vectors`, and `sync` repairs it from there.
"""

import asyncio
import os
import secrets
from collections.abc import AsyncIterator
from functools import lru_cache
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import select, text
from sqlalchemy.exc import DBAPIError

from gateway.background import describe
from gateway.errors import UsageError
from gateway.knowledge import local_model
from gateway.store.database import Database, StoreUnavailable
from gateway.store.knowledge_schema import INDEX_PREFIX, vectors

Vectors = NDArray[np.float16]

#: pgvector's limit.
MOST_NEAREST = 1000
_BATCH = 1000
_SEARCH_WIDTH = 96
_MISSING = "its vector index is missing; `kb add` rebuilds it"


class VectorIndex(Protocol):
    async def sync(self) -> bool:
        """Whether it had to change."""

    async def nearest(self, vector: Vectors, count: int) -> list[int]: ...

    async def drop(self) -> None: ...


def vector_index(database: Database, collection: int) -> VectorIndex:
    return _IndexFile(database, collection) if database.is_sqlite else _Table(database, collection)


async def _stored_ids(database: Database, collection: int) -> set[int]:
    return {row[0] for row in await database.rows(select(vectors.c.passage).where(vectors.c.collection == collection))}


async def _batches(database: Database, wanted: set[int]) -> AsyncIterator[tuple[list[int], Vectors]]:
    ids = sorted(wanted)
    for start in range(0, len(ids), _BATCH):
        among = vectors.c.passage.in_(ids[start : start + _BATCH])
        if rows := await database.rows(select(vectors).where(among).order_by(vectors.c.passage)):
            yield [row.passage for row in rows], np.stack([np.frombuffer(row.vector, np.float16) for row in rows])


class _IndexFile:
    def __init__(self, database: Database, collection: int) -> None:
        self._database = database
        self._collection = collection
        self._path = Path(f"{database.path}-vectors-{collection}")

    async def sync(self) -> bool:
        wanted = await _stored_ids(self._database, self._collection)
        index: Any = await asyncio.to_thread(_restore, self._path, False)
        held = set() if index is None else set(np.asarray(index.keys).tolist())
        if held == wanted:
            return False
        if len(held - wanted) > len(held & wanted):
            index, held = None, set()  # a graph of mostly removed nodes searches badly
        if held - wanted:
            await asyncio.to_thread(index.remove, np.array(sorted(held - wanted), np.uint64))
        async for ids, batch in _batches(self._database, wanted - held):
            index = _index_class()(ndim=batch.shape[1], metric="cos", dtype="f16") if index is None else index
            await asyncio.to_thread(index.add, np.array(ids, np.uint64), batch)
        await (self.drop() if index is None else asyncio.to_thread(self._save, index))
        return True

    async def nearest(self, vector: Vectors, count: int) -> list[int]:
        def search() -> list[int]:
            status = self._path.stat() if self._path.exists() else None
            if status is None or (index := _viewed(self._path, status.st_ino, status.st_mtime_ns)) is None:
                raise StoreUnavailable(_MISSING)
            return list(index.search(vector, count, threads=1).keys.tolist())

        return await asyncio.to_thread(search)

    async def drop(self) -> None:
        self._path.unlink(missing_ok=True)

    def _save(self, index: Any) -> None:
        """Gateways map the file, so it is replaced and never written over."""
        draft = self._path.with_name(f"{self._path.name}.{secrets.token_hex(4)}")
        try:
            draft.touch(0o600)
            index.save(draft)
            os.replace(draft, self._path)
        finally:
            draft.unlink(missing_ok=True)


def _index_class() -> Any:
    local_model.runtime()  # usearch makes its symbols global, and onnxruntime crashes if it is loaded after that
    from usearch.index import Index

    return Index


def _restore(path: Path, view: bool) -> Any:
    kind = _index_class()
    try:
        index = kind.restore(path, view=view) if path.exists() else None
    except (RuntimeError, ValueError):
        return None  # damaged, which is as good as missing
    if index is not None:
        index.expansion_search = _SEARCH_WIDTH
    return index


@lru_cache(maxsize=32)  # mapped files, whose pages the system shares between workers and takes back at will
def _viewed(path: Path, inode: int, modified: int) -> Any:
    return _restore(path, view=True)


class _Table:
    def __init__(self, database: Database, collection: int) -> None:
        self._database = database
        self._collection = collection
        self._name = f"{INDEX_PREFIX}_vectors_{collection:d}"

    async def sync(self) -> bool:
        database, name = self._database, self._name
        wanted = await _stored_ids(database, self._collection)
        exists = (await database.rows(text(f"SELECT to_regclass('{name}') IS NOT NULL")))[0][0]
        held = {row[0] for row in await database.rows(text(f"SELECT id FROM {name}"))} if exists else set()
        if held - wanted:
            async with database.write() as connection:
                await connection.exec_driver_sql(f"DELETE FROM {name} WHERE id = ANY($1)", (list(held - wanted),))
        async for ids, batch in _batches(database, wanted - held):
            exists = exists or await self._create(batch.shape[1])
            insert = f"INSERT INTO {name} VALUES ($1, $2::real[]::halfvec) ON CONFLICT DO NOTHING"
            async with database.write() as connection:
                await connection.exec_driver_sql(insert, list(zip(ids, batch.tolist(), strict=True)))
        if exists:  # after the rows, since building it at once is several times quicker
            hnsw = f"CREATE INDEX IF NOT EXISTS ix_{name} ON {name} USING hnsw (vector halfvec_cosine_ops)"
            await self._define(hnsw)
        return held != wanted

    async def nearest(self, vector: Vectors, count: int) -> list[int]:
        query = f"SELECT id FROM {self._name} ORDER BY vector <=> $1::real[]::halfvec LIMIT {count:d}"
        async with self._database.read() as connection:
            await connection.exec_driver_sql(f"SET LOCAL hnsw.ef_search = {max(_SEARCH_WIDTH, count):d}")
            return list((await connection.exec_driver_sql(query, (vector.tolist(),))).scalars())

    async def drop(self) -> None:
        await self._define(f"DROP TABLE IF EXISTS {self._name}")

    async def _create(self, dimensions: int) -> bool:
        await self._define("CREATE EXTENSION IF NOT EXISTS vector")
        columns = f"id integer PRIMARY KEY, vector halfvec({dimensions:d}) NOT NULL"
        await self._define(f"CREATE TABLE IF NOT EXISTS {self._name} ({columns})")
        return True

    async def _define(self, statement: str) -> None:
        try:
            async with self._database.write() as connection:
                await connection.exec_driver_sql(statement)
        except DBAPIError as error:
            raise UsageError(f"Embeddings on PostgreSQL need pgvector 0.7 or later: {describe(error)}") from None
