"""Passages and similarities for one request. Whatever fails here, the request goes on with a warning."""

import asyncio
from collections.abc import Callable, Hashable, Sequence
from dataclasses import astuple

import numpy as np

from gateway.background import Tasks, compute
from gateway.call import Call
from gateway.config import Config
from gateway.config.knowledge import EmbeddingSettings
from gateway.knowledge.embeddings import Embeddings
from gateway.knowledge.remote import Remote
from gateway.knowledge.search import Found, Search
from gateway.knowledge.service import DEFAULT
from gateway.knowledge.vector_index import Vectors
from gateway.store.database import Database
from gateway.upstream.model_calls import OwnCall
from gateway.upstream.transport import Transport
from middleware.cache import MIB, ByteCache
from middleware.history.conversation import Conversation
from middleware.layers.decisions import Searched
from middleware.layers.needs import SimilarityNeed
from middleware.retrieval.passage import Hidden, Passage
from middleware.retrieval.query import Synonyms, make_query, spoken_before
from middleware.text.intent import is_small_talk

_MAX_COLLECTIONS = 16


class Retrieval:
    def __init__(
        self,
        database: Database | None,
        tasks: Tasks,
        transport: Transport | None,
        record: Callable[[OwnCall], None] | None,
        offline: bool,
    ) -> None:
        remote = Remote(transport, record)
        self.embeddings = Embeddings(remote)
        self._search = Search(database, tasks, remote, self.embeddings, patient=offline)
        self._tasks = tasks
        self._offline = offline
        self._synonyms: tuple[Config, Synonyms] | None = None
        self._old_turns: ByteCache[Hashable, Vectors] = ByteCache(32 * MIB)
        self._embedding: dict[Hashable, asyncio.Task[Vectors]] = {}

    async def passages(
        self, call: Call, conversation: Conversation, names: tuple[str, ...]
    ) -> tuple[Sequence[Passage], Searched]:
        """The candidates, and the log's account of the search."""
        searched = list(names[:_MAX_COLLECTIONS])
        if is_small_talk(conversation.question):
            return (), Searched(searched, skipped="a greeting or thanks")
        if len(names) > _MAX_COLLECTIONS:
            call.warn(f"only the first {_MAX_COLLECTIONS} collections were searched")
        allowed = [name for name in searched if self._may_search(call, name)]
        work = self.search(call, conversation.question, allowed, spoken_before(conversation))
        # Cancelling database work can hang its driver.
        found = await asyncio.shield(self._tasks.spawn(work))
        for problem in found.problems:
            call.warn(problem)
        # Another tenant's collection looks like one that does not exist.
        missing = [name for name in searched if name in found.missing or name not in allowed]
        if missing and (missing != [DEFAULT] or call.collections or len(names) == 1):
            call.warn(f"there are no documents in the collection {', '.join(missing)}; add some with `kb add`")
        hidden = call.dry_run and not call.is_admin
        shown = [Hidden(*astuple(passage)) for passage in found.passages] if hidden else found.passages
        scores, rejected = (
            {passage.id: passage.score for passage in each} for each in (found.passages, found.rejected)
        )
        return shown, Searched(searched, found.cached, scores, rejected or None)

    async def search(
        self, call: Call, question: str, names: Sequence[str], before: Sequence[tuple[str, str]] = ()
    ) -> Found:
        """For any of `names`, whoever may read them."""
        if self._synonyms is None or self._synonyms[0] is not call.config:
            self._synonyms = call.config, Synonyms(call.config.settings.knowledge.synonyms)
        query = await compute(len(before) > 2, make_query, question, before, self._synonyms[1])
        return await self._search.find(call, query, names)

    async def similarities(self, call: Call, need: SimilarityNeed) -> list[float] | None:
        model = call.config.settings.knowledge.embedding
        assert model is not None

        async def compared() -> list[float]:
            question = await self.embeddings.of_question(call, model, need.question)
            turns = await self._vectors_of_turns(call, model, (need.key, model.space), need.texts)
            return await asyncio.to_thread(lambda: list((turns.astype(np.float32) @ question).tolist()))

        problems: list[str] = []
        failure = "old turns were recalled by words alone"
        found = await self._search.attempt(call, compared(), failure, problems)
        for problem in problems:
            call.warn(problem)
        return found

    async def _vectors_of_turns(
        self, call: Call, model: EmbeddingSettings, key: Hashable, texts: Sequence[str]
    ) -> Vectors:
        """Requests that come while a cut's turns are being embedded wait for the same work."""
        if (turns := self._old_turns.get(key)) is not None:
            return turns
        if call.calls_nothing:
            return await self.embeddings.of_turns(call, model, texts)
        if (task := self._embedding.get(key)) is None:
            task = self._embedding[key] = self._tasks.spawn(self.embeddings.of_turns(call, model, texts))
            task.add_done_callback(lambda _: self._embedding.pop(key))
        turns = await asyncio.shield(task)
        self._old_turns.put(key, turns, turns.nbytes)
        return turns

    def _may_search(self, call: Call, name: str) -> bool:
        tenants = call.config.settings.knowledge.restricted.get(name)
        return tenants is None or call.tenant in tenants or (self._offline and call.tenant == "offline")
