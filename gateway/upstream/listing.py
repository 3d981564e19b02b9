"""Asks an upstream for its models' windows, as vLLM, llama.cpp and OpenRouter tell them."""

import asyncio
import time
from dataclasses import dataclass, field
from typing import Any

import msgspec

from gateway.background import Tasks
from gateway.call import Call
from gateway.config.settings import UpstreamSettings
from gateway.upstream.transport import (
    TRANSPORT_ERRORS,
    HttpReply,
    Transport,
    account_headers,
    address,
    read_up_to,
)
from middleware.cache import MIB

_FIRST_WAIT = 1.0
_FRESH_SECONDS = 600
_RETRY_SECONDS = 30
_WINDOW_FIELDS = ("max_model_len", "context_length", "context_window", "max_input_tokens")
_ANY_MODEL = "*"


@dataclass
class _Listing:
    windows: dict[str, int] = field(default_factory=dict)
    expires: float = 0
    first: asyncio.Task[None] | None = None


class Listings:
    def __init__(self, transport: Transport, tasks: Tasks) -> None:
        self._transport = transport
        self._tasks = tasks
        self._listings: dict[str | None, _Listing] = {}

    async def window(self, call: Call, upstream: UpstreamSettings, model: str) -> int | None:
        """Only the first requests wait for the listing. Later ones use the last, while it is refreshed."""
        listing = self._listings.get(upstream.url) or self._listings.setdefault(upstream.url, _Listing())
        if listing.expires < time.monotonic() and not call.dry_run and not call.path.startswith("/openai/"):
            listing.expires = time.monotonic() + _RETRY_SECONDS
            task = self._tasks.spawn(self._refresh(listing, call, upstream))
            listing.first = listing.first or task
        if listing.first and not listing.first.done():
            await asyncio.wait([listing.first], timeout=call.seconds_left(_FIRST_WAIT))
        return listing.windows.get(model) or listing.windows.get(_ANY_MODEL)

    async def _refresh(self, listing: _Listing, call: Call, upstream: UpstreamSettings) -> None:
        try:
            async with asyncio.timeout(5):
                listing.windows = await self._windows(call, upstream)
            listing.expires = time.monotonic() + _FRESH_SECONDS
        except (*TRANSPORT_ERRORS, msgspec.DecodeError, PermissionError):
            pass  # the log names the window's source, so the fallback is not silent

    async def _windows(self, call: Call, upstream: UpstreamSettings) -> dict[str, int]:
        models = _dig(await self._get(call, upstream, "/v1/models"), "data")
        windows = {}
        for model in models if isinstance(models, list) else ():
            sizes = [_dig(model, name) for name in _WINDOW_FIELDS] + [_dig(model, "top_provider", "context_length")]
            if sizes := [size for size in sizes if isinstance(size, int) and size > 0]:
                windows[str(_dig(model, "id"))] = min(sizes)
        if isinstance(models, list) and models and _is_llama_cpp(models[0]):
            # Its listing tells the training length; the server's own limit is in /props, for any model name.
            root = msgspec.structs.replace(upstream, url=(upstream.url or "").rstrip("/").removesuffix("/v1"))
            size = _dig(await self._get(call, upstream, "/props", root), "default_generation_settings", "n_ctx")
            if isinstance(size, int) and size > 0:
                return {_ANY_MODEL: size}
        return windows

    async def _get(
        self, call: Call, upstream: UpstreamSettings, path: str, base: UpstreamSettings | None = None
    ) -> Any:
        _, headers = address(call, upstream, path, account_headers(call))
        url, _ = address(call, base or upstream, path, [])
        async with self._transport.session.get(url, headers=headers, allow_redirects=False) as response:
            if response.status in (401, 403, 429) or response.status >= 500:
                raise PermissionError  # another client's key, or a later try, may do better
            body = await read_up_to(HttpReply(response), 16 * MIB)
            return msgspec.json.decode(body) if response.status == 200 else None


def _is_llama_cpp(model: Any) -> bool:
    return _dig(model, "owned_by") == "llamacpp" or _dig(model, "meta", "n_ctx_train") is not None


def _dig(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value
