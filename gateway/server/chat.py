"""Serves a chat request in any wire format: read, rewrite, forward, record."""

import asyncio
import time

from aiohttp import web

from gateway.background import compute, logger
from gateway.engine.intake import open_envelope, read_request
from gateway.engine.services import Services
from gateway.reports.explain import explanation
from gateway.store.exchange import CLIENT_LEFT, Exchange
from gateway.store.transcripts import transcript_of
from gateway.upstream.answer import AnswerReader
from gateway.upstream.catalog import Profile, after_overflow
from gateway.upstream.overflow import read_overflow
from gateway.upstream.thinking import drop_refused_thinking
from gateway.upstream.transport import TRANSPORT_ERRORS, Reply, read_up_to
from gateway.web.bodies import pump, read_body
from gateway.web.errors import error_response, json_response, upstream_failure
from gateway.web.headers import open_call, read_options, relayed, report
from gateway.web.identity import check_access
from middleware.cache import MIB
from middleware.errors import ClientError, GatewayError, RequestError
from middleware.history.request import Envelope
from middleware.wire import WIRES, Wire

_READ_WHOLE_BYTES = MIB


async def serve_chat(services: Services, request: web.BaseRequest, wire: Wire) -> web.StreamResponse:
    exchange = Exchange(open_call(services, request), wire.name)
    try:
        return await _serve(services, request, exchange, wire)
    except ConnectionError:
        return web.Response(status=CLIENT_LEFT)
    except Exception as error:
        if not isinstance(error, RequestError):
            logger.exception("Request %s failed", exchange.call.request_id)
            error = GatewayError(f"The gateway failed: {type(error).__name__}.", "internal_error")
        exchange.status, exchange.error = error.status, str(error)
        response = error_response(error, wire)
        response.headers.extend(report(exchange))
        return response
    finally:
        if exchange.status == CLIENT_LEFT:
            exchange.error = "the client disconnected"
        if not exchange.call.dry_run:
            exchange.ended_at = time.perf_counter()
            services.writer.record(exchange)


async def _serve(services: Services, request: web.BaseRequest, exchange: Exchange, wire: Wire) -> web.StreamResponse:
    call = exchange.call
    read_options(services, request, call)
    body = await read_body(request, call.config.settings.max_body_bytes)
    envelope = await open_envelope(services.reader, call, body, wire)
    check_access(request, call)
    if envelope.has_history:
        parsed, exchange.profile = await read_request(services.reader, services.catalog, call, envelope)
        exchange.rewrite = await services.rewriter.rewrite(call, parsed, exchange.profile)
    else:
        call.warn(f"the request has no list in '{wire.field}', so it went as it came")
    if call.dry_run:
        response = await compute(call.heavy, _dry_run, exchange)
        response.headers.extend(report(exchange))
        return response

    reply, start = await _send(services, exchange, envelope)
    try:
        if reply.status >= 400 and (taught := await _shrink(services, exchange, reply.status, start)):
            reply.close()
            reply, start = await _send(services, exchange, envelope)
            if reply.status < 400:
                services.catalog.remember(call, taught)
        if reply.status >= 400 and await _unbind(exchange, reply.status, start):
            reply.close()
            reply, start = await _send(services, exchange, envelope)
        return await _relay(request, exchange, reply, start)
    finally:
        reply.close()


def _dry_run(exchange: Exchange) -> web.Response:
    if (rewrite := exchange.rewrite) is None:
        raise ClientError("A dry run needs a list of messages.", "invalid_messages")
    explained = explanation(transcript_of(rewrite.prompt, rewrite.decisions))
    return json_response({"mode": rewrite.mode, "reason": rewrite.reason, **explained})


async def _send(services: Services, exchange: Exchange, envelope: Envelope) -> tuple[Reply, bytes]:
    """The reply, with its body already read if that is short or an error."""
    call, rewrite = exchange.call, exchange.rewrite
    encode = rewrite.prompt.body if rewrite and not call.config.settings.shadow else envelope.passed_on
    body = await compute(call.heavy, encode)
    exchange.sent_at = exchange.sent_at or time.perf_counter()
    try:
        async with asyncio.timeout(call.config.settings.timeouts.idle):
            reply = await services.transport.post(call, call.upstream, call.path, body, call.headers)
            try:
                wanted = reply.status >= 400 or _is_short(reply)
                return reply, (await read_up_to(reply, _READ_WHOLE_BYTES))[0] if wanted else b""
            except BaseException:
                reply.close()
                raise
    except TRANSPORT_ERRORS as error:
        raise upstream_failure(call.upstream.name, error) from None


async def _shrink(services: Services, exchange: Exchange, status: int, body: bytes) -> Profile | None:
    """After a context-overflow error, rewrite for the real limit. Returns it if the prompt came out smaller."""
    call, first, profile = exchange.call, exchange.rewrite, exchange.profile
    if first is None or profile is None or first.untouchable or call.config.settings.shadow:
        return None
    if (overflow := read_overflow(status, body)) is None:
        return None
    profile = after_overflow(profile, overflow, first.prompt.tokens)
    call.warnings.clear()
    second = await services.rewriter.rewrite(call, first.prompt.request, profile)
    if second.prompt.tokens >= first.prompt.tokens:
        return None
    call.warn(f"the upstream refused the prompt as too long; it was retried for a window of {profile.window} tokens")
    exchange.rewrite, exchange.profile = second, profile
    return profile


async def _unbind(exchange: Exchange, status: int, body: bytes) -> bool:
    """True if the upstream refused thinking blocks as stale, and the prompt is now without them."""
    call, rewrite = exchange.call, exchange.rewrite
    if rewrite is None or rewrite.untouchable or call.config.settings.shadow:
        return False
    if dropped := await compute(call.heavy, drop_refused_thinking, rewrite.prompt, status, body):
        call.warn("the upstream refused thinking blocks bound to an earlier history; it was retried without them")
    return dropped


async def _relay(request: web.BaseRequest, exchange: Exchange, reply: Reply, start: bytes) -> web.StreamResponse:
    headers = [*relayed(reply.headers()), *report(exchange)]
    reader = exchange.reader = AnswerReader(WIRES[exchange.api], reply.is_event_stream)
    if _is_short(reply):
        reader.feed(start)
        whole = web.Response(body=start, status=reply.status, headers=headers)
        await whole.prepare(request)
        await whole.write_eof()
        exchange.status = reply.status
        return whole

    headers += [("X-Accel-Buffering", "no")] if reader.streamed else []
    response = web.StreamResponse(status=reply.status, headers=headers)
    try:
        failure = await pump(request, response, reply, exchange.call.config.settings.timeouts.idle, start, reader.feed)
    except BaseException:
        if reader.finish().complete:
            exchange.status = reply.status  # SDKs hang up at the final event, without waiting for the end
        raise
    exchange.status = reply.status
    if failure is not None:
        exchange.status, exchange.error = 502, f"the upstream broke off its answer ({type(failure).__name__})"
    return response


def _is_short(reply: Reply) -> bool:
    return reply.length is not None and reply.length <= _READ_WHOLE_BYTES and not reply.is_event_stream
