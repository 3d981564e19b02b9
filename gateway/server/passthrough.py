"""Every other route goes to the upstream as it came."""

import asyncio
from typing import Any

import aiohttp
from aiohttp import web

from gateway.call import Call
from gateway.server.bodies import pump, read_body
from gateway.server.errors import upstream_failure
from gateway.server.headers import open_call, read_options, relayed
from gateway.server.identity import check_access
from gateway.services import Services
from gateway.upstream.transport import TRANSPORT_ERRORS, HttpReply, address
from middleware.codec import loads, split_object
from middleware.errors import BadRequest

_SOCKET_HANDSHAKE = (
    "sec-websocket-key",
    "sec-websocket-version",
    "sec-websocket-extensions",
    "sec-websocket-protocol",
)


async def pass_through(services: Services, request: web.BaseRequest) -> web.StreamResponse:
    call = open_call(services, request)
    read_options(services, request, call)
    if call.dry_run:
        raise BadRequest("Only chat requests have a dry run; this one was not sent.", "invalid_dry_run")
    body: Any = request.content if request.body_exists else None
    call.upstream = call.config.upstream_for(request.query.get("model", ""))
    if body is not None and call.config.settings.upstreams and request.content_type == "application/json":
        body = await read_body(request, call.config.settings.max_body_bytes)
        call.upstream = call.config.upstream_for(_model_in(body))
    check_access(request, call)
    if call.upstream.litellm is not None:
        problem = f"The upstream {call.upstream.name} is reached through litellm, which serves only chat requests here."
        raise BadRequest(problem, "unsupported_route", status=404)
    try:
        if request.headers.get("Upgrade", "").lower() == "websocket":
            return await _relay_socket(services, request, call)
        return await _relay(services, request, call, body)
    except TRANSPORT_ERRORS as error:
        raise upstream_failure(call.upstream.name, error) from None


async def _relay(services: Services, request: web.BaseRequest, call: Call, body: Any) -> web.StreamResponse:
    url, headers = address(call, call.upstream, call.path, call.headers)
    # The server has already decoded a compressed body, so its length is no longer the one stated.
    kept = ["Accept-Encoding"] + ["Content-Length"] * ("Content-Encoding" not in request.headers)
    headers += [(name, request.headers[name]) for name in kept if name in request.headers]
    async with services.transport.session.request(
        request.method, url, data=body, headers=headers, allow_redirects=False, auto_decompress=False
    ) as upstream:
        reply = HttpReply(upstream)
        response = web.StreamResponse(status=reply.status, headers=relayed(reply.headers(), encoded=True))
        if reply.is_event_stream:
            response.headers["X-Accel-Buffering"] = "no"
        await pump(request, response, reply, call.config.settings.timeouts.idle)
        return response


async def _relay_socket(services: Services, request: web.BaseRequest, call: Call) -> web.StreamResponse:
    offered = [name.strip() for name in request.headers.get("Sec-WebSocket-Protocol", "").split(",") if name.strip()]
    passing = [(name, value) for name, value in call.headers if name.lower() not in _SOCKET_HANDSHAKE]
    url, headers = address(call, call.upstream, call.path, passing)
    limit = call.config.settings.max_body_bytes
    connecting = services.transport.session.ws_connect(url, headers=headers, protocols=offered, max_msg_size=limit)
    try:
        upstream = await connecting
    except aiohttp.WSServerHandshakeError as error:
        problem = f"The upstream {call.upstream.name} refused the WebSocket."
        raise BadRequest(problem, "upstream_refused", status=max(error.status, 400)) from None
    async with upstream:
        client = web.WebSocketResponse(protocols=[upstream.protocol] if upstream.protocol else (), max_msg_size=limit)
        await client.prepare(request)
        await asyncio.gather(_copy(client, upstream), _copy(upstream, client), return_exceptions=True)
        return client


async def _copy(source: Any, target: Any) -> None:
    try:
        async for message in source:
            if message.type is aiohttp.WSMsgType.TEXT:
                await target.send_str(message.data)
            elif message.type is aiohttp.WSMsgType.BINARY:
                await target.send_bytes(message.data)
    finally:
        broken = source.close_code in (None, 0, aiohttp.WSCloseCode.ABNORMAL_CLOSURE)
        await target.close(code=aiohttp.WSCloseCode.GOING_AWAY if broken else source.close_code)


def _model_in(body: bytes) -> str:
    """A body that cannot be read goes to the default upstream, which will say what is wrong with it."""
    try:
        return str(loads(split_object(body).get("model", b'""')))
    except (ValueError, RecursionError):
        return ""
