"""The handlers of /admin/kb."""

from collections.abc import Awaitable, Callable
from dataclasses import asdict

from aiohttp import web

from gateway.engine.services import Services
from gateway.errors import UsageError
from gateway.knowledge import views
from gateway.knowledge.formats.file import Unreadable
from gateway.knowledge.ingest import Ingest, IngestReport, check_encoding, parse_header_row
from gateway.knowledge.library import Collection, NotFound
from gateway.web.api import SERVICES
from gateway.web.bodies import read_body
from gateway.web.errors import json_response
from middleware.codec import Json
from middleware.errors import ClientError

_MAX_SOURCE = 500
_MAX_RESULTS = 12


async def answer(handler: Callable[[web.Request, Services], Awaitable[Json]], request: web.Request) -> web.Response:
    try:
        return json_response(await handler(request, request.app[SERVICES]))
    except NotFound as error:
        raise ClientError(str(error), "not_found", status=404) from None
    except Unreadable as error:
        raise ClientError(f"Cannot read {_source(request)}: {error}.", "unreadable_document") from None
    except UsageError as error:
        raise ClientError(str(error), "invalid_request") from None


async def list_collections(request: web.Request, services: Services) -> Json:
    return {"collections": await views.collections(services.config, services.database)}


async def list_documents(request: web.Request, services: Services) -> Json:
    return {"documents": await views.documents(services.database, request.match_info["collection"])}


async def search(request: web.Request, services: Services) -> Json:
    if (limit := request.query.get("limit", "4")) not in map(str, range(1, _MAX_RESULTS + 1)):
        raise UsageError(f"`limit` must be a whole number from 1 to {_MAX_RESULTS}.")
    question, names = request.query.get("q", ""), request.match_info["collection"]
    conditions = request.query.getall("filter", [])
    return await views.search(
        services.config, services.database, services.knowledge, question, names, int(limit), conditions
    )


async def put_document(request: web.Request, services: Services) -> Json:
    source, encoding = _source(request), request.query.get("encoding")
    check_encoding(encoding)
    header_row = parse_header_row(request.query.get("header"))
    data = await read_body(request, services.config.settings.max_body_bytes)

    async def change(ingest: Ingest) -> IngestReport:
        ingest.encoding, ingest.force, ingest.header_row = encoding, encoding is not None, header_row
        await ingest.add(source, data, None, next(iter(await ingest.collection.documents(source)), None))
        return await ingest.finish()

    return await _changed(request, services, change, create=True)


async def delete_document(request: web.Request, services: Services) -> Json:
    async def change(ingest: Ingest) -> IngestReport:
        await ingest.remove([_source(request)], by_path=False)
        return await ingest.finish(embed=False)

    return await _changed(request, services, change)


async def delete_collection(request: web.Request, services: Services) -> Json:
    return await _changed(request, services, Ingest.remove_collection)


def _source(request: web.Request) -> str:
    if len(source := request.match_info["source"]) > _MAX_SOURCE or not source.isprintable():
        raise UsageError(f"A document's name is up to {_MAX_SOURCE} printable characters.")
    return source


async def _changed(
    request: web.Request, services: Services, change: Callable[[Ingest], Awaitable[IngestReport]], create: bool = False
) -> Json:
    async with services.knowledge.changing:
        collection = await Collection.open(services.database, request.match_info["collection"], create)
        return asdict(await change(Ingest(views.operator_call(services.config), collection, services.knowledge)))
