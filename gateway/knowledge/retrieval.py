"""Passages and similarities for one request. Whatever fails here, the request goes on with a warning."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import astuple

from gateway.background import Tasks, compute
from gateway.call import Call
from gateway.config import Config
from gateway.knowledge import local_model
from gateway.knowledge.access import may_search
from gateway.knowledge.embeddings import Embeddings
from gateway.knowledge.library import decoded_model
from gateway.knowledge.metadata import with_link
from gateway.knowledge.remote import Remote
from gateway.knowledge.search import Found, Search
from gateway.knowledge.service import DEFAULT
from gateway.knowledge.turn_vectors import TurnVectors
from gateway.store.database import Database
from gateway.store.turn_vectors import StoredVectors
from gateway.upstream.model_calls import OwnCall
from gateway.upstream.transport import Transport
from middleware.cache import CacheSizes
from middleware.history.conversation import Conversation
from middleware.layers.decisions import Searched
from middleware.layers.needs import SimilarityNeed
from middleware.retrieval.filters import spelled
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
        sizes: CacheSizes,
    ) -> None:
        remote = Remote(transport, record)
        self.embeddings = Embeddings(remote, sizes.knowledge // 8)
        self._search = Search(database, tasks, remote, self.embeddings, offline, sizes.knowledge * 7 // 8)
        self._tasks = tasks
        self._offline = offline
        self._sizes = sizes
        self._synonyms: tuple[Config, Synonyms] | None = None
        self._stored = StoredVectors(database) if database and not offline else None
        self._turns = TurnVectors(self.embeddings, self._stored, tasks, sizes.turn_vectors)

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
        for problem in (*found.problems, *([found.miss] if found.miss and found.miss_is_a_fault else [])):
            call.warn(problem)
        # Another tenant's collection looks like one that does not exist.
        missing = [name for name in searched if name in found.missing or name not in allowed]
        if missing and (missing != [DEFAULT] or call.collections or len(names) == 1):
            call.warn(f"there are no documents in the collection {', '.join(missing)}; add some with `kb add`")
        hidden = call.dry_run and not call.is_admin
        links = call.config.settings.knowledge.links
        shown = [Hidden(*astuple(passage)) if hidden else with_link(passage, links) for passage in found.passages]
        scores, rejected = (
            {passage.id: passage.score for passage in each} for each in (found.passages, found.rejected)
        )
        conditions = spelled(call.filter) or None
        return shown, Searched(searched, found.cached, scores, rejected or None, None, conditions, found.miss)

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
        problems: list[str] = []
        failure = "old turns were recalled by words alone"
        found = await self._search.attempt(call, self._turns.similarities(call, model, need), failure, problems)
        for problem in problems:
            call.warn(problem)
        return found

    async def warm_up(self, config: Config, own_models: Sequence[str | None]) -> None:
        for model in {decoded_model(stored) or config.settings.knowledge.embedding for stored in own_models}:
            if model and model.local:
                await asyncio.to_thread(local_model.load, config.file(model.model), model.model)

    def forget(self) -> None:
        """Drops the vectors of conversations from memory. Work under way keeps the old caches, which end with it."""
        self.embeddings.forget()
        self._turns = TurnVectors(self.embeddings, self._stored, self._tasks, self._sizes.turn_vectors)

    def _may_search(self, call: Call, name: str) -> bool:
        is_operator = self._offline and call.tenant.startswith("offline")
        return is_operator or may_search(call.config.settings, call.tenant, name)
