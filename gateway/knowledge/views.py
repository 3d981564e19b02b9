"""What the `kb` commands and the admin routes both answer."""

from collections.abc import Sequence
from dataclasses import asdict

from gateway.call import Call
from gateway.config import Config
from gateway.errors import UsageError
from gateway.knowledge.access import searchers
from gateway.knowledge.library import Collection, NotFound, list_collections
from gateway.knowledge.metadata import with_link
from gateway.knowledge.misses import known_values
from gateway.knowledge.service import Knowledge
from gateway.store.database import Database
from middleware.codec import Json, printable
from middleware.retrieval.filters import parse_filter


def operator_call(config: Config) -> Call:
    """It has no client, and so no client's key."""
    return Call(config, config.upstreams[-1], "operator", has_gateway_key=True, is_admin=True)


async def collections(config: Config, database: Database) -> list[Json]:
    return [{**row, "tenants": searchers(config.settings, row["name"])} for row in await list_collections(database)]


async def documents(database: Database, name: str) -> list[Json]:
    rows = await (await Collection.open(database, name)).documents()
    return [{"source": row.source, "passages": row.passages} for row in rows]


async def search(
    config: Config,
    database: Database,
    knowledge: Knowledge,
    question: str,
    names: str,
    limit: int,
    conditions: Sequence[str],
) -> Json:
    """`names` are comma-separated."""
    if not question.strip():
        raise UsageError("The question is empty.")
    wanted = list(dict.fromkeys(printable(name.strip()) for name in names.split(",")))
    call = operator_call(config)
    try:
        call.filter = parse_filter(conditions)
    except ValueError as error:
        raise UsageError(f"The filter is not valid: {error}.") from None
    found = await (await knowledge.retrieval()).search(call, question, wanted)
    if found.missing:
        raise NotFound(f"There are no documents in the collection {found.missing[0]!r}.")
    rejected = [{"id": passage.id, "source": passage.source, "score": passage.score} for passage in found.rejected]
    linked = (with_link(passage, config.settings.knowledge.links) for passage in found.passages[:limit])
    shown = [{**asdict(passage), "link": passage.link} for passage in linked]
    why = found.miss and f"{found.miss[0].upper()}{found.miss[1:]}."
    if call.filter and found.miss_is_a_fault:
        why = f"{why} {await known_values(database, wanted, call.filter)}"
    return {"passages": shown, "below_the_floor": rejected, "warnings": found.problems, "nothing_found": why}
