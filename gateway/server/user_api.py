"""Routes under /gateway/users, for an app and its own tenant."""

from aiohttp import web

from gateway.store.users import User
from gateway.web.api import tenant_of_app
from gateway.web.user_routes import add_user_routes
from gateway.web.users import checked_user_id

routes = web.RouteTableDef()


async def _user(request: web.Request) -> User:
    return User(tenant_of_app(request), checked_user_id(request.match_info["user"], "The user's id"))


add_user_routes(routes, "/gateway/users", _user)
