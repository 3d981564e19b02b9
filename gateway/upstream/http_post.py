"""A POST straight on aiohttp's connection pool and parser.

`ClientSession.post` prepares for redirects, cookies, tracing and forms, none of which a model call uses, and that
costs more than the whole rewrite. This module alone relies on the layer below it.
"""

import asyncio
from collections.abc import Iterable
from typing import Any
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

import aiohttp
from aiohttp.connector import Connection
from aiohttp.http import HttpProcessingError, RawResponseMessage, StreamWriter
from aiohttp.streams import EofStream
from multidict import CIMultiDict
from yarl import URL

from gateway.upstream.reply import Headers

MAX_HEADER_BYTES = 65536


class ProxiedRequest(aiohttp.ClientRequest):
    """Honours HTTPS_PROXY and NO_PROXY, as the client did before it was pointed at the gateway."""

    def __init__(self, method: str, url: URL, **options: Any) -> None:
        proxy = getproxies_environment().get("https") if url.scheme in ("https", "wss") else None
        if proxy and not proxy_bypass_environment(url.host):
            options["proxy"] = URL(proxy if "://" in proxy else f"http://{proxy}")
        super().__init__(method, url, **options)


class PooledReply:
    def __init__(self, connection: Connection, head: RawResponseMessage, body: aiohttp.StreamReader) -> None:
        self._connection = connection
        self._headers = headers = head.headers
        self.status = head.code
        self.read_some = body.readany
        self.is_event_stream = headers.get("Content-Type", "").startswith("text/event-stream")
        stated = None if "Content-Encoding" in headers else headers.get("Content-Length")
        self.length = None if stated is None else int(stated)

    def headers(self) -> Iterable[tuple[str, str]]:
        return self._headers.items()

    def close(self) -> None:
        """The pool takes a connection back only if its answer was read to the end."""
        transport = self._connection.transport
        if transport is not None and transport.get_write_buffer_size():
            transport.abort()  # the upstream answered before it had read the request
            self._connection.close()
        self._connection.release()


class Poster:
    def __init__(self, connector: aiohttp.BaseConnector, connect_seconds: float) -> None:
        self._connector = connector
        self._timeout = aiohttp.ClientTimeout(total=None, sock_connect=connect_seconds)
        self._origins: dict[str, ProxiedRequest] = {}

    async def post(self, url: URL, headers: Headers, body: bytes) -> PooledReply:
        """It does not watch for silence: the caller sets the time limit."""
        loop, host = asyncio.get_running_loop(), url.host_port_subcomponent or ""
        if (origin := self._origins.get(key := url.scheme + host)) is None:
            origin = self._origins[key] = ProxiedRequest("POST", url.origin(), loop=loop)
        connection = await self._connector.connect(origin, [], self._timeout)
        try:
            protocol = connection.protocol
            assert protocol is not None
            protocol.set_response_params(
                read_until_eof=True, max_line_size=MAX_HEADER_BYTES, max_field_size=MAX_HEADER_BYTES
            )
            writer = StreamWriter(protocol, loop)
            fields = CIMultiDict([("Host", host), *headers, ("Content-Length", str(len(body)))])
            await writer.write_headers(f"POST {url.raw_path_qs} HTTP/1.1", fields)
            await writer.write(body, drain=False)
            head, payload = await protocol.read()
            while head.code < 200:
                head, payload = await protocol.read()
            return PooledReply(connection, head, payload)
        except BaseException as error:
            connection.close()
            if isinstance(error, HttpProcessingError | EofStream | ConnectionError):
                raise aiohttp.ServerDisconnectedError from error
            raise
