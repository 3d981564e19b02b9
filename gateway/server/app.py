"""The routes."""

import asyncio
from collections.abc import Awaitable, Callable

from aiohttp import web

from gateway.background import describe
from gateway.dashboard import admin_api, user_pages
from gateway.dashboard.kb_routes import routes as knowledge_routes
from gateway.dashboard.pages import SAFETY_HEADERS, error_page
from gateway.dashboard.routes import accept_token
from gateway.dashboard.routes import routes as dashboard_routes
from gateway.engine.services import Services
from gateway.server import feedback_api, metrics, session_api, sources_api, user_api
from gateway.server.chat import serve_chat
from gateway.server.passthrough import pass_through
from gateway.store.database import STORE_ERRORS
from gateway.web.admin_access import GUARDED, require_admin
from gateway.web.api import SERVICES
from gateway.web.errors import error_response, json_response
from middleware.errors import ClientError, GatewayError, RequestError
from middleware.wire import CHAT, MESSAGES, WIRES, wire_at

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]
_OWN_PREFIXES = ("/gateway", "/metrics", *GUARDED)


def make_app(services: Services) -> web.Application:
    app = web.Application()
    app[SERVICES] = services
    app.router.add_get("/healthz", _health)
    for wire in WIRES.values():
        app.router.add_post(f"/v1/{wire.path}", _proxy)  # a plain route resolves faster than the catch-all
    for table in (
        session_api.routes,
        user_api.routes,
        feedback_api.routes,
        sources_api.routes,
        metrics.routes,
        knowledge_routes,
        admin_api.routes,
        dashboard_routes,
        user_pages.routes,
    ):
        for route in table:
            assert isinstance(route, web.RouteDef)
            app.router.add_route(route.method, route.path, _own_route(route.handler, route.path))
    for prefix in _OWN_PREFIXES:
        app.router.add_route("*", prefix, _own_route(_no_route, prefix))
        app.router.add_route("*", prefix + "/{rest:(?s:.*)}", _own_route(_no_route, prefix))
    app.router.add_route("*", "/{path:(?s:.*)}", _proxy)
    return app


async def _proxy(request: web.Request) -> web.StreamResponse:
    services = request.app[SERVICES]
    if request.method == "POST" and (wire := wire_at(request.path)):
        return await serve_chat(services, request, wire)
    try:
        return await pass_through(services, request)
    except RequestError as error:
        return error_response(error, MESSAGES if "anthropic-version" in request.headers else CHAT)


async def _health(request: web.Request) -> web.Response:
    """A database that is down does not make the gateway unready: requests go on without it."""
    services = request.app[SERVICES]
    writer = services.writer
    log = {"writable": writer.problem is None, "waiting": writer.waiting, "dropped": writer.dropped}
    settings = {"version": services.config.version, "file_is_valid": services.config_problem is None}
    return json_response({"status": "ok", "log": log, "settings": settings})


async def _no_route(request: web.Request) -> web.Response:
    raise ClientError(f"The gateway has no route {request.method} {request.path[:200]}.", "not_found", status=404)


def _own_route(handler: Handler, path: str) -> Handler:
    """Shielded from a client's disconnect, since cancelling database work can hang its driver."""
    is_guarded, is_page = path.startswith(GUARDED), path.startswith("/ui")

    async def handle(request: web.Request) -> web.StreamResponse:
        try:
            if is_page and (logged_in := await accept_token(request)) is not None:
                return logged_in
            if is_guarded:
                require_admin(request)
            return await handler(request)
        except RequestError as error:
            problem = error
        except ConnectionResetError:
            return web.Response(status=499)
        except web.HTTPException as answer:
            return web.Response(status=answer.status, headers=answer.headers, body=answer.body)
        except STORE_ERRORS as error:
            problem = GatewayError(
                f"The database is unavailable: {describe(error)}", "database_unavailable", status=503
            )
        return await error_page(request, problem) if is_page else error_response(problem)

    async def answer(request: web.Request) -> web.StreamResponse:
        response = await handle(request)
        if is_guarded and not response.prepared:
            response.headers.update(SAFETY_HEADERS)
        return response

    async def shielded(request: web.Request) -> web.StreamResponse:
        return await asyncio.shield(request.app[SERVICES].tasks.spawn(answer(request)))

    return shielded
