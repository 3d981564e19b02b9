"""Rendering. Templates escape everything, and pages may run no script and load nothing."""

from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl, urlencode
from zlib import crc32

from aiohttp import web

from gateway.background import compute
from gateway.call import new_request_id
from gateway.reports import amounts
from gateway.web.bodies import read_body
from middleware.codec import dumps, printable
from middleware.errors import RequestError

if TYPE_CHECKING:
    from jinja2 import Environment

_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'self'; frame-ancestors 'none'"
SAFETY_HEADERS = {
    "Content-Security-Policy": _POLICY + "; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    # Under `no-referrer` browsers send a form's Origin as "null".
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_FORM_BYTES = 64 * 1024
THEME_COOKIE = "context_gateway_theme"
THEMES = ("auto", "light", "dark")
_HUES = ("indigo", "teal", "amber", "pink", "sky", "violet", "lime")
_MODE_HUES = {"layered": "indigo", "summary": "teal", "agent": "amber", "task": "pink", "full": "sky", "rag": "violet"}
_LAYER_HUES = {"recent": "sky", "facts": "amber", "recall": "indigo", "passages": "violet", "digest": "teal"}
_LAYER_HUES |= {"record": "lime", "user": "pink", "user_recall": "violet"}
_NAMED_HUES = {
    **_MODE_HUES,
    **_LAYER_HUES,
    "sliding": "lime",
    "notes": "lime",
    "instruction": "grey",
    "off": "grey",
    "system": "grey",
}


def hue(name: str | None) -> str:
    """A mode or a layer keeps its colour from page to page."""
    return _NAMED_HUES.get(name, _HUES[crc32(name.encode()) % len(_HUES)]) if name else "grey"


def link(path: str, query: Mapping[str, Any] | None = None, **changes: Any) -> str:
    values = {name: printable(str(value)) for name, value in {**(query or {}), **changes}.items() if value}
    return f"{path}?{urlencode(values)}" if values else path


async def read_form(request: web.Request) -> dict[str, str]:
    return dict(parse_qsl((await read_body(request, _FORM_BYTES)).decode("utf-8", "replace")))


def redirect(location: str) -> web.Response:
    return web.Response(status=303, headers={"Location": location})


async def page(request: web.Request, template: str, status: int = 200, **values: Any) -> web.Response:
    theme = request.cookies.get(THEME_COOKIE)
    shared = {"path": request.path, "query": request.query, "theme": theme if theme in THEMES else THEMES[0]}
    text = await compute(True, lambda: _environment().get_template(f"{template}.html").render(shared | values))
    response = web.Response(text=printable(text), status=status, content_type="text/html")
    # Despite `no-store`, Chromium's Back revives a page as it was left, typing and all, unless a cookie has changed.
    response.set_cookie("context_gateway_page", new_request_id(), path="/ui", httponly=True, samesite="Lax")
    return response


async def error_page(request: web.Request, error: RequestError) -> web.Response:
    template = "login" if error.status == 401 else "error"
    return await page(request, template, error.status, problem=error, refused=error.code == "wrong_admin_token")


def _as_text(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(map(_as_text, value))
    return value if isinstance(value, str) else dumps(value).decode()


@cache
def _environment() -> "Environment":
    import jinja2

    loader = jinja2.PackageLoader("gateway.dashboard")
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    formats = (amounts.number, amounts.compact, amounts.percent, amounts.money, amounts.duration, amounts.outcome, hue)
    environment.filters.update({format.__name__: format for format in formats}, as_text=_as_text, zip=zip)
    environment.globals.update(link=link, themes=THEMES)
    return environment
