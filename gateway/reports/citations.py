"""The passages that a request's prompt held, for its app to show."""

import msgspec
from sqlalchemy import select

from gateway.store.database import Database
from gateway.store.schema import details, logs
from gateway.store.transcripts import Outline
from middleware.codec import Json
from middleware.errors import ClientError
from middleware.layers.decisions import Cited


async def citations(database: Database, tenant: str, request_id: str) -> list[Json] | None:
    """As they were then, whatever has happened to the documents. None if the tenant has no such row."""
    query = select(logs.c.shadow, details.c.plan).outerjoin(details, details.c.request_id == logs.c.request_id)
    if not (found := await database.rows(query.where(logs.c.request_id == request_id, logs.c.tenant == tenant))):
        return None
    if found[0].plan is None:
        raise ClientError("The log keeps no content for this request, so it has no sources.", "no_content", status=409)
    cited = Cited.read(msgspec.json.decode(found[0].plan, type=Outline).decisions)
    sources = cited.sources if cited and not found[0].shadow else []
    return [{"number": number, **msgspec.structs.asdict(source)} for number, source in enumerate(sources, 1)]
