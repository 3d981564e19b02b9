"""The JSON routes under /admin."""

from aiohttp import web

from gateway.background import compute, describe, logger
from gateway.dashboard import actions
from gateway.dashboard.pages import SAFETY_HEADERS
from gateway.engine.services import Services
from gateway.reports import conversations
from gateway.reports.explain import explanation
from gateway.reports.export import CONTENT_TYPES, export, whole_request, with_iso_times
from gateway.reports.queries import LogFilter, dropped_rows, unrewritten_calls
from gateway.reports.report import read_report
from gateway.store.database import STORE_ERRORS
from gateway.store.transcripts import transcript_of
from gateway.web.api import SERVICES, read_json, whole_number
from gateway.web.errors import json_response
from gateway.web.sessions import Note, session_view, with_note
from gateway.web.summary_routes import add_summary_routes
from middleware.codec import printable

routes = web.RouteTableDef()
_SESSION = "/admin/sessions/{session:[^/]+}"
_LISTED, _MOST_SESSIONS = 100, 1000


async def current(request: web.Request) -> Services:
    """With this process's queued rows written, so that the operator sees what just happened."""
    services = request.app[SERVICES]
    if services.writer.waiting and not services.writer.problem:
        await services.writer.flush()
    return services


async def _owner(request: web.Request) -> conversations.Owner:
    database = (await current(request)).database
    return await conversations.find_owner(database, request.match_info["session"], request.query.get("tenant"))


add_summary_routes(routes, _SESSION + "/summary", _owner)


@routes.get("/admin/stats")
async def stats(request: web.Request) -> web.Response:
    database = (await current(request)).database
    report = await read_report(database, LogFilter.parse(request.query))
    missing = {"dropped_log_rows": await dropped_rows(database), "unrewritten_calls": await unrewritten_calls(database)}
    return json_response({**report.as_json(), **missing})


@routes.get("/admin/logs")
async def list_logs(request: web.Request) -> web.StreamResponse:
    query, database = request.query, (await current(request)).database
    form, whole = query.get("format", "json").lower(), query.get("full", "").lower() in ("1", "true")
    limit = whole_number("limit", query.get("limit", "")) or (_LISTED if form == "json" else None)
    pieces = export(database, LogFilter.parse(query), limit, form, whole)
    first = await anext(pieces, b"")
    response = web.StreamResponse(headers={**SAFETY_HEADERS, "Content-Type": CONTENT_TYPES[form]})
    if form != "json":
        response.headers["Content-Disposition"] = f'attachment; filename="requests.{form}"'
    await response.prepare(request)
    await response.write(first)
    try:
        async for piece in pieces:
            await response.write(piece)
    except STORE_ERRORS as error:
        if request.transport and not isinstance(error, ConnectionError):
            logger.warning("An export broke off: %s", describe(error))
            request.transport.close()  # a clean end would pass for the whole log
    return response


@routes.get("/admin/logs/{request_id}")
async def read_log(request: web.Request) -> web.Response:
    services = await current(request)
    row = await actions.logged_request(services, request.match_info["request_id"])
    return json_response(await whole_request(services.database, row))


@routes.get("/admin/logs/{request_id}/preview")
async def preview_log(request: web.Request) -> web.Response:
    services, query = await current(request), request.query
    row = await actions.logged_request(services, request.match_info["request_id"])
    choice = (query.get(name, "") for name in ("mode", "budget", "collection"))
    rewrite, call = await actions.preview(services, row, *choice)
    explained = await compute(True, explanation, transcript_of(rewrite.prompt, rewrite.decisions))
    heading = {"mode": rewrite.mode, "reason": rewrite.reason, "tokens_after": rewrite.prompt.tokens}
    return json_response({**heading, "warnings": call.warnings, **explained})


@routes.get("/admin/sessions")
async def list_sessions(request: web.Request) -> web.Response:
    query, database = request.query, (await current(request)).database
    limit = min(whole_number("limit", query.get("limit", "")) or _LISTED, _MOST_SESSIONS)
    rows = await conversations.list_sessions(
        database, LogFilter.parse(query), limit, printable(query.get("before", ""))
    )
    return json_response(list(map(with_iso_times, rows)))


@routes.get(_SESSION)
async def read_session(request: web.Request) -> web.Response:
    owner = await _owner(request)
    return json_response({**owner._asdict(), **await actions.session_memory(request.app[SERVICES], owner)})


@routes.post(_SESSION + "/notes")
async def add_note(request: web.Request) -> web.Response:
    owner, note = await _owner(request), await read_json(request, Note)
    state = await request.app[SERVICES].sessions.change(*owner, lambda state: with_note(state, note))
    return json_response(session_view(state))


@routes.delete(_SESSION + "/notes")
async def remove_note(request: web.Request) -> web.Response:
    owner, note = await _owner(request), await read_json(request, Note)
    return json_response(session_view(await actions.remove_note(request.app[SERVICES], owner, note.text)))


@routes.delete(_SESSION)
async def delete_session(request: web.Request) -> web.Response:
    removed = await actions.erase(request.app[SERVICES], request.query.get("tenant"), request.match_info["session"])
    return json_response({"deleted_requests": removed})


@routes.delete("/admin/tenants/{tenant:[^/]+}")
async def delete_tenant(request: web.Request) -> web.Response:
    return json_response({"deleted_requests": await actions.erase(request.app[SERVICES], request.match_info["tenant"])})
