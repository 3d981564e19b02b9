"""What the gateway's own JSON routes share."""

from typing import TypeVar

import msgspec
from aiohttp import web

from gateway.engine.services import Services
from gateway.web.bodies import read_body
from gateway.web.headers import open_call
from gateway.web.identity import check_access, check_key_header
from middleware.errors import ClientError

T = TypeVar("T")
SERVICES = web.AppKey("services", Services)


async def read_json(request: web.Request, kind: type[T], limit: int = 256 * 1024) -> T:
    """What an app sends may be stored and shown, so its own keys are taken out first."""
    try:
        body = await read_body(request, limit)
        if request.path.startswith("/gateway"):
            plain = msgspec.json.encode(msgspec.json.decode(body)).decode()  # an escape could hide a key
            body = open_call(request.app[SERVICES], request).redact(plain).encode()
        return msgspec.json.decode(body, type=kind)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise ClientError(f"The request body is not valid: {error}.", "invalid_body") from None


def whole_number(name: str, text: str) -> int | None:
    """From a query string or a form, where an empty value is none."""
    if not (digits := text.strip()):
        return None
    if not (digits.isascii() and digits.isdigit() and len(digits) < 10 and int(digits)):
        problem = f"`{name}` must be a whole number from 1 to 999999999, not {text[:40]!r}."
        raise ClientError(problem, f"invalid_{name}", param=name)
    return int(digits)


def tenant_of_app(request: web.Request) -> str:
    services = request.app[SERVICES]
    call = open_call(services, request)
    check_key_header(request, call, services.tenant_secret)
    # Where every model needs a gateway key, so do these routes.
    call.upstream = call.config.upstream_for("")
    check_access(request, call)
    return call.tenant
