"""Sends requests to upstreams, with only the credential that each may see."""

import dataclasses
from collections.abc import Iterable
from functools import lru_cache
from typing import Any
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

import aiohttp
from yarl import URL

from gateway.call import Call
from gateway.config.settings import Timeouts, UpstreamSettings
from gateway.upstream import native
from gateway.upstream.providers import ANTHROPIC_HOST, is_anthropic_base
from gateway.upstream.reply import Headers, Reply
from middleware.errors import ClientError
from middleware.wire import CHAT, MESSAGES, wire_at

CREDENTIAL_HEADERS = ("authorization", "api-key", "x-api-key", "x-goog-api-key")
CREDENTIAL_PARAMETERS = ("api-key", "api_key", "key")
_ACCOUNT_HEADERS = {*CREDENTIAL_HEADERS, "cookie", "openai-organization", "openai-project", "anthropic-workspace-id"}
#: Raised while sending or reading, by every transport.
TRANSPORT_ERRORS = (aiohttp.ClientError, TimeoutError)
_MAX_HEADER_BYTES = 65536


def _proxied_requests() -> type[aiohttp.ClientRequest]:
    """Honours HTTPS_PROXY and NO_PROXY, as the client did before it was pointed at the gateway."""
    proxies = getproxies_environment()  # once, since it reads every variable

    class Proxied(aiohttp.ClientRequest):
        def __init__(self, method: str, url: URL, **options: Any) -> None:
            if url.scheme in ("https", "wss") and not proxy_bypass_environment(url.host, proxies):
                proxy = proxies["https"]
                options["proxy"] = URL(proxy if "://" in proxy else f"http://{proxy}")
            super().__init__(method, url, **options)

    return Proxied if "https" in proxies else aiohttp.ClientRequest


class HttpReply:
    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self._response = response
        self.status = response.status
        self.read_some = response.content.readany
        # llama.cpp hangs up after a stream without saying so, and a request that reused the connection would fail.
        if response.headers.get("Server") == "llama.cpp" and self.is_event_stream:
            if response.connection is not None and response.connection.protocol is not None:
                response.connection.protocol.force_close()

    def headers(self) -> Iterable[tuple[str, str]]:
        return self._response.headers.items()

    @property
    def is_event_stream(self) -> bool:
        return self._response.headers.get("Content-Type", "").startswith("text/event-stream")

    @property
    def length(self) -> int | None:
        return None if "Content-Encoding" in self._response.headers else self._response.content_length

    def close(self) -> None:
        self._response.release()


class Transport:
    def __init__(self, timeouts: Timeouts, connections: int = 0) -> None:
        connector = aiohttp.TCPConnector(limit=connections, keepalive_timeout=30)
        # A timer for each chunk would cost as much as relaying it, so the callers of `post` watch for silence.
        self._connect_only = aiohttp.ClientTimeout(total=None, sock_connect=timeouts.connect)
        self.session = aiohttp.ClientSession(
            connector=connector,
            request_class=_proxied_requests(),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=timeouts.connect, sock_read=timeouts.idle),
            cookie_jar=aiohttp.DummyCookieJar(),  # a shared jar would replay one tenant's cookies for another
            skip_auto_headers=("User-Agent", "Accept", "Accept-Encoding", "Content-Type"),
            max_line_size=_MAX_HEADER_BYTES,
            max_field_size=_MAX_HEADER_BYTES,
        )

    async def post(self, call: Call, upstream: UpstreamSettings, path: str, body: bytes, headers: Headers) -> Reply:
        """A model call whose answer the gateway reads, and so asks for uncompressed."""
        if upstream.litellm is not None and native.takes_natively(upstream, path):
            body = native.with_upstream_model(upstream, body)
            upstream = native.over_http(upstream, forwards_credential(call, upstream))
            call = dataclasses.replace(call, upstream=upstream)
        if upstream.litellm is not None:
            from gateway.upstream import litellm_bridge

            # With no key at all, litellm would spend one from the gateway's environment.
            key = (call.credential or "none") if forwards_credential(call, upstream) else upstream.key
            return await litellm_bridge.post(call, upstream, path, body, headers, key)
        url, headers = address(call, upstream, path, headers)
        headers.append(("Accept-Encoding", "identity"))
        options: dict[str, Any] = {"allow_redirects": False, "timeout": self._connect_only}
        return HttpReply(await self.session.post(url, data=body, headers=headers, **options))

    async def close(self) -> None:
        await self.session.close()


def address(call: Call, upstream: UpstreamSettings, path: str, headers: Headers) -> tuple[URL, Headers]:
    """The client's credential goes only to the upstream that its own request is for."""
    url = _url(upstream.url or "", path)
    if forwards_credential(call, upstream):
        return url, list(headers)
    headers = [(name, value) for name, value in headers if name.lower() not in _ACCOUNT_HEADERS]
    if upstream.key is not None:
        azure = (url.host or "").endswith(".azure.com") or path.startswith("/openai/deployments/")
        wire = wire_at(path.partition("?")[0]) or CHAT
        keys = [("api-key", upstream.key)] if azure and wire is not MESSAGES else wire.key_headers(upstream.key)
        headers += keys[:1] if url.host == ANTHROPIC_HOST else keys
    return url.without_query_params(*CREDENTIAL_PARAMETERS) if url.raw_query_string else url, headers


def forwards_credential(call: Call, upstream: UpstreamSettings) -> bool:
    return upstream is call.upstream and upstream.forward_key and not (upstream.key or call.credential_is_ours)


def may_spend(call: Call, upstream: UpstreamSettings) -> bool:
    """Once there are gateway keys, a key that the gateway holds is spent only for those who show one."""
    if call.has_gateway_key or not upstream.holds_key:
        return True
    return not any(tenant.keys for tenant in call.config.settings.tenants.values())


def account_headers(call: Call) -> Headers:
    """What the gateway's own calls borrow from the client's request."""
    return [(name, value) for name, value in call.headers if name.lower() in _ACCOUNT_HEADERS]


async def read_up_to(reply: Reply, limit: int) -> bytes:
    """The whole body, or its start if that is already over `limit`."""
    parts, size = [], 0
    while size <= limit and (chunk := await reply.read_some()):
        parts.append(chunk)
        size += len(chunk)
    return b"".join(parts)


def _lacks_version(base: str, path: str) -> bool:
    """Anthropic's clients are given a base URL without the /v1 that OpenAI's are given."""
    if path.startswith("/v1/v1/") or base.endswith("/v1"):
        return False
    return is_anthropic_base(base) or (path.startswith("/v1/messages") and not URL(base).path.strip("/"))


def _url(base: str, path: str) -> URL:
    return _plain_url(base, path) if "?" not in path and len(path) < 200 else _plain_url.__wrapped__(base, path)


@lru_cache(maxsize=256)
def _plain_url(base: str, path: str) -> URL:
    if not path.startswith("/"):  # anything else would become part of the upstream's host name
        raise ClientError("The request's target must be a path.", "invalid_path")
    base, _, base_query = base.partition("?")
    base = base.rstrip("/")
    if path.startswith("/openai/"):
        base = base.removesuffix("/v1").removesuffix("/openai")
    elif (path.startswith(("/v1/", "/v1?")) or path == "/v1") and not _lacks_version(base, path):
        path = path.removeprefix("/v1")
    if base_query:
        path += f"{'&' if '?' in path else '?'}{base_query}"
    return URL(base + path, encoded=True)
