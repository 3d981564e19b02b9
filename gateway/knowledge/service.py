"""What a rewrite asks of the knowledge base. A gateway that has none never loads the rest of this package."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING, Any

from sqlalchemy import select

from gateway.background import Tasks
from gateway.config import Config
from gateway.store.database import STORE_ERRORS, Database
from gateway.store.knowledge_schema import collections
from gateway.upstream.model_calls import OwnCall
from gateway.upstream.own_client import CallFailed
from gateway.upstream.transport import Transport
from middleware.cache import DEFAULT_SIZES, CacheSizes

if TYPE_CHECKING:
    from gateway.knowledge.retrieval import Retrieval

DEFAULT = "default"


class Knowledge:
    """`offline` is for commands: they wait as long as a model takes, and the operator may read every collection."""

    def __init__(
        self,
        database: Database | None,
        tasks: Tasks,
        transport: Transport | None = None,
        record: Callable[[OwnCall], None] | None = None,
        offline: bool = False,
        sizes: CacheSizes = DEFAULT_SIZES,
    ) -> None:
        self._parts = database, tasks, transport, record, offline, sizes
        self._retrieval: Retrieval | None = None
        #: Held while an admin route changes a collection.
        self.changing = asyncio.Lock()

    async def retrieval(self) -> "Retrieval":
        if self._retrieval is None:
            module = await asyncio.to_thread(_load)
            self._retrieval = self._retrieval or module.Retrieval(*self._parts)
        return self._retrieval

    async def warm_up(self, config: Config) -> None:
        """Loads what the stored collections need, which takes longer than their first request may wait."""
        database = self._parts[0]
        with suppress(*STORE_ERRORS, CallFailed):  # the first request reports it
            rows = await database.rows(select(collections.c.own_model).distinct()) if database else ()
            if rows:
                await (await self.retrieval()).warm_up(config, [row.own_model for row in rows])

    def forget(self) -> None:
        """After a deletion."""
        if self._retrieval:
            self._retrieval.forget()


def _load() -> Any:
    """numpy and the word lists are slow to load."""
    import_module("middleware.text.frequency").common_terms()
    return import_module("gateway.knowledge.retrieval")
