"""Serves a chat request in any wire format: read, rewrite, forward, record."""

import dataclasses
import time

from aiohttp import web

from gateway.background import compute, logger
from gateway.call import Call
from gateway.engine.intake import open_envelope, read_request
from gateway.engine.services import Services
from gateway.engine.stored_history import Continued
from gateway.reports.explain import explanation
from gateway.server.recovery import send_with_recovery
from gateway.server.sending import is_short
from gateway.store.exchange import CLIENT_LEFT, Exchange
from gateway.store.transcripts import transcript_of
from gateway.upstream.answer import AnswerReader
from gateway.upstream.catalog import Profile
from gateway.upstream.reply import Reply
from gateway.web.bodies import pump, read_body
from gateway.web.errors import error_response, json_response
from gateway.web.headers import open_call, read_options, relayed, report
from gateway.web.identity import check_access
from gateway.web.users import read_user_options
from middleware.errors import ClientError, GatewayError, RequestError
from middleware.history.request import Request
from middleware.rewrite.result import Rewrite
from middleware.wire import COUNT_TOKENS, MESSAGES, WIRES, Wire


async def serve_chat(services: Services, request: web.BaseRequest, wire: Wire) -> web.StreamResponse:
    exchange = Exchange(open_call(services, request), wire.name)
    exchange.call.api = wire.name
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
        if not (exchange.call.dry_run or _counts_tokens(exchange.call)):
            exchange.ended_at = time.perf_counter()
            services.writer.record(exchange)


async def _serve(services: Services, request: web.BaseRequest, exchange: Exchange, wire: Wire) -> web.StreamResponse:
    call = exchange.call
    read_options(services, request, call)
    body = await read_body(request, call.config.settings.max_body_bytes)
    envelope = await open_envelope(services.reader, call, body, wire)
    check_access(request, call)
    read_user_options(request, call, envelope)
    continued = None
    if envelope.has_history:
        parsed, exchange.profile = await read_request(services.reader, services.catalog, call, envelope)
        if call.restores_history:
            continued = await services.histories.continued(call, parsed, stores=not _counts_tokens(call))
            parsed, continued.warnings = continued.request, tuple(call.warnings)
        if _counts_tokens(call):
            exchange.rewrite = await _rewrite_to_count(services, call, parsed, exchange.profile)
        else:
            exchange.rewrite = await services.rewriter.rewrite(call, parsed, exchange.profile)
        if continued:
            exchange.rewrite = continued.noted(call, exchange.rewrite)
    else:
        call.warn(f"the request has no list in '{wire.field}', so it went as it came")
    if call.dry_run:
        response = await compute(call.heavy, _dry_run, exchange)
        response.headers.extend(report(exchange))
        return response

    reply = None
    try:
        reply, start, _ = await send_with_recovery(services, exchange, envelope, continued)
        return await _relay(request, exchange, reply, start, continued if reply.status < 400 else None)
    finally:
        if reply is not None:
            reply.close()
        if continued:
            services.tasks.spawn(continued.finish(call, streamed=reply is not None and reply.is_event_stream))


async def _rewrite_to_count(services: Services, call: Call, request: Request, profile: Profile) -> Rewrite:
    """The count is of the prompt that would be sent, so it agrees with the usage that the client will be told."""
    rewrite = await services.rewriter.rewrite(dataclasses.replace(call, dry_run=True), request, profile)
    rewrite.prompt.fields.clear()  # this route refuses sampling
    return dataclasses.replace(rewrite, untouchable=True)


def _counts_tokens(call: Call) -> bool:
    return call.api == MESSAGES.name and call.path.partition("?")[0].rstrip("/").endswith(COUNT_TOKENS)


def _dry_run(exchange: Exchange) -> web.Response:
    if (rewrite := exchange.rewrite) is None:
        raise ClientError("A dry run needs a list of messages.", "invalid_messages")
    explained = explanation(transcript_of(rewrite.prompt, rewrite.decisions))
    return json_response({"mode": rewrite.mode, "reason": rewrite.reason, **explained})


async def _relay(
    request: web.BaseRequest, exchange: Exchange, reply: Reply, start: bytes, continued: Continued | None
) -> web.StreamResponse:
    headers = [*relayed(reply.headers()), *report(exchange)]
    reader = exchange.reader = AnswerReader(WIRES[exchange.api], reply.is_event_stream)
    feed = continued.listening(reader.feed) if continued else reader.feed
    if is_short(reply):
        feed(start)
        whole = web.Response(body=start, status=reply.status, headers=headers)
        await whole.prepare(request)
        await whole.write_eof()
        exchange.status = reply.status
        return whole

    headers += [("X-Accel-Buffering", "no")] if reader.streamed else []
    response = web.StreamResponse(status=reply.status, headers=headers)
    try:
        failure = await pump(request, response, reply, exchange.call.config.settings.timeouts.idle, start, feed)
    except BaseException:
        if reader.finish().complete:
            exchange.status = reply.status  # SDKs hang up at the final event, without waiting for the end
        raise
    exchange.status = reply.status
    if failure is not None:
        exchange.status, exchange.error = 502, f"the upstream broke off its answer ({type(failure).__name__})"
    return response
