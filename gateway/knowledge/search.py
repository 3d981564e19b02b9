"""One search: candidates from each collection's indexes or from the retriever, then one ranking of them all."""

import asyncio
import time
from collections.abc import Coroutine, Hashable, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Any, TypeVar

from gateway.background import Tasks
from gateway.call import Call
from gateway.config.knowledge import EmbeddingSettings
from gateway.knowledge import misses
from gateway.knowledge.embeddings import Embeddings
from gateway.knowledge.indexes import CollectionHead, Indexes
from gateway.knowledge.remote import Remote
from gateway.store.database import Database
from gateway.upstream.own_client import CallFailed
from middleware.cache import ByteCache
from middleware.retrieval.filters import spelled
from middleware.retrieval.passage import Passage
from middleware.retrieval.query import Query
from middleware.retrieval.ranking import Candidate, sift, with_meaning

T = TypeVar("T")

_KEPT, _REJECTED = 12, 8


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
    #: Why there are no passages, and whether rewording cannot help.
    miss: str | None = None
    miss_is_a_fault: bool = False


class Search:
    def __init__(
        self,
        database: Database | None,
        tasks: Tasks,
        remote: Remote,
        embeddings: Embeddings,
        patient: bool,
        max_bytes: int,
    ) -> None:
        self._indexes = Indexes(database, max_bytes * 5 // 6) if database else None
        self._tasks = tasks
        self._remote = remote
        self._embeddings = embeddings
        self._patient = patient
        self._results: ByteCache[Hashable, tuple[float, Found]] = ByteCache(max_bytes // 6)

    async def find(self, call: Call, query: Query, names: Sequence[str]) -> Found:
        settings = call.config.settings.knowledge
        patterns = settings.retriever.collections if settings.retriever else ()
        remote = tuple(name for name in names if any(fnmatchcase(name, pattern) for pattern in patterns))
        own = [name for name in names if name not in remote]
        heads = [head for name in own if self._indexes and (head := await self._indexes.head(name))]
        missing = [name for name in own if name not in (head.name for head in heads)]
        if not (heads or remote):
            return Found(missing=missing)
        # Words alone decide a lexical search, but a model also reads their order.
        worded = query.standalone if remote or settings.rerank or any(head.model(call) for head in heads) else None
        key = (call.config.version, query.key, worded, call.filter, tuple(heads), remote and (remote, call.tenant))
        if (held := self._results.get(key)) and time.monotonic() < held[0]:
            return replace(held[1], missing=missing, cached=True)
        found = await self._search(call, query, heads, remote)
        if not (found.problems or call.dry_run):
            lasts = settings.retriever.cache_seconds if settings.retriever and remote else float("inf")
            size = sum(
                3 * len(passage.text + str(passage.metadata)) + 1000 for passage in (*found.passages, *found.rejected)
            )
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
        found = Found(kept[:_KEPT], rejected[:_REJECTED], problems)
        if not kept and heads:
            found.miss, found.miss_is_a_fault = await self._miss(call, query, heads, rejected)
        return found

    async def _miss(
        self, call: Call, query: Query, heads: list[CollectionHead], rejected: list[Passage]
    ) -> tuple[str, bool]:
        assert self._indexes is not None
        if call.filter and not any([len(await self._indexes.allowed(head, call.filter)) for head in heads]):
            return f"no passage passes the filter {', '.join(spelled(call.filter))}", True
        advice = "" if any(head.model(call) for head in heads) else f"; {misses.BY_MEANING}"
        if advice and not query.asked.any():
            return "the question has only words too common to search by", False
        if advice and (scripts := misses.scripts(query.question)):
            if not any([scripts.keys() & await self._indexes.scripts(head) for head in heads]):
                return f"the question is in another language than the documents{advice}", query.manner.asks
        if not rejected:
            return (
                f"no passage{' that passes the filter' * bool(call.filter)} holds a word of the question{advice}",
                False,
            )
        best, floor = max(passage.score for passage in rejected), call.config.settings.knowledge.floor
        cause = f"the best passage scores {best:.2f}, and the floor is {floor}"
        return (cause + advice if best < floor else "every passage is below the reranker's floor"), False

    async def _in_database(
        self, call: Call, query: Query, heads: list[CollectionHead], problems: list[str]
    ) -> list[Candidate]:
        groups = {
            model: [head for head in heads if head.model(call) == model] for model in (h.model(call) for h in heads)
        }
        ranked = []
        for model, group in groups.items():
            found = await self._with_one_model(call, query, group, model, problems)
            best = max([1.0, *(candidate.value for candidate in found)])
            if model:
                found = with_meaning(query, found, model.weight, model.unrelated)
            elif len(groups) > 1:  # to the scale of those that are mixed with meaning
                found = [replace(candidate, value=candidate.value / best) for candidate in found]
            ranked += found
        return ranked

    async def _with_one_model(
        self,
        call: Call,
        query: Query,
        heads: list[CollectionHead],
        model: EmbeddingSettings | None,
        problems: list[str],
    ) -> list[Candidate]:
        assert self._indexes is not None
        embedded, vector = [head for head in heads if model and head.embedding == model.space], None
        if model and (others := [head.name for head in heads if head not in embedded]):
            problems.append(f"searched by words alone: {', '.join(others)} has no vectors of this model; run `kb add`")
        if model and embedded:
            asked = self._embeddings.of_question(call, model, query.standalone)
            vector = await self.attempt(call, asked, "searched by words alone, without an embedding", problems)
        found = []
        for head in heads:
            allowed = await self._indexes.allowed(head, call.filter) if call.filter else None
            meaning = vector if head in embedded else None
            found += await self._indexes.candidates(head, query, allowed, meaning, problems)
        return found
