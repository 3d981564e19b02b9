"""The pages under /ui."""

import re

import msgspec
from aiohttp import web

from gateway.dashboard import actions
from gateway.dashboard.admin_api import current
from gateway.dashboard.overview import overview
from gateway.dashboard.pages import THEME_COOKIE, THEMES, link, page, read_form, redirect
from gateway.dashboard.request_view import request_view
from gateway.dashboard.search import find_page
from gateway.dashboard.session_view import session_view
from gateway.dashboard.spot_check import spot_check
from gateway.memory.summary_edits import Edit, edit_summary
from gateway.reports import conversations, queries
from gateway.reports.queries import LogFilter
from gateway.web.admin_access import check_site, log_in, log_out
from gateway.web.api import SERVICES
from gateway.web.identity import is_admin_token
from gateway.web.sessions import Note, with_note
from middleware.codec import printable
from middleware.errors import ClientError

routes = web.RouteTableDef()
_OWN_PAGE = re.compile(r"/ui(?:[/?][!-~]*)?")


async def accept_token(request: web.Request) -> web.Response | None:
    """Trades the token, from the printed link or the login form, for a cookie. The address then no longer holds it."""
    if (request.method, request.path) == ("POST", "/ui/login"):
        token, destination = (await read_form(request)).get("token", ""), request.query.get("next", "")
    elif request.method == "GET" and "token" in request.query:
        token, destination = request.query["token"], link(request.rel_url.raw_path, request.query, token=None)
    else:
        return None
    check_site(request)
    if not is_admin_token(token.strip(), request.app[SERVICES].admin_token):
        raise ClientError("That is not the admin token.", "wrong_admin_token", status=401)
    response = _back_to(destination)
    log_in(request, response)
    return response


@routes.get("/ui/login")
@routes.get("/ui/")
async def home(request: web.Request) -> web.Response:
    return redirect("/ui")


@routes.get("/ui/logout")
async def confirm_logout(request: web.Request) -> web.Response:
    """Any page can make a browser open an address, so only the button's POST signs out."""
    return await page(request, "logout")


@routes.post("/ui/logout")
async def logout(request: web.Request) -> web.Response:
    response = redirect("/ui")
    log_out(request, response)
    return response


@routes.post("/ui/theme")
async def choose_theme(request: web.Request) -> web.Response:
    form = await read_form(request)
    response, theme = _back_to(form.get("next", "")), form.get("theme", "")
    response.set_cookie(THEME_COOKIE, theme if theme in THEMES else "", path="/ui", max_age=365 * 86400, samesite="Lax")
    return response


@routes.get("/ui")
async def overview_page(request: web.Request) -> web.Response:
    choice = (request.query.get(name, "") for name in ("period", "mode", "traffic"))
    view = await overview(await current(request), *choice)
    return await page(request, "overview", base_url=f"{request.scheme}://{request.host}/v1", **view)


@routes.get("/ui/requests")
@routes.get("/ui/sessions")
async def list_page(request: web.Request) -> web.Response:
    services, kind = await current(request), request.path.rpartition("/")[2]
    database, which = services.database, LogFilter.parse(request.query)
    if which.search and (row := await queries.find_request(database, which.search)):
        return redirect(f"/ui/requests/{row['request_id']}")
    read = queries.list_requests if kind == "requests" else conversations.list_sessions
    found = await find_page(database, read, which, _before(request))
    modes = [mode.name for mode in services.config.modes if mode.name != "auto"]
    return await page(request, kind, **found._asdict(), modes=modes, filtered=which != LogFilter())


@routes.get("/ui/requests/{request_id}")
async def request_page(request: web.Request) -> web.Response:
    view = await request_view(await current(request), request.match_info["request_id"], request.query)
    return await page(request, "request", **view)


@routes.get("/ui/session")
async def session_page(request: web.Request) -> web.Response:
    owner = await _owner(request)
    return await page(request, "session", **await session_view(request.app[SERVICES], owner, _before(request)))


@routes.post("/ui/session/notes")
async def change_notes(request: web.Request) -> web.Response:
    services, owner, form = request.app[SERVICES], await _owner(request), await read_form(request)
    if "remove" in form:
        await actions.remove_note(services, owner, form["remove"])
    else:
        try:
            note = msgspec.convert({"text": printable(form.get("text", "")).replace("\r\n", "\n").strip()}, Note)
        except msgspec.ValidationError:
            raise ClientError("A note must have from 1 to 2,000 characters.", "invalid_note") from None
        await services.sessions.change(*owner, lambda state: with_note(state, note))
    return redirect(link("/ui/session", tenant=owner.tenant, id=owner.session))


@routes.post("/ui/session/summary")
async def change_summary(request: web.Request) -> web.Response:
    services, owner, form = request.app[SERVICES], await _owner(request), await read_form(request)
    edit: Edit = "discarded" if "discard" in form else "again" if "again" in form else "corrected"
    text = form.get("text", "").replace("\r\n", "\n") if edit == "corrected" else ""
    await edit_summary(services.database, owner, edit, text)
    return redirect(link("/ui/session", tenant=owner.tenant, id=owner.session))


@routes.post("/ui/session/delete")
async def delete_session(request: web.Request) -> web.Response:
    await actions.erase(request.app[SERVICES], *await _owner(request))
    return redirect("/ui/sessions")


@routes.get("/ui/summaries")
async def summaries_page(request: web.Request) -> web.Response:
    return await page(
        request, "summaries", **await spot_check(await current(request), request.query.get("request", ""))
    )


async def _owner(request: web.Request) -> conversations.Owner:
    database = (await current(request)).database
    return await conversations.find_owner(database, request.query.get("id", ""), request.query.get("tenant"))


def _before(request: web.Request) -> str:
    return printable(request.query.get("before", ""))


def _back_to(destination: str) -> web.Response:
    return redirect(destination if _OWN_PAGE.fullmatch(destination) else "/ui")
