"""What a rewrite asks of the knowledge base. A gateway that has none never loads the rest of this package."""

import asyncio
from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING

from gateway.background import Tasks
from gateway.store.database import Database
from gateway.upstream.model_calls import OwnCall
from gateway.upstream.transport import Transport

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
    ) -> None:
        self._parts = database, tasks, transport, record, offline
        self._retrieval: Retrieval | None = None
        #: Held while an admin route changes a collection.
        self.changing = asyncio.Lock()

    async def retrieval(self) -> "Retrieval":
        if self._retrieval is None:
            module = await asyncio.to_thread(import_module, "gateway.knowledge.retrieval")  # numpy is slow to import
            self._retrieval = self._retrieval or module.Retrieval(*self._parts)
        return self._retrieval

    def forget(self) -> None:
        """After a deletion."""
        if self._retrieval:
            self._retrieval.forget()
