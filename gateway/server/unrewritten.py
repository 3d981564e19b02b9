"""Model calls that no mode applies to: which are counted, and which are sent back to a route that is rewritten."""

import re

from aiohttp import web

from gateway.call import Call
from gateway.engine.defaults import named_mode
from middleware.errors import ClientError
from middleware.wire import RESPONSES, wire_at

_APIS = re.compile(
    r"(?:(?P<gemini>:(?:generateContent|streamGenerateContent)|/v1(?:beta)?/interactions)"
    r"|(?P<vertex>:(?:rawPredict|streamRawPredict))"
    r"|(?P<bedrock>/(?:converse|converse-stream|invoke|invoke-with-response-stream))"
    r"|(?P<ollama>/api/(?:chat|generate))"
    r"|(?P<completions>/completions?))/?$"
)


def is_socket(request: web.BaseRequest) -> bool:
    return request.headers.get("Upgrade", "").lower() == "websocket"


def api_of(request: web.BaseRequest) -> str | None:
    """One of a fixed set of names, so that it can label a metric. None if the request calls no chat model."""
    if is_socket(request):
        return "websocket"
    found = _APIS.search(request.path[-100:]) if request.method == "POST" else None
    return found.lastgroup if found else None


def refuse_bypassing_socket(request: web.BaseRequest, call: Call) -> None:
    """Codex takes a 426 as the sign to use HTTP, at once. Other clients may have no such fallback."""
    if not is_socket(request) or wire_at(request.path) is not RESPONSES:
        return
    client = f"{request.headers.get('originator', '')} {request.headers.get('User-Agent', '')}".lower()
    if "codex" in client and not named_mode(call, None)[0].definition.untouched:
        problem = "The gateway rewrites /v1/responses over HTTP only. POST the request, or name the mode `off`."
        raise ClientError(problem, "websocket_not_rewritten", status=426)
