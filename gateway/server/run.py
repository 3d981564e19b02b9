"""Runs the gateway until it is told to stop, in one process or several."""

import asyncio
import gc
import importlib
import logging
import multiprocessing
import signal
import socket
import sys
import time
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

from aiohttp import web

from gateway.background import logger
from gateway.config import Config
from gateway.engine.services import Services, open_database, running
from gateway.errors import UsageError
from gateway.server.app import make_app
from gateway.upstream.litellm_files import model_table
from gateway.upstream.tokenizers import load_tokenizer
from gateway.web.malformed import server_logger

T = TypeVar("T")
_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)


def serve(config: Config) -> None:
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s")
    logger.setLevel(logging.INFO)
    _allow_many_connections()
    with listen(config.settings.host, config.settings.port) as listener:
        if config.settings.workers == 1:
            _run(_work(config, listener, announce=True))
        else:
            _warm_up()  # before the workers fork, so that they share the pages
            _run(_prepare_database(config))
            _supervise(config, listener)


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=4096)
    except OSError as error:
        raise UsageError(f"Cannot listen on {host}:{port}: {error.strerror or error}") from None


@asynccontextmanager
async def serving(config: Config, listener: socket.socket) -> AsyncIterator[Services]:
    """On exit: stop accepting, let open streams finish, then flush the log."""
    async with running(config) as services:
        runner = web.AppRunner(
            make_app(services),
            access_log=None,
            logger=server_logger,
            handler_cancellation=True,  # a client that leaves cancels its upstream call
            shutdown_timeout=config.settings.timeouts.drain,
            max_line_size=65536,
            max_field_size=65536,
        )
        await runner.setup()
        await web.SockSite(runner, listener, backlog=4096).start()
        services.tasks.spawn(services.knowledge.warm_up(config))
        try:
            yield services
        finally:
            await runner.cleanup()


async def _work(config: Config, listener: socket.socket, announce: bool) -> None:
    stop, loop = asyncio.Event(), asyncio.get_running_loop()
    for number in _STOP_SIGNALS:
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop.set))
    if parent := multiprocessing.parent_process():

        def orphaned() -> None:
            loop.remove_reader(parent.sentinel)
            stop.set()

        loop.add_reader(parent.sentinel, orphaned)
    port = listener.getsockname()[1]
    async with serving(config, listener) as services:
        # What exists now lives for good, and a thread busy with a huge request should hand back the loop quickly.
        gc.freeze()
        gc.set_threshold(20_000, 20, 100)
        gc.enable()
        sys.setswitchinterval(0.001)
        if announce:
            _announce(services, port)
        loop.call_later(0.05, loop.run_in_executor, None, _warm_up)  # after whoever is already waiting
        await stop.wait()


def _warm_up() -> None:
    """What a request would otherwise load at first use. One that comes meanwhile waits for it."""
    load_tokenizer()
    model_table()
    for module in ("made", "record_ranking"):
        importlib.import_module(f"middleware.memory.{module}")


def _announce(services: Services, port: int) -> None:
    settings = services.config.settings
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(settings.host, settings.host)
    base = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    login = "" if settings.admin_token else f"?token={services.admin_token}"
    print(f"Context Gateway is listening on {base}/v1")
    print(f"  upstream   {settings.upstream.partition('?')[0]}")
    print(f"  mode       {settings.mode}{' (shadow: nothing is rewritten)' if settings.shadow else ''}")
    print(f"  log        {services.database.name}")
    if not settings.log.content:
        still = "summaries, task states, users' memory and stored history are still stored, unless `log.derived: false`"
        print(f"  content    not logged; {still if settings.log.derived else 'no derived text is stored either'}")
    print(f"  dashboard  {base}/ui{login}", flush=True)


async def _prepare_database(config: Config) -> None:
    async with open_database(config):
        pass


def _supervise(config: Config, listener: socket.socket) -> None:
    """Workers accept from one socket. One that dies is replaced; a stop signal is passed on to all."""
    if "fork" not in multiprocessing.get_all_start_methods():
        raise UsageError("--workers needs a system that can fork. Run several gateways on PostgreSQL instead.")
    stopping = False

    def start(announce: bool) -> multiprocessing.process.BaseProcess:
        worker = multiprocessing.get_context("fork").Process(target=lambda: _run(_work(config, listener, announce)))
        worker.start()
        return worker

    def stop(*_: object) -> None:
        nonlocal stopping
        stopping = True

    gc.freeze()
    for number in _STOP_SIGNALS:
        signal.signal(number, stop)
    workers = [start(announce=number == 0) for number in range(config.settings.workers)]
    while not stopping:
        time.sleep(0.2)
        for place, worker in enumerate(workers):
            if not worker.is_alive() and not stopping:
                logger.error("A worker ended with code %s, and is replaced", worker.exitcode)
                time.sleep(1)
                workers[place] = start(announce=False)
    listener.close()
    for worker in workers:
        worker.terminate()
    for worker in workers:
        worker.join()


def _run(work: Coroutine[Any, Any, T]) -> T:
    if sys.platform == "win32":
        return asyncio.run(work)
    import uvloop

    return uvloop.run(work)


def _allow_many_connections() -> None:
    """Each stream takes two descriptors, and the usual soft limit is 1,024."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 65536)), hard))
