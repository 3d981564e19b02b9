"""Moving bodies between client and upstream."""

import asyncio
from collections.abc import Callable

from aiohttp import web

from gateway.upstream.transport import Reply
from middleware.errors import BadRequest

_DIRECT_WRITE = 16 * 1024


async def read_body(request: web.BaseRequest, limit: int) -> bytes:
    parts, size = [], request.content_length or 0
    if size <= limit:
        size = 0
        try:
            while size <= limit and (chunk := await request.content.readany()):
                parts.append(chunk)
                size += len(chunk)
        except web.RequestPayloadError as error:
            cause = " ".join(str(error).split())[:200]
            raise BadRequest(f"The request body could not be read: {cause}", "invalid_body") from None
    if size > limit:
        problem = f"The request body is over the gateway's limit of {limit:,} bytes (`max_body_bytes`)."
        raise BadRequest(problem, "body_too_large", status=413)
    return b"".join(parts)


async def pump(
    request: web.BaseRequest,
    response: web.StreamResponse,
    reply: Reply,
    idle: float,
    first: bytes = b"",
    observe: Callable[[bytes], None] | None = None,
) -> Exception | None:
    """Relays chunks as they arrive. Returns the upstream's failure, if it broke off.

    The client's connection is then cut as well, since a clean end would pass for a finished answer.
    """
    transport = request.transport
    if transport is None:
        raise ConnectionResetError
    await response.prepare(request)
    chunk = first
    while True:
        if chunk:
            if observe:
                observe(chunk)
            if len(chunk) + transport.get_write_buffer_size() < _DIRECT_WRITE:
                await response.write(chunk)
            else:
                await _write_to_slow_reader(transport, response, chunk, idle)
        try:
            chunk = await reply.read_some()
        except Exception as error:
            transport.close()
            return error
        if not chunk:
            await response.write_eof()
            return None


async def _write_to_slow_reader(
    transport: asyncio.Transport, response: web.StreamResponse, chunk: bytes, idle: float
) -> None:
    try:
        async with asyncio.timeout(idle):
            await response.write(chunk)
    except TimeoutError:
        transport.abort()
        raise ConnectionResetError from None
