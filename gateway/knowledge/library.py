"""Stores and removes documents, in transactions short enough that a running gateway's log never waits long."""

import asyncio
import re
import secrets
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import Row, delete, func, select, update
from sqlalchemy.ext.asyncio import AsyncConnection

from gateway.config.knowledge import EmbeddingSettings
from gateway.errors import UsageError
from gateway.knowledge import text_index
from gateway.knowledge.metadata import filter_pairs
from gateway.store.database import Database, utc
from gateway.store.knowledge_schema import collections, documents, fields, passages, vectors
from middleware.codec import Json, dumps, fingerprint, loads
from middleware.retrieval.index import encode, summarise
from middleware.retrieval.passage import Metadata

_NAME = re.compile(r"\w[\w.-]{0,63}")
_BATCH = 200
_SAMPLE = 2000
# Statistics are sampled again once one passage in this many has changed.
_STALE = 20
_REST_SECONDS = 0.11


class NotFound(UsageError):
    pass


class Text(NamedTuple):
    """A passage to store."""

    source: str
    title: str
    text: str
    metadata: Metadata = {}


class Change(NamedTuple):
    added: int = 0
    removed: int = 0


async def list_collections(database: Database) -> list[Json]:
    files = select(func.count()).where(documents.c.collection == collections.c.id).scalar_subquery()
    shown = collections.c["name", "passages", "embedding", "updated_at"]
    rows = await database.rows(select(*shown, files.label("documents")).order_by(collections.c.name))
    return [{**row._asdict(), "updated_at": f"{row.updated_at:%Y-%m-%dT%H:%M:%SZ}"} for row in rows]


