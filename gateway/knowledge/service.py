"""What a rewrite asks of the knowledge base."""

from collections.abc import Callable

from gateway.background import Tasks
from gateway.call import Call
from gateway.memory.model_calls import OwnCall
from gateway.store.database import Database
from gateway.upstream.catalog import Catalog
from gateway.upstream.transport import Transport
from middleware.codec import Json
from middleware.conversation import Conversation
from middleware.modes import Mode
from middleware.plan import Plan
from middleware.scene import Gathered


class Knowledge:
    def __init__(
        self,
        database: Database | None,
        tasks: Tasks,
        catalog: Catalog,
        transport: Transport | None = None,
        record: Callable[[OwnCall], None] | None = None,
        offline: bool = False,
    ) -> None:
        self._database = database

    async def gather(
        self, call: Call, conversation: Conversation, mode: Mode, gathered: Gathered, decisions: Json
    ) -> None:
        """Fills `gathered.collections` and `gathered.passages`."""

    async def compare_old_turns(self, call: Call, plan: Plan) -> None:
        """Fills `gathered.similarities`, when there is an embedding model."""
