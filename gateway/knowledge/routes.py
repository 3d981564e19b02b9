"""/admin/kb: what the `kb` commands do, over HTTP."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import asdict
from functools import wraps
from importlib import import_module
from typing import TYPE_CHECKING

from aiohttp import web

from gateway.background import describe
from gateway.errors import UsageError
from gateway.knowledge import views
from gateway.knowledge.library import Collection, NotFound
from gateway.server.api import SERVICES
from gateway.server.bodies import read_body
from gateway.server.errors import json_response
from gateway.services import Services
from gateway.store.database import STORE_ERRORS
from middleware.codec import Json
from middleware.errors import BadRequest

if TYPE_CHECKING:
    from gateway.knowledge.ingest import Ingest

routes = web.RouteTableDef()
_MAX_SOURCE = 500
_MAX_RESULTS = 12


def _json(
    handler: Callable[[web.Request, Services], Awaitable[Json]],
) -> Callable[[web.Request], Awaitable[web.Response]]:
    @wraps(handler)
    async def answer(request: web.Request) -> web.Response:
        try:
            return json_response(await handler(request, request.app[SERVICES]))
        except NotFound as error:
            raise BadRequest(str(error), "not_found", status=404) from None
        except UsageError as error:
            raise BadRequest(str(error), "invalid_request") from None
        except STORE_ERRORS as error:
            raise BadRequest(f"The database failed: {describe(error)}", "database_unavailable", status=503) from None

    return answer


@routes.get("/admin/kb")
@_json
async def list_collections(request: web.Request, services: Services) -> Json:
    return {"collections": await views.collections(services.config, services.database)}


@routes.get("/admin/kb/{collection}")
@_json
async def list_documents(request: web.Request, services: Services) -> Json:
    return {"documents": await views.documents(services.database, request.match_info["collection"])}


@routes.get("/admin/kb/{collection}/search")
@_json
async def search(request: web.Request, services: Services) -> Json:
    if (limit := request.query.get("limit", "4")) not in map(str, range(1, _MAX_RESULTS + 1)):
        raise UsageError(f"`limit` must be a whole number from 1 to {_MAX_RESULTS}.")
    question, names = request.query.get("q", ""), request.match_info["collection"]
    return await views.search(services.config, services.knowledge, question, names, int(limit))


@routes.put("/admin/kb/{collection}/documents/{source:.+}")
@_json
async def put_document(request: web.Request, services: Services) -> Json:
    source, encoding = _source(request), request.query.get("encoding")
    data = await read_body(request, services.config.settings.max_body_bytes)

    async def change(ingest: "Ingest") -> None:
        ingest.encoding, ingest.force = encoding, encoding is not None
        await ingest.add(source, data, None, next(iter(await ingest.collection.documents(source)), None))
        await ingest.finish()

    return await _changed(request, services, change, create=True)


@routes.delete("/admin/kb/{collection}/documents/{source:.+}")
@_json
async def delete_document(request: web.Request, services: Services) -> Json:
    async def change(ingest: "Ingest") -> None:
        await ingest.remove([_source(request)], by_path=False)
        await ingest.finish(embed=False)

    return await _changed(request, services, change)


@routes.delete("/admin/kb/{collection}")
@_json
async def delete_collection(request: web.Request, services: Services) -> Json:
    return await _changed(request, services, lambda ingest: ingest.remove_collection())


def _source(request: web.Request) -> str:
    if len(source := request.match_info["source"]) > _MAX_SOURCE or not source.isprintable():
        raise UsageError(f"A document's name is up to {_MAX_SOURCE} printable characters.")
    return source


async def _changed(
    request: web.Request, services: Services, change: Callable[["Ingest"], Awaitable[object]], create: bool = False
) -> Json:
    """One change at a time, which goes on to its end if the client leaves."""
    module = await asyncio.to_thread(import_module, "gateway.knowledge.ingest")  # the readers are slow to import
    module.check_encoding(request.query.get("encoding"))

    async def run() -> Json:
        async with services.knowledge.changing:
            collection = await Collection.open(services.database, request.match_info["collection"], create)
            ingest = module.Ingest(views.operator_call(services.config), collection, services.knowledge.embeddings)
            try:
                await change(ingest)
            except module.Unreadable as error:
                raise UsageError(f"Cannot read {request.match_info['source']}: {error}.") from None
            return asdict(ingest.report)

    return await asyncio.shield(services.tasks.spawn(run()))
