"""Sends a chat request upstream, and reads enough of the reply to tell whether it was refused."""

import asyncio
import re
import time
from contextlib import suppress
from typing import NamedTuple

from gateway.background import compute
from gateway.store.exchange import Exchange
from gateway.upstream.reply import Reply
from gateway.upstream.thinking import headers_for
from gateway.upstream.transport import TRANSPORT_ERRORS, Transport, read_up_to
from gateway.web.errors import upstream_failure
from middleware.cache import MIB
from middleware.history.request import Envelope
from middleware.wire import Wire
from middleware.wire.answer import Answer

_READ_WHOLE_BYTES = MIB
# An overflow is found before the model runs, so a reply that stays empty for longer is let go to its client.
_HOLD_SECONDS = 2
_ERROR = re.compile(rb'"error": ?["{]|"type": ?"error"|^event: ?error', re.MULTILINE)
_OUTPUT_BEGINS = re.compile(rb"output_item\.added|content_block_start|message_stop|response\.completed|\[DONE\]")


class Sent(NamedTuple):
    reply: Reply
    #: What has been read of its body.
    start: bytes
    #: The upstream's words, if it refused the request: by its status, or inside a 200 before any output.
    refusal: bytes | None


def may_retry(exchange: Exchange) -> bool:
    rewrite = exchange.rewrite
    return not (rewrite is None or rewrite.untouchable or exchange.call.config.settings.shadow)


def is_short(reply: Reply) -> bool:
    return reply.length is not None and reply.length <= _READ_WHOLE_BYTES and not reply.is_event_stream


async def send(transport: Transport, exchange: Exchange, envelope: Envelope) -> Sent:
    call = exchange.call
    prompt = exchange.rewrite.prompt if exchange.rewrite and not call.config.settings.shadow else None
    body = await compute(call.heavy, prompt.body if prompt else envelope.passed_on)
    headers = headers_for(call, prompt) if prompt else call.headers
    can_shrink = prompt is not None and may_retry(exchange) and len(prompt.request.conversation.cuts) > 1
    exchange.sent_at = exchange.sent_at or time.perf_counter()
    try:
        async with asyncio.timeout(call.config.settings.timeouts.idle):
            reply = await transport.post(call, call.upstream, call.path, body, headers)
            try:
                if reply.status >= 400 or is_short(reply):
                    start = await read_up_to(reply, _READ_WHOLE_BYTES)
                else:
                    start = await _until_output(reply, envelope.wire) if can_shrink else b""
            except BaseException:
                reply.close()
                raise
    except TRANSPORT_ERRORS as error:
        raise upstream_failure(call.upstream.name, error) from None
    if reply.status >= 400:
        return Sent(reply, start, start)
    return Sent(reply, start, _late_error(envelope.wire, start, reply.is_event_stream) if can_shrink else None)


async def _until_output(reply: Reply, wire: Wire) -> bytes:
    """Holds back a reply's opening, so that a refusal inside it can still be retried unseen."""
    start, checked = b"", 0
    # A failure is left for the relay to meet, which tells the client in the same way wherever a stream breaks.
    with suppress(*TRANSPORT_ERRORS):
        async with asyncio.timeout(_HOLD_SECONDS):
            while len(start) < _READ_WHOLE_BYTES and (chunk := await reply.read_some()):
                start += chunk
                if not reply.is_event_stream:
                    continue
                new = start[-len(chunk) - 64 :]
                if (wire.shows_output(new) and not _lists_tools(start)) or _OUTPUT_BEGINS.search(new):
                    break
                if start.endswith((b"\n\n", b"\n\r\n")):
                    if _ERROR.search(start, checked):
                        break
                    checked = len(start)
    return start


def _lists_tools(start: bytes) -> bool:
    """The opening events of a Responses stream repeat the request's tools, whose names would pass for output."""
    return b"response.created" in start[:200] and b'.delta"' not in start


def _late_error(wire: Wire, start: bytes, streamed: bool) -> bytes | None:
    if b"error" not in start or (found := _ERROR.search(start)) is None:
        return None
    wire.read_into(answer := Answer(), start, streamed)
    return start[max(found.start() - 200, 0) :] if answer.error and not answer.text else None
