"""Moving bodies between client and upstream."""

import asyncio
from collections.abc import Callable

from aiohttp import web

from gateway.upstream.reply import Reply
from middleware.errors import ClientError

_IDLE_CHECKS = 4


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
            raise ClientError(f"The request body could not be read: {cause}", "invalid_body") from None
    if size > limit:
        problem = f"The request body is over the gateway's limit of {limit:,} bytes (`max_body_bytes`)."
        raise ClientError(problem, "body_too_large", status=413)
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
    transport, loop = request.transport, asyncio.get_running_loop()
    if transport is None:
        raise ConnectionResetError
    write = (await response.prepare(request) or request.writer).write
    chunk, writing, quiet_checks = first, False, 0
    timer: asyncio.TimerHandle

    def check_idle() -> None:
        """One timer for the whole stream, since setting one for each chunk costs as much as relaying it."""
        nonlocal quiet_checks, timer
        quiet_checks += 1
        if quiet_checks > _IDLE_CHECKS:
            deadline.reschedule(0)
        else:
            timer = loop.call_later(idle / _IDLE_CHECKS, check_idle)

    timer = loop.call_later(idle / _IDLE_CHECKS, check_idle)
    try:
        async with asyncio.timeout(None) as deadline:
            while chunk or (chunk := await reply.read_some()):
                if observe:
                    observe(chunk)
                writing = True
                await write(chunk)
                chunk, writing, quiet_checks = b"", False, 0
            writing = True
            await response.write_eof()
    except Exception as error:
        if writing:
            transport.abort()
            raise ConnectionResetError from error
        transport.close()
        return error
    finally:
        timer.cancel()
    return None
