"""The routes for one user's memory, which an app and the operator both have."""

from collections.abc import Awaitable, Callable

import msgspec
from aiohttp import web

from gateway.memory.user_edits import write_item
from gateway.reports.users import user_item, user_memory
from gateway.store.user_deletion import delete_item, erase_user, no_such_item
from gateway.store.users import User
from gateway.web.api import SERVICES, read_json, whole_number
from gateway.web.erasing import erasing
from gateway.web.errors import json_response

_PAGE, _LARGEST_PAGE = 1000, 10_000


class _Text(msgspec.Struct, forbid_unknown_fields=True):
    text: str


def item_number(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 10 and int(text)):
        raise no_such_item(text)
    return int(text)


def add_user_routes(routes: web.RouteTableDef, base: str, whose: Callable[[web.Request], Awaitable[User]]) -> None:
    path = base + "/{user:[^/]+}"

    @routes.get(path)
    async def read_user(request: web.Request) -> web.Response:
        user, query = await whose(request), request.query
        limit, before = (whole_number(name, query.get(name, "")) for name in ("limit", "before"))
        database, limit = request.app[SERVICES].database, min(limit or _PAGE, _LARGEST_PAGE)
        return json_response(await user_memory(database, user, limit, before, query.get("search")))

    @routes.delete(path)
    async def erase(request: web.Request) -> web.Response:
        services, user = request.app[SERVICES], await whose(request)
        async with erasing(services):
            items, requests = await erase_user(services.database, user)
        return json_response({"deleted_items": items, "deleted_requests": requests})

    @routes.get(path + "/items/{item}")
    async def read_item(request: web.Request) -> web.Response:
        user, item_id = await whose(request), item_number(request.match_info["item"])
        if (item := await user_item(request.app[SERVICES].database, user, item_id)) is None:
            raise no_such_item(item_id)
        return json_response(item)

    @routes.post(path + "/items")
    @routes.patch(path + "/items/{item}")
    async def write(request: web.Request) -> web.Response:
        services, user = request.app[SERVICES], await whose(request)
        item_id = item_number(request.match_info["item"]) if "item" in request.match_info else None
        text, limit = (await read_json(request, _Text)).text, services.config.settings.users.max_items
        return json_response(await write_item(services.database, user, text, limit, item_id))

    @routes.delete(path + "/items/{item}")
    async def delete(request: web.Request) -> web.Response:
        services, user, item_id = request.app[SERVICES], await whose(request), item_number(request.match_info["item"])
        async with erasing(services):
            await delete_item(services.database, user, item_id)
        return json_response({"deleted_items": 1})
