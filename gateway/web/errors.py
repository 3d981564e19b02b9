"""The gateway's own errors, in the shape of the API that the client speaks."""

from aiohttp import web

from middleware.codec import dumps
from middleware.errors import RequestError, UpstreamError
from middleware.wire import CHAT, Wire


def json_response(value: object, status: int = 200) -> web.Response:
    return web.Response(body=dumps(value), status=status, content_type="application/json")


def error_response(error: RequestError, wire: Wire = CHAT) -> web.Response:
    return json_response(wire.error_body(error), error.status)


def upstream_failure(name: str, error: Exception) -> UpstreamError:
    """An HTTP client's own error text can hold the URL, and with it a key in the query, so it is not quoted."""
    if isinstance(error, TimeoutError):
        return UpstreamError(f"The upstream {name} did not answer in time.", "upstream_timeout", status=504)
    cause = getattr(error, "os_error", None) or (error if isinstance(error, OSError) else type(error).__name__)
    return UpstreamError(f"The upstream {name} could not be reached: {cause}.", "upstream_unreachable")
