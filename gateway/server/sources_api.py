"""GET /gateway/requests/ID/sources, for an app and the requests of its own tenant."""

import asyncio

from aiohttp import web

from gateway.reports.citations import citations
from gateway.web.api import SERVICES, tenant_of_app
from gateway.web.errors import json_response
from middleware.errors import ClientError

routes = web.RouteTableDef()
# Another worker writes its rows twice a second.
_PAUSES = (0, 0.1, 0.3, 0.6)


@routes.get("/gateway/requests/{request_id}/sources")
async def get_sources(request: web.Request) -> web.Response:
    services, tenant, request_id = request.app[SERVICES], tenant_of_app(request), request.match_info["request_id"]
    for seconds in _PAUSES if request_id.isalnum() else ():
        await asyncio.sleep(seconds)
        await services.writer.flush()
        if (sources := await citations(services.database, tenant, request_id)) is not None:
            return json_response({"request_id": request_id, "sources": sources})
    problem = f"This API key has no finished request {request_id[:80]!r}. Ask once its answer has ended."
    raise ClientError(problem, "request_not_found", param="request_id", status=404)
