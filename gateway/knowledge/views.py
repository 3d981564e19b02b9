"""What the `kb` commands and the admin routes both answer."""

from dataclasses import asdict

from gateway.call import Call
from gateway.config import Config
from gateway.errors import UsageError
from gateway.knowledge.library import Collection, NotFound, list_collections
from gateway.knowledge.service import Knowledge
from gateway.store.database import Database
from middleware.codec import Json, printable


def operator_call(config: Config) -> Call:
    """It has no client, and so no client's key."""
    return Call(config, config.upstreams[-1], "operator", has_gateway_key=True, is_admin=True)


async def collections(config: Config, database: Database) -> list[Json]:
    restricted = config.settings.knowledge.restricted
    return [{**row, "tenants": restricted.get(row["name"])} for row in await list_collections(database)]


async def documents(database: Database, name: str) -> list[Json]:
    rows = await (await Collection.open(database, name)).documents()
    return [{"source": row.source, "passages": row.passages} for row in rows]


async def search(config: Config, knowledge: Knowledge, question: str, names: str, limit: int) -> Json:
    """`names` are comma-separated."""
    if not question.strip():
        raise UsageError("The question is empty.")
    wanted = list(dict.fromkeys(printable(name.strip()) for name in names.split(",")))
    found = await (await knowledge.retrieval()).search(operator_call(config), question, wanted)
    if found.missing:
        raise NotFound(f"There are no documents in the collection {found.missing[0]!r}.")
    rejected = [{"id": passage.id, "source": passage.source, "score": passage.score} for passage in found.rejected]
    shown = [asdict(passage) for passage in found.passages[:limit]]
    return {"passages": shown, "below_the_floor": rejected, "warnings": found.problems}
