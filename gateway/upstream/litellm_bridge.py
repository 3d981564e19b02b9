"""Runs litellm on a thread with an event loop of its own.

Its import, its conversions and some of its credential look-ups are synchronous, and on the server's loop they
would hold up every other client.
"""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Iterable
from functools import cache
from importlib import import_module

from gateway.background import describe, logger
from gateway.call import Call
from gateway.config import Config
from gateway.config.settings import UpstreamSettings
from gateway.upstream.litellm_request import arguments_for, route_of
from gateway.upstream.reply import Emit, Head, Headers, Reply
from middleware.codec import Json

_PASSED_HEADERS = ("anthropic-beta", "x-context-purpose")
_WAITING_CHUNKS = 16


def warm_up(config: Config) -> None:
    """Starts the import in the background, if some upstream will need it."""
    if any(upstream.litellm for upstream in config.upstreams):
        _litellm_loop()


async def post(
    call: Call, upstream: UpstreamSettings, path: str, body: bytes, headers: Headers, key: str | None
) -> Reply:
    route = route_of(upstream, path)
    passed = {name.lower(): value for name, value in headers if name.lower() in _PASSED_HEADERS}
    own = {"api_base": upstream.url, "api_key": key, "timeout": call.config.settings.timeouts.idle}
    settings: Json = {name: value for name, value in own.items() if value} | upstream.litellm_options
    if passed:
        settings["extra_headers"] = passed | settings.get("extra_headers", {})
    left_out: list[str] = []

    async def work(emit: Emit) -> None:
        from gateway.upstream import litellm_calls

        arguments, left_out[:] = arguments_for(upstream, route, body)
        await litellm_calls.call(route, arguments | settings, emit)

    reply = _ThreadReply(work)
    await reply.start()
    if left_out:
        call.warn(f"these fields are not sent through litellm: {', '.join(left_out)[:200]}")
    return reply


class _ThreadReply:
    """The server's end of one call. The queue is short, so a slow reader slows the provider down."""

    def __init__(self, work: Callable[[Emit], Awaitable[None]]) -> None:
        self._home = asyncio.get_running_loop()
        self._queue: asyncio.Queue[Head | bytes | Exception] = asyncio.Queue()
        self._room = asyncio.Semaphore(_WAITING_CHUNKS)  # used only on litellm's loop
        self._ended = False
        self._running = asyncio.run_coroutine_threadsafe(self._run(work), _litellm_loop())

    async def start(self) -> None:
        try:
            head = await self._next()
        except BaseException:
            self.close()
            raise
        assert isinstance(head, Head)
        self.status, self._headers, self.length = head
        self.is_event_stream = self.length is None

    def headers(self) -> Iterable[tuple[str, str]]:
        return self._headers

    async def read_some(self) -> bytes:
        chunk = b"" if self._ended else await self._next()
        assert isinstance(chunk, bytes)
        self._ended = not chunk
        return chunk

    def close(self) -> None:
        self._running.cancel()

    async def _next(self) -> Head | bytes:
        item = await self._queue.get()
        if isinstance(item, Exception):
            self._queue.put_nowait(item)  # every later read fails too, as one from a socket does
            raise item
        _litellm_loop().call_soon_threadsafe(self._room.release)
        return item

    async def _run(self, work: Callable[[Emit], Awaitable[None]]) -> None:
        try:
            await work(self._emit)
            await self._emit(b"")
        except Exception as error:
            await self._emit(error)

    async def _emit(self, item: Head | bytes | Exception) -> None:
        await self._room.acquire()
        self._home.call_soon_threadsafe(self._queue.put_nowait, item)


@cache
def _litellm_loop() -> asyncio.AbstractEventLoop:
    """Calls made during the import wait for it."""
    # Other code in this process may look into httpx, and must not find it half made by the thread.
    import_module("httpx")
    loop = asyncio.new_event_loop()

    def run() -> None:
        try:
            import_module("gateway.upstream.litellm_calls")
        except Exception as error:
            logger.error("litellm could not be loaded: %s", describe(error))
        loop.run_forever()

    threading.Thread(target=run, name="litellm", daemon=True).start()
    return loop
