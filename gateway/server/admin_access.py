"""Guards everything under /ui and /admin."""

from aiohttp import web

from gateway.server.api import SERVICES
from gateway.server.identity import is_admin_token
from middleware.errors import BadRequest


def require_admin(request: web.Request) -> None:
    given = request.headers.get("Authorization", "").removeprefix("Bearer ")
    if not is_admin_token(given, request.app[SERVICES].admin_token):
        raise BadRequest("This route needs the admin token.", "invalid_admin_token", status=401)
