"""The one way in which the gateway calls a model for itself: post, read, close, and name what went wrong."""

import asyncio
from typing import NamedTuple

from gateway.background import describe
from gateway.call import REDACTED, Call
from gateway.config.settings import UpstreamSettings
from gateway.upstream.transport import TRANSPORT_ERRORS, Transport, account_headers, read_up_to
from middleware.cache import MIB
from middleware.codec import Json, dumps
from middleware.errors import RequestError
from middleware.wire import CHAT, wire_at

_MAX_REPLY_BYTES = 64 * MIB


class CallFailed(Exception):
    """The call gave nothing that may be used."""

    def __init__(self, cause: str, status: int | None = None, said: str = "") -> None:
        super().__init__(f"{cause}: {said}" if said else cause)
        #: The upstream's, if it refused the call, and its own words.
        self.status = status
        self.said = said

    @property
    def is_busy(self) -> bool:
        """The same call may work later."""
        return self.status is not None and (self.status in (408, 429) or self.status >= 500)

    @property
    def was_billed(self) -> bool:
        return self.status in (None, 200)


class UpstreamDown(CallFailed):
    """The cause is not in what was asked, so the tenant's other calls would fail too."""

    was_billed = False


class TooSlow(UpstreamDown):
    was_billed = True


class Target(NamedTuple):
    upstream: UpstreamSettings
    path: str
    #: None for a request that stands for a client's own.
    purpose: str | None


async def post(transport: Transport, call: Call, target: Target, body: Json, timeout: float) -> bytes:
    """The body of a 200. Anything else raises CallFailed."""
    upstream, path, purpose = target
    wire = wire_at(path.partition("?")[0]) or CHAT
    headers = [*account_headers(call), *wire.own_headers, ("Content-Type", "application/json")]
    if purpose:
        headers.append(("X-Context-Purpose", purpose))
    try:
        async with asyncio.timeout(timeout):
            reply = await transport.post(call, upstream, path, dumps(body), headers)
            try:
                data = await read_up_to(reply, _MAX_REPLY_BYTES)
            finally:
                reply.close()
    except TimeoutError:
        raise TooSlow(f"no answer in {timeout:g} s") from None
    except (RequestError, *TRANSPORT_ERRORS) as error:
        # An HTTP client's own text can hold the URL, and with it a key in the query.
        quotable = isinstance(error, RequestError | OSError)
        raise UpstreamDown(describe(error) if quotable else type(error).__name__) from None
    if reply.status == 200:
        return data
    said = wire.read_answer(data).error or ""
    said = said.replace(upstream.key, REDACTED) if upstream.key else said
    failure = UpstreamDown if reply.status in (401, 403, 404, 429) or reply.status >= 500 else CallFailed
    raise failure(f"the upstream answered {reply.status}", reply.status, said)
