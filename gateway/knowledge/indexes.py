"""Candidates from one collection's indexes. What is read is cached under the collection's version."""

import asyncio
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import bindparam, select

from gateway.background import describe
from gateway.call import Call
from gateway.config.knowledge import EmbeddingSettings
from gateway.knowledge import misses, text_index
from gateway.knowledge.filtering import nearest_among, passing
from gateway.knowledge.library import decoded_model
from gateway.knowledge.vector_index import Vectors, vector_index
from gateway.store.database import STORE_ERRORS, Database
from gateway.store.knowledge_schema import collections, passages, vectors
from middleware.cache import MIB, ByteCache
from middleware.codec import loads
from middleware.retrieval.filters import Filter
from middleware.retrieval.index import Ids, Statistics, candidates, worth_reading
from middleware.retrieval.passage import Passage
from middleware.retrieval.query import Query
from middleware.retrieval.ranking import Candidate, context_weights, measure

_NEAREST = 16
_HEAD = "SELECT name, id, version, passages, embedding, own_model FROM kb_collections WHERE name = :name"
_PASSAGES = (
    select(*passages.c["key", "source", "title", "text", "terms", "metadata"], vectors.c.vector)
    .outerjoin(vectors, vectors.c.passage == passages.c.id)
    .where(passages.c.id.in_(bindparam("ids", expanding=True)))
)


class CollectionHead(NamedTuple):
    """A collection as it is now."""

    name: str
    id: int
    version: str
    passages: int
    embedding: str | None
    own_model: str | None

    def model(self, call: Call) -> EmbeddingSettings | None:
        return decoded_model(self.own_model) or call.config.settings.knowledge.embedding


class Indexes:
    def __init__(self, database: Database, max_bytes: int) -> None:
        self._database = database
        self._statistics: ByteCache[str, Statistics] = ByteCache(max_bytes * 2 // 5)
        self._postings: ByteCache[tuple[str, int], tuple[Ids, Ids]] = ByteCache(max_bytes * 2 // 5)
        self._passing: ByteCache[tuple[str, Filter], Ids] = ByteCache(max_bytes // 5)
        self._scripts: ByteCache[str, frozenset[str]] = ByteCache(MIB)

    async def head(self, name: str) -> CollectionHead | None:
        """None for a collection that is missing or empty."""
        rows = await self._database.lookup(_HEAD, name=name)
        return head if rows and (head := CollectionHead(*rows[0])).passages else None

    async def scripts(self, head: CollectionHead) -> frozenset[str]:
        if (scripts := self._scripts.get(head.version)) is None:
            scripts = await misses.scripts_of(self._database, head.id)
            self._scripts.put(head.version, scripts, 500)
        return scripts

    async def allowed(self, head: CollectionHead, conditions: Filter) -> Ids:
        if (ids := self._passing.get((head.version, conditions))) is None:
            ids = await passing(self._database, head.id, conditions)
            self._passing.put((head.version, conditions), ids, ids.nbytes + 500)
        return ids

    async def candidates(
        self, head: CollectionHead, query: Query, allowed: Ids | None, vector: Vectors | None, problems: list[str]
    ) -> list[Candidate]:
        database = self._database
        if (statistics := self._statistics.get(head.version)) is None:
            summary = await database.rows(select(collections.c.statistics).where(collections.c.id == head.id))
            if not summary:
                return []
            statistics = Statistics.read(summary[0][0], head.passages)
            self._statistics.put(head.version, statistics, 2 * len(summary[0][0]))
        ids = await self._by_words(head, query, statistics, allowed)
        if vector is not None:
            try:
                if allowed is None:
                    ids += await vector_index(database, head.id).nearest(vector, _NEAREST)
                else:
                    ids += await nearest_among(database, head.id, vector, _NEAREST, allowed, head.passages)
            except (*STORE_ERRORS, ValueError) as error:
                problems.append(f"{head.name} was searched by words alone: {describe(error)}")
                vector = None
        if not ids:
            return []
        async with database.read() as connection:
            rows = (await connection.execute(_PASSAGES, {"ids": ids})).all()
        return await asyncio.to_thread(_measured, head, query, statistics, vector, rows) if rows else []

    async def _by_words(
        self, head: CollectionHead, query: Query, statistics: Statistics, allowed: Ids | None
    ) -> list[int]:
        own = worth_reading(statistics, query.hashes, query.weights)
        context = worth_reading(statistics, query.hashes, context_weights(query, statistics))
        postings = {term: held for term in own | context if (held := self._postings.get((head.version, term)))}
        if unread := [term for term in own | context if term not in postings]:
            for term, pair in zip(unread, await text_index.postings(self._database, head.id, unread), strict=True):
                postings[term] = pair
                self._postings.put((head.version, term), pair, pair[0].nbytes + pair[1].nbytes + 350)
        return candidates(postings, own, context, allowed=allowed)


def _measured(
    head: CollectionHead, query: Query, statistics: Statistics, vector: Vectors | None, rows: Sequence[Sequence[Any]]
) -> list[Candidate]:
    measures = zip(*(values.tolist() for values in measure(query, statistics, [row[4] for row in rows])), strict=True)
    asked, found = None if vector is None else vector.astype(np.float32), []
    for (key, source, title, text, _, metadata, stored), (covered, value, own_value, match) in zip(
        rows, measures, strict=True
    ):
        cosine = float(np.frombuffer(stored, np.float16) @ asked) if stored and asked is not None else None
        fields = loads(metadata.encode()) if metadata else {}
        passage = Passage(f"{head.name}:{key}", source, title, text, round(covered, 3), fields, round(match, 3))
        found.append(Candidate(passage, value, own_value, cosine))
    return found
