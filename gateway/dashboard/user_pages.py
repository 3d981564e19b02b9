"""The pages and the /admin routes for users' memory."""

from aiohttp import web

from gateway.dashboard.admin_api import current
from gateway.dashboard.pages import link, page, read_form, redirect
from gateway.memory.user_edits import MAX_TEXT, write_item
from gateway.reports.export import with_iso_times
from gateway.reports.users import find_user, list_users, user_memory
from gateway.store.user_deletion import delete_item, erase_user
from gateway.store.users import User
from gateway.web.api import SERVICES, whole_number
from gateway.web.erasing import erasing
from gateway.web.errors import json_response
from gateway.web.user_routes import add_user_routes, item_number
from gateway.web.users import checked_user_id

routes = web.RouteTableDef()
_PAGE, _MOST_USERS = 100, 1000


async def _user(request: web.Request) -> User:
    user_id = checked_user_id(request.match_info.get("user") or request.query.get("id", ""), "The user's id")
    return await find_user((await current(request)).database, user_id, request.query.get("tenant"))


add_user_routes(routes, "/admin/users", _user)


@routes.get("/admin/users")
@routes.get("/ui/users")
async def users_list(request: web.Request) -> web.Response:
    query = request.query
    limit = min(whole_number("limit", query.get("limit", "")) or _PAGE, _MOST_USERS)
    rows = await list_users(request.app[SERVICES].database, query.get("tenant"), query.get("search"), limit)
    if request.path.startswith("/admin"):
        return json_response(list(map(with_iso_times, rows)))
    return await page(request, "users", rows=rows, has_more=len(rows) == limit)


@routes.get("/ui/user")
async def user_page(request: web.Request) -> web.Response:
    user, query = await _user(request), request.query
    before = whole_number("before", query.get("before", ""))
    memory = await user_memory(request.app[SERVICES].database, user, _PAGE, before, query.get("search"))
    return await page(request, "user", user=user, memory=memory, longest=MAX_TEXT)


@routes.post("/ui/user/items")
async def change_item(request: web.Request) -> web.Response:
    services, user, form = request.app[SERVICES], await _user(request), await read_form(request)
    item_id = item_number(form["item"]) if "item" in form else None
    if item_id and "delete" in form:
        async with erasing(services):
            await delete_item(services.database, user, item_id)
    else:
        text, limit = form.get("text", "").replace("\r\n", "\n"), services.config.settings.users.max_items
        await write_item(services.database, user, text, limit, item_id)
    return redirect(link("/ui/user", tenant=user.tenant, id=user.id))


@routes.post("/ui/user/delete")
async def erase(request: web.Request) -> web.Response:
    services, user = request.app[SERVICES], await _user(request)
    async with erasing(services):
        await erase_user(services.database, user)
    return redirect("/ui/users")
