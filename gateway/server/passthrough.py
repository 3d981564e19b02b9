"""Every other route goes to the upstream as it came."""

import asyncio
from typing import Any
from urllib.parse import unquote

import aiohttp
from aiohttp import web

from gateway.background import compute
from gateway.call import Call
from gateway.config import Config
from gateway.config.aliases import resolve_alias
from gateway.engine.services import Services
from gateway.server.model_list import MODELS_PATH, list_models
from gateway.server.unrewritten import api_of, is_socket, refuse_bypassing_socket
from gateway.store.exchange import CLIENT_LEFT
from gateway.upstream.transport import TRANSPORT_ERRORS, HttpReply, address
from gateway.web.bodies import pump, read_body
from gateway.web.errors import upstream_failure
from gateway.web.headers import header_text, open_call, read_options, relayed
from gateway.web.identity import check_access
from middleware.cache import MIB
from middleware.codec import dumps, join_object, loads, split_object
from middleware.errors import ClientError, UpstreamError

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
        raise ClientError("Only chat requests have a dry run; this one was not sent.", "invalid_dry_run")
    config = call.config
    call.upstream = config.upstream_for(request.query.get("model", ""))
    body: Any = request.content if request.body_exists else None
    if _names_models(config):
        if request.method == "GET" and (listing := MODELS_PATH.fullmatch(call.path.partition("?")[0])):
            return await list_models(services.transport, request, call, listing[1] and unquote(listing[1]))
        if body is not None and request.content_type == "application/json":
            body = await read_body(request, config.settings.max_body_bytes)
            body = await compute(len(body) > MIB, _route_by_model, call, body)
    check_access(request, call)
    refuse_bypassing_socket(request, call)
    if api := api_of(request):
        services.writer.count_unrewritten(api)
    try:
        if call.upstream.litellm is not None:
            return await _through_litellm(services, request, call, body)
        if is_socket(request):
            return await _relay_socket(services, request, call)
        return await _relay(services, request, call, body)
    except TRANSPORT_ERRORS as error:
        raise upstream_failure(call.upstream.name, error) from None
    except ConnectionResetError:
        return web.Response(status=CLIENT_LEFT)


def _names_models(config: Config) -> bool:
    """Whether the settings give the gateway anything to do with a model's name."""
    settings = config.settings
    return bool(settings.upstreams or settings.aliases or settings.listed_modes or config.upstreams[-1].litellm)


async def _through_litellm(services: Services, request: web.BaseRequest, call: Call, body: Any) -> web.StreamResponse:
    body = body if isinstance(body, bytes) else await read_body(request, call.config.settings.max_body_bytes)
    reply = await services.transport.post(call, call.upstream, call.path, body, call.headers)
    try:
        response = web.StreamResponse(status=reply.status, headers=relayed(reply.headers()))
        if call.warnings:
            response.headers["X-Context-Warning"] = header_text("; ".join(call.warnings))
        await pump(request, response, reply, call.config.settings.timeouts.idle)
        return response
    finally:
        reply.close()


async def _relay(services: Services, request: web.BaseRequest, call: Call, body: Any) -> web.StreamResponse:
    url, headers = address(call, call.upstream, call.path, call.headers)
    # A body that was read, or that the server has decoded, may no longer have the length stated.
    as_stated = not isinstance(body, bytes) and "Content-Encoding" not in request.headers
    kept = ["Accept-Encoding"] + (["Content-Length"] if as_stated else [])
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
        raise UpstreamError(problem, "upstream_refused", status=max(error.status, 400)) from None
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


def _route_by_model(call: Call, body: bytes) -> bytes:
    """Settles the upstream, and returns the body with any alias resolved."""
    try:
        fields = split_object(body)
        named = loads(fields.get("model", b"null"))
    except (ValueError, RecursionError):
        return body  # the default upstream will say what is wrong with it
    if not isinstance(named, str):
        return body
    model, _ = resolve_alias(call.config, named)
    call.upstream = call.config.upstream_for(model)
    return body if model == named else join_object({**fields, "model": dumps(model)})
