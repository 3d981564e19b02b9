"""Guards everything under /ui and /admin: the Host, the Origin, then the token or the login cookie."""

import hmac
import time
from contextlib import suppress
from hashlib import sha256
from ipaddress import ip_address
from urllib.parse import urlsplit

from aiohttp import web

from gateway.web.api import SERVICES
from gateway.web.identity import is_admin_token
from middleware.errors import ClientError

#: The cookie goes only to these paths, since the gateway passes the headers of any other upstream.
GUARDED = ("/ui", "/admin")
_LOGIN_SECONDS = 7 * 86400


def require_admin(request: web.Request) -> None:
    check_site(request)
    scheme, _, given = request.headers.get("Authorization", "").partition(" ")
    has_token = scheme.lower() == "bearer" and is_admin_token(given.strip(), request.app[SERVICES].admin_token)
    if not (has_token or _is_logged_in(request)):
        raise ClientError("This route needs the admin token.", "invalid_admin_token", status=401)


def check_site(request: web.Request) -> None:
    """Keeps out other sites' pages, and a name that someone else's DNS points at this machine."""
    listed = {_host_name(name) for name in request.app[SERVICES].config.settings.admin_hosts} - {""}
    host = _host_name(request.host)
    if not (host in listed or host == "localhost" or _is_address(host)):
        problem = f"The host name {host[:100]!r} is not allowed here. Add it to `admin_hosts` in the settings."
        raise ClientError(problem, "host_not_allowed", status=403)
    origin = request.headers.get("Origin")
    # A proxy in front may have changed Host, or left its port out.
    by_proxy = _host_name(origin or "") in listed
    is_foreign = origin is not None and origin.partition("://")[2].lower() != request.host.lower() and not by_proxy
    if request.method not in ("GET", "HEAD") and request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site"):
        is_foreign = True
    if is_foreign:
        raise ClientError("Pages of another origin may not use this route.", "origin_not_allowed", status=403)


def log_in(request: web.Request, response: web.StreamResponse) -> None:
    """The cookie is signed with the token and does not hold it. Changing the token ends every login."""
    value = _signed(request, str(int(time.time()) + _LOGIN_SECONDS))
    secure = request.secure or request.headers.get("X-Forwarded-Proto") == "https"
    for path in GUARDED:
        _add_cookie(
            request, response, f"{value}; Path={path}; Max-Age={_LOGIN_SECONDS}" + ("; Secure" if secure else "")
        )


def log_out(request: web.Request, response: web.StreamResponse) -> None:
    for path in GUARDED:
        _add_cookie(request, response, f"; Path={path}; Max-Age=0")


def _add_cookie(request: web.Request, response: web.StreamResponse, text: str) -> None:
    """`set_cookie` keeps one cookie of each name, and here there is one for each path."""
    response.headers.add("Set-Cookie", f"{_cookie_name(request)}={text}; HttpOnly; SameSite=Lax")


def _is_logged_in(request: web.Request) -> bool:
    value = request.cookies.get(_cookie_name(request), "")
    expires = value.partition(".")[0]
    return value.isascii() and hmac.compare_digest(value, _signed(request, expires)) and int(expires) > time.time()


def _signed(request: web.Request, expires: str) -> str:
    services = request.app[SERVICES]
    key = services.tenant_secret + services.admin_token.encode()
    return f"{expires}.{hmac.new(key, f'login {expires}'.encode(), sha256).hexdigest()}"


def _cookie_name(request: web.Request) -> str:
    """Browsers share cookies between ports, and one machine may run several gateways."""
    return f"context_gateway_{_signed(request, 'name')[-8:]}"


def _host_name(address: str) -> str:
    with suppress(ValueError):
        return (urlsplit(address if "://" in address else f"//{address}").hostname or "").rstrip(".")
    return ""


def _is_address(host: str) -> bool:
    with suppress(ValueError):
        return bool(ip_address(host))
    return False