class Collection:
    def __init__(self, database: Database, number: int, name: str) -> None:
        self.database = database
        self.id = number
        self.name = name

    @classmethod
    async def open(cls, database: Database, name: str, create: bool = False) -> "Collection":
        if not _NAME.fullmatch(name):
            raise UsageError(f"A collection's name is up to 64 letters, digits, '_', '-' and '.', not {name[:80]!r}.")
        query = select(collections.c.id).where(collections.c.name == name)
        if not (found := await database.rows(query)) and create:
            empty = {"passages": 0, "changes": 0, "statistics": summarise([]), **_new_version()}
            async with database.write() as connection:
                await connection.execute(
                    database.insert(collections).values(name=name, **empty).on_conflict_do_nothing()
                )
            found = await database.rows(query)
        if not found:
            raise NotFound(f"There is no collection {name!r}.")
        return cls(database, found[0].id, name)

    async def documents(self, source: str | None = None) -> Sequence[Row[*tuple[Any, ...]]]:
        count = select(func.count()).where(passages.c.document == documents.c.id).scalar_subquery()
        query = select(documents, count.label("passages")).where(documents.c.collection == self.id)
        query = query if source is None else query.where(documents.c.source == source)
        return await self.database.rows(query.order_by(documents.c.source))

    async def store(
        self, source: str, path: str | None, digest: bytes, texts: Iterable[Text], header_row: int | None = None
    ) -> Change:
        """Passages that are there already stay. Old ones go last, so a search never finds the document missing."""
        async with self.database.write() as connection:
            values = {"path": path, "digest": None, "header_row": header_row}
            insert = self.database.insert(documents).values(collection=self.id, source=source, **values)
            upsert = insert.on_conflict_do_update(index_elements=["collection", "source"], set_=values)
            document: int = (await connection.execute(upsert.returning(documents.c.id))).scalar_one()
        own = select(passages.c.key, passages.c.id).where(passages.c.document == document)
        stored = {row.key: row.id for row in await self.database.rows(own)}
        seen: set[str] = set()
        remaining, added = iter(texts), 0
        while batch := await asyncio.to_thread(self._prepare, remaining, stored, seen):
            if new := [row for row in batch if row]:
                added += await self._insert(document, new)
        removed = await self._delete([passage for key, passage in stored.items() if key not in seen])
        async with self.database.write() as connection:
            await connection.execute(update(documents).where(documents.c.id == document).values(digest=digest))
        return Change(added, removed)

    async def keep(self, document: int, path: str | None) -> None:
        """Notes that an unchanged file has moved."""
        async with self.database.write() as connection:
            await connection.execute(update(documents).where(documents.c.id == document).values(path=path))

    async def remove(self, document: int) -> int:
        async with self.database.write() as connection:
            await connection.execute(update(documents).where(documents.c.id == document).values(digest=None))
        own = await self.database.rows(select(passages.c.id).where(passages.c.document == document))
        removed = await self._delete([row.id for row in own])
        async with self.database.write() as connection:
            await connection.execute(delete(documents).where(documents.c.id == document))
        return removed

    async def drop(self) -> None:
        """For a collection whose documents are removed."""
        async with self.database.write() as connection:
            await connection.execute(delete(collections).where(collections.c.id == self.id))

    async def refresh(self) -> None:
        """Brings the statistics up to date after changes."""
        size, changes = await self.read("passages", "changes")
        values = {}
        if changes and changes * _STALE >= size:
            picked = select(passages.c.id).where(passages.c.collection == self.id).order_by(passages.c.id)
            ids = [row.id for row in await self.database.rows(picked)]
            evenly = passages.c.id.in_(ids[:: len(ids) // (_SAMPLE + 1) + 1])
            sample = [row.terms for row in await self.database.rows(select(passages.c.terms).where(evenly))]
            values = {"statistics": await asyncio.to_thread(summarise, sample), "changes": 0}
        async with self.database.write() as connection:
            await text_index.tidy(connection)
            if values:
                await self.touch(connection, **values)

    async def read(self, *columns: str) -> Sequence[Any]:
        if not (found := await self.database.rows(select(*collections.c[columns]).where(collections.c.id == self.id))):
            raise NotFound(f"The collection {self.name!r} was removed meanwhile.")
        return found[0]

    async def own_model(self) -> EmbeddingSettings | None:
        return decoded_model((await self.read("own_model"))[0])

    async def remember(self, model: EmbeddingSettings | None) -> None:
        async with self.database.write() as connection:
            await self.touch(connection, own_model=model and msgspec.json.encode(model).decode())

    async def touch(self, connection: AsyncConnection, **values: Any) -> None:
        """A new version, which ends every cached search."""
        statement = update(collections).where(collections.c.id == self.id).values(**_new_version(), **values)
        if not (await connection.execute(statement)).rowcount:
            raise NotFound(f"The collection {self.name!r} was removed meanwhile.")

    def _prepare(self, texts: Iterator[Text], stored: dict[str, int], seen: set[str]) -> list[Json | None]:
        """The next rows, with None for each passage that needs none."""
        rows: list[Json | None] = []
        for text in islice(texts, _BATCH):
            metadata = dumps(text.metadata).decode() if text.metadata else None
            parts = (text.source, text.title, text.text, *filter(None, [metadata]))
            key = fingerprint(*(part.encode() for part in parts))[:6].hex()
            is_new = key not in stored and key not in seen
            seen.add(key)
            row = {**text._asdict(), "key": key, "metadata": metadata}
            rows.append({**row, "terms": encode(text.title, text.text)} if is_new else None)
        return rows

    async def _insert(self, document: int, rows: list[Json]) -> int:
        tokens = {row["key"]: text_index.tokens(self.id, row["terms"]) for row in rows}
        pairs = {row["key"]: filter_pairs(loads((row["metadata"] or "{}").encode())) for row in rows}
        insert = self.database.insert(passages).on_conflict_do_nothing().returning(passages.c.id, passages.c.key)
        async with self.database.write() as connection:
            placed = [{"collection": self.id, "document": document, **row} for row in rows]
            made = (await connection.execute(insert, placed)).all()
            await text_index.add(connection, [(row.id, tokens[row.key]) for row in made])
            held = [(row.id, name, value, self.id) for row in made for name, value in pairs[row.key]]
            await self.database.insert_new(connection, fields, held)
            await self._count(connection, len(made))
        return len(made)

    async def _delete(self, ids: Sequence[int]) -> int:
        removed = 0
        for start in range(0, len(ids), _BATCH):
            batch = ids[start : start + _BATCH]
            await asyncio.sleep(_REST_SECONDS if start else 0)  # SQLite's waiting writers poll for the lock every 0.1 s
            async with self.database.write() as connection:
                statement = delete(passages).where(passages.c.id.in_(batch)).returning(passages.c.id, passages.c.terms)
                gone = [(row.id, row.terms) for row in await connection.execute(statement)]
                await text_index.remove(connection, self.id, gone)
                await connection.execute(delete(vectors).where(vectors.c.passage.in_(batch)))
                await connection.execute(delete(fields).where(fields.c.passage.in_(batch)))
                await self._count(connection, -len(gone))
            removed += len(gone)
        return removed

    async def _count(self, connection: AsyncConnection, difference: int) -> None:
        counts = collections.c
        await self.touch(connection, passages=counts.passages + difference, changes=counts.changes + abs(difference))


@lru_cache(maxsize=16)
def decoded_model(stored: str | None) -> EmbeddingSettings | None:
    return msgspec.json.decode(stored, type=EmbeddingSettings) if stored else None


def _new_version() -> Json:
    return {"version": secrets.token_hex(8), "updated_at": utc()}
