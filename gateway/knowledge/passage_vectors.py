"""Embeds the passages of a collection that have no vector yet."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import delete, exists, select

from gateway.call import Call
from gateway.config.knowledge import EmbeddingSettings
from gateway.knowledge.embeddings import Embeddings
from gateway.knowledge.library import Collection
from gateway.knowledge.vector_index import Vectors, vector_index
from gateway.store.knowledge_schema import passages, vectors
from gateway.upstream.own_client import CallFailed

_RETRY_SECONDS = (1, 4, 15)
_VECTORS_PER_DELETE = 2000
#: What a provider may answer for one text that is too long or is filtered. Ollama and llama.cpp answer 500.
_REFUSALS = (400, 403, 413, 422, 500)
_HARMLESS = "Hello."


@dataclass
class PassageVectors:
    call: Call
    collection: Collection
    embeddings: Embeddings
    model: EmbeddingSettings
    embedded: int = 0
    #: Each passage that the model would not take, with its answer.
    refused: list[str] = field(default_factory=list)

    async def complete(self, progress: Callable[[float, float], None]) -> None:
        """Each batch is stored as it comes, so a run that fails goes on from there the next time."""
        collection, database, model = self.collection, self.collection.database, self.model
        (space,) = await collection.read("embedding")
        wanted = select(passages.c.id).where(passages.c.collection == collection.id).order_by(passages.c.id)
        if space == model.space:
            wanted = wanted.where(~exists().where(vectors.c.passage == passages.c.id))
        ids = [row.id for row in await database.rows(wanted)]
        for start in range(0, len(ids), model.batch):
            among = passages.c.id.in_(batch := ids[start : start + model.batch])
            rows = await database.rows(select(*passages.c["id", "source", "title", "text"]).where(among))
            new = await self._rows_for(rows) if rows else []
            if new and space != model.space:  # only now that the new model is known to work
                await forget_vectors(collection, space := model.space)
            async with database.write() as connection:
                await database.insert_new(connection, vectors, new)
            self.embedded += len(new)
            progress(start + len(batch), len(ids))

    async def _rows_for(self, rows: Sequence[Any]) -> list[tuple[int, int, bytes]]:
        """A refused batch is halved until the text at fault is found."""
        try:
            made = await self._embed([f"{row.title}\n{row.text}".strip() for row in rows], _REFUSALS)
            return [(row.id, self.collection.id, vector.tobytes()) for row, vector in zip(rows, made, strict=True)]
        except CallFailed as error:
            if error.status not in _REFUSALS:
                raise
            cause = str(error)
        await self._embed([_HARMLESS])  # which raises if no text is at fault
        if half := len(rows) // 2:
            return await self._rows_for(rows[:half]) + await self._rows_for(rows[half:])
        self.refused.append(f"{rows[0].source} ({rows[0].title or rows[0].text[:40]}): {cause}")
        return []

    async def _embed(self, texts: list[str], final: Sequence[int] = ()) -> Vectors:
        for seconds in _RETRY_SECONDS:
            try:
                return await self.embeddings.of_passages(self.call, self.model, texts)
            except CallFailed as error:
                if not error.is_busy or error.status in final:
                    raise
                await asyncio.sleep(seconds)
        return await self.embeddings.of_passages(self.call, self.model, texts)


async def forget_vectors(collection: Collection, next_space: str | None) -> None:
    database = collection.database
    async with database.write() as connection:
        await collection.touch(connection, embedding=None)
    await vector_index(database, collection.id).drop()
    some = select(vectors.c.passage).where(vectors.c.collection == collection.id).limit(_VECTORS_PER_DELETE)
    while await database.rows(some):
        async with database.write() as connection:
            await connection.execute(delete(vectors).where(vectors.c.passage.in_(some)))
    async with database.write() as connection:
        await collection.touch(connection, embedding=next_space)
