"""What a rewrite asks of the knowledge base. A gateway that has none never loads the rest of this package."""

import asyncio
from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING

from gateway.background import Tasks
from gateway.call import Call
from gateway.store.database import Database
from gateway.upstream.model_calls import OwnCall
from gateway.upstream.transport import Transport
from middleware.codec import Json
from middleware.history.conversation import Conversation
from middleware.layers.scene import Gathered
from middleware.rewrite.plan import Plan
from middleware.routing.modes import AUTO, Mode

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

    async def gather(
        self, call: Call, conversation: Conversation, mode: Mode, gathered: Gathered, decisions: Json
    ) -> None:
        """Fills `gathered.collections` and `gathered.passages`."""
        if names := _collections(call, mode):
            gathered.collections = names
            decisions["passages"] = await (await self.retrieval()).gather(call, conversation, gathered)

    async def compare_old_turns(self, call: Call, plan: Plan) -> None:
        """Fills `gathered.similarities`, when there is an embedding model."""
        model = call.config.settings.knowledge.embedding
        if model and model.recall and plan.scene.has_dropped:
            await (await self.retrieval()).compare_old_turns(call, model, plan)


def _collections(call: Call, mode: Mode) -> tuple[str, ...]:
    """The header's; else the mode's own; else what the settings name, and `default` too where the mode has it."""
    settings, own = call.config.settings, mode.definition.collections
    tenant = settings.tenants.get(call.tenant)
    named = (tenant and tenant.collections) or settings.knowledge.collections
    if not (call.collections or own or named) or (mode.name != AUTO and mode.layer("passages") is None):
        return ()
    return call.collections or (own if own and own != (DEFAULT,) else tuple(dict.fromkeys((*named, *own))))
