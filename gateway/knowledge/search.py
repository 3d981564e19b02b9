"""One search: candidates from each collection's indexes or from the retriever, then one ranking of them all."""

import asyncio
import time
from collections.abc import Coroutine, Hashable, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Any, NamedTuple, TypeVar

import numpy as np
from sqlalchemy import bindparam, select

from gateway.background import Tasks, describe
from gateway.call import Call
from gateway.knowledge import text_index
from gateway.knowledge.embeddings import Embeddings
from gateway.knowledge.remote import Remote
from gateway.knowledge.vector_index import Vectors, vector_index
from gateway.store.database import STORE_ERRORS, Database
from gateway.store.knowledge_schema import collections, passages, vectors
from gateway.upstream.own_client import CallFailed
from middleware.cache import MIB, ByteCache
from middleware.retrieval.index import Ids, Statistics, candidates, worth_reading
from middleware.retrieval.passage import Passage
from middleware.retrieval.query import Query
from middleware.retrieval.ranking import Candidate, context_weights, measure, sift, with_meaning

T = TypeVar("T")

_NEAREST = 16
_KEPT, _REJECTED = 12, 8
_HEAD = "SELECT name, id, version, passages, embedding FROM kb_collections WHERE name = :name"
_PASSAGES = (
    select(*passages.c["key", "source", "title", "text", "terms"], vectors.c.vector)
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


@dataclass(slots=True)
class Found:
    #: Above the floor, best first.
    passages: list[Passage] = field(default_factory=list)
    rejected: list[Passage] = field(default_factory=list)
    #: What failed on the way. A result with problems is not cached.
    problems: list[str] = field(default_factory=list)
    #: Named collections that do not exist, or are empty.
    missing: list[str] = field(default_factory=list)
    cached: bool = False


class Search:
    def __init__(
        self, database: Database | None, tasks: Tasks, remote: Remote, embeddings: Embeddings, patient: bool
    ) -> None:
        self._database = database
        self._tasks = tasks
        self._remote = remote
        self._embeddings = embeddings
        self._patient = patient
        self._results: ByteCache[Hashable, tuple[float, Found]] = ByteCache(16 * MIB)
        self._statistics: ByteCache[str, Statistics] = ByteCache(32 * MIB)
        self._postings: ByteCache[tuple[str, int], tuple[Ids, Ids]] = ByteCache(32 * MIB)

    async def find(self, call: Call, query: Query, names: Sequence[str]) -> Found:
        settings = call.config.settings.knowledge
        patterns = settings.retriever.collections if settings.retriever else ()
        remote = tuple(name for name in names if any(fnmatchcase(name, pattern) for pattern in patterns))
        heads = [head for name in names if name not in remote and (head := await self._head(name))]
        missing = [name for name in names if name not in (*remote, *(head.name for head in heads))]
        if not (heads or remote):
            return Found(missing=missing)
        # Words alone decide a lexical search, but a model also reads their order.
        worded = query.standalone if remote or settings.embedding or settings.rerank else None
        key = (call.config.version, query.key, worded, tuple(heads), remote and (remote, call.tenant))
        if (held := self._results.get(key)) and time.monotonic() < held[0]:
            return replace(held[1], missing=missing, cached=True)
        found = await self._search(call, query, heads, remote)
        if not (found.problems or call.dry_run):
            lasts = settings.retriever.cache_seconds if settings.retriever and remote else float("inf")
            size = sum(3 * len(passage.text) + 1000 for passage in (*found.passages, *found.rejected))
            self._results.put(key, (time.monotonic() + lasts, found), size + 3 * len(worded or ""))
        return replace(found, missing=missing)

    async def attempt(self, call: Call, work: Coroutine[Any, Any, T], failure: str, problems: list[str]) -> T | None:
        """A model's answer, if it comes in the time that the request has left. The work goes on if it does not."""
        wait = call.config.settings.knowledge.wait

        async def caught() -> T | CallFailed:
            try:
                return await work
            except CallFailed as error:
                return error

        try:
            result = await (caught() if self._patient else self._tasks.within(call.seconds_left(wait), caught()))
        except TimeoutError:
            result = CallFailed(f"no answer in {wait:g} s")
        if isinstance(result, CallFailed):
            problems.append(f"{failure}: {result}")
            return None
        return result

    async def _head(self, name: str) -> CollectionHead | None:
        rows = await self._database.lookup(_HEAD, name=name) if self._database else ()
        return CollectionHead(*rows[0]) if rows and CollectionHead(*rows[0]).passages else None

    async def _search(self, call: Call, query: Query, heads: list[CollectionHead], remote: tuple[str, ...]) -> Found:
        settings, problems = call.config.settings.knowledge, list[str]()
        own = self._in_database(call, query, heads, problems)
        if settings.retriever and remote:
            asked = self._remote.retrieve(call, settings.retriever, query, remote)
            ranked, hits = await asyncio.gather(own, self.attempt(call, asked, "the retriever gave nothing", problems))
        else:
            ranked, hits = await own, None
        kept, rejected = sift(ranked, settings.floor)
        if hits:  # its scores are on a scale of its own, so the two lists take turns
            rejected += [hit for hit in hits if hit.score < settings.floor]
            turns = [*enumerate(hit for hit in hits if hit.score >= settings.floor), *enumerate(kept)]
            kept = [passage for _, passage in sorted(turns, key=lambda turn: turn[0])]
        if settings.rerank and (best := kept[: settings.rerank.candidates]):
            asked_again = self._remote.rerank(call, settings.rerank, query, best)
            if scores := await self.attempt(call, asked_again, "the passages were not reranked", problems):
                order = sorted(zip(scores, best, strict=True), key=lambda pair: -pair[0])
                floor = settings.rerank.floor or float("-inf")
                kept = [passage for score, passage in order if score >= floor]
                rejected = [passage for score, passage in order if score < floor] + rejected
        return Found(kept[:_KEPT], rejected[:_REJECTED], problems)

    async def _in_database(
        self, call: Call, query: Query, heads: list[CollectionHead], problems: list[str]
    ) -> list[Candidate]:
        model, vector = call.config.settings.knowledge.embedding, None
        embedded = [head for head in heads if model and head.embedding == model.space]
        if model and (others := [head.name for head in heads if head not in embedded]):
            problems.append(f"searched by words alone: {', '.join(others)} has no vectors of this model; run `kb add`")
        if model and embedded:
            asked = self._embeddings.of_question(call, model, query.standalone)
            vector = await self.attempt(call, asked, "searched by words alone, without an embedding", problems)
        ranked = []
        for head in heads:
            ranked += await self._in_collection(head, query, vector if head in embedded else None, problems)
        return with_meaning(ranked, model.weight, model.unrelated) if model else ranked

    async def _in_collection(
        self, head: CollectionHead, query: Query, vector: Vectors | None, problems: list[str]
    ) -> list[Candidate]:
        assert self._database is not None
        database = self._database
        if (statistics := self._statistics.get(head.version)) is None:
            summary = await database.rows(select(collections.c.statistics).where(collections.c.id == head.id))
            if not summary:
                return []
            statistics = Statistics.read(summary[0][0], head.passages)
            self._statistics.put(head.version, statistics, 2 * len(summary[0][0]))
        ids = await self._by_words(database, head, query, statistics)
        if vector is not None:
            try:
                ids += await vector_index(database, head.id).nearest(vector, _NEAREST)
            except (*STORE_ERRORS, ValueError) as error:
                problems.append(f"{head.name} was searched by words alone: {describe(error)}")
                vector = None
        if not ids:
            return []
        async with database.read() as connection:
            rows = (await connection.execute(_PASSAGES, {"ids": ids})).all()
        return await asyncio.to_thread(_measured, head, query, statistics, vector, rows) if rows else []

    async def _by_words(
        self, database: Database, head: CollectionHead, query: Query, statistics: Statistics
    ) -> list[int]:
        own = worth_reading(statistics, query.hashes, query.weights)
        context = worth_reading(statistics, query.hashes, context_weights(query, statistics))
        postings = {term: held for term in own | context if (held := self._postings.get((head.version, term)))}
        if unread := [term for term in own | context if term not in postings]:
            for term, pair in zip(unread, await text_index.postings(database, head.id, unread), strict=True):
                postings[term] = pair
                self._postings.put((head.version, term), pair, pair[0].nbytes + pair[1].nbytes + 350)
        return candidates(postings, own, context)


def _measured(
    head: CollectionHead, query: Query, statistics: Statistics, vector: Vectors | None, rows: Sequence[Sequence[Any]]
) -> list[Candidate]:
    measures = zip(*(values.tolist() for values in measure(query, statistics, [row[4] for row in rows])), strict=True)
    asked, found = None if vector is None else vector.astype(np.float32), []
    for (key, source, title, text, _, stored), (covered, value, own_value) in zip(rows, measures, strict=True):
        cosine = float(np.frombuffer(stored, np.float16) @ asked) if stored and asked is not None else None
        passage = Passage(f"{head.name}:{key}", source, title, text, round(covered, 3))
        found.append(Candidate(passage, value, own_value, cosine))
    return found
