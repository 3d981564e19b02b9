"""The routes for a session's summary, which an app and the operator both have."""

from collections.abc import Awaitable, Callable

import msgspec
from aiohttp import web

from gateway.memory.summaries import StoredSummary
from gateway.memory.summary_edits import current_summary, edit_summary
from gateway.reports.conversations import Owner
from gateway.web.api import SERVICES, read_json
from gateway.web.erasing import settle_log
from gateway.web.errors import json_response

_STATES = {"": "written", "corrected": "corrected", "discarded": "discarded", "again": "to be written again"}


class _Text(msgspec.Struct, forbid_unknown_fields=True):
    text: str


def add_summary_routes(routes: web.RouteTableDef, path: str, whose: Callable[[web.Request], Awaitable[Owner]]) -> None:
    @routes.get(path)
    async def read_summary(request: web.Request) -> web.Response:
        services, owner = request.app[SERVICES], await whose(request)
        await settle_log(services)
        return _shown(await current_summary(services.database, owner))

    @routes.put(path)
    @routes.delete(path)
    @routes.post(path + "/rewrite")
    async def change_summary(request: web.Request) -> web.Response:
        services, owner = request.app[SERVICES], await whose(request)
        text = (await read_json(request, _Text)).text if request.method == "PUT" else ""
        await settle_log(services)
        if request.method == "PUT":
            return _shown(await edit_summary(services.database, owner, "corrected", text))
        return _shown(
            await edit_summary(services.database, owner, "again" if request.method == "POST" else "discarded")
        )


def _shown(summary: StoredSummary) -> web.Response:
    return json_response({"text": summary.text, "covers": summary.end, "state": _STATES[summary.edit]})
