"""The long-lived parts of one gateway process, wired together."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from gateway.background import Tasks, describe, logger, pause
from gateway.config import Config, load_config
from gateway.engine.gather import Sources
from gateway.engine.rewriter import Rewriter
from gateway.engine.stored_history import Histories
from gateway.knowledge.service import Knowledge
from gateway.memory.ceiling import Ceiling
from gateway.memory.jobs import Jobs
from gateway.memory.permit import Shared
from gateway.memory.users import Users
from gateway.store.database import STORE_ERRORS, Database
from gateway.store.deletion import apply_retention
from gateway.store.memos import DatabaseMemos
from gateway.store.sessions import Sessions
from gateway.store.user_deletion import expire_users
from gateway.store.writer import LogWriter
from gateway.upstream.catalog import Catalog
from gateway.upstream.listing import Listings
from gateway.upstream.litellm_bridge import warm_up
from gateway.upstream.model_calls import ModelCalls
from gateway.upstream.transport import Transport
from middleware.cache import CacheSizes
from middleware.history.request import Reader

_RELOAD_SECONDS = 1
_RETENTION_SECONDS = 600
_OWN_CALL_CONNECTIONS = 64
_NEED_RESTART = ("host", "port", "db", "workers", "cache_mb", "timeouts", "admin_token")


class Services:
    def __init__(self, config: Config, database: Database, tenant_secret: str, admin_token: str) -> None:
        #: Replaced when the settings file changes.
        self.config = config
        #: Why the file on disk was refused, while the old settings stay.
        self.config_problem: str | None = None
        self.database = database
        self.tenant_secret = tenant_secret.encode()
        self.admin_token = admin_token
        self.tasks = Tasks()
        self.transport = Transport(config.settings.timeouts)
        # A pool of their own, so that summaries and clients never queue behind each other.
        self.own_transport = Transport(config.settings.timeouts, _OWN_CALL_CONNECTIONS)
        self.catalog = Catalog(Listings(self.own_transport, self.tasks))
        sizes = CacheSizes.of(config.settings.cache_mb)
        self.writer = LogWriter(database, sizes=sizes)
        self.reader = Reader(sizes, self.writer.lookups)
        self.sessions = Sessions(database, self.tasks)
        self.jobs = Jobs(DatabaseMemos(database), self.tasks, sizes.summaries)
        calls = ModelCalls(self.own_transport, self.catalog, self.writer.record_model_call)
        self.models = Ceiling(calls, database, self.tasks)
        self.knowledge = Knowledge(database, self.tasks, self.own_transport, self.writer.record_model_call, sizes=sizes)
        self.users = Users(database, self.tasks, sizes)
        self.histories = Histories(database, self.tasks, self.reader)
        shared = Shared(self.models, database, self.tasks)
        sources = Sources(self.jobs, self.models, self.knowledge, self.sessions, users=self.users, shared=shared)
        self.rewriter = Rewriter(sources, sizes)

    async def watch_settings(self, stopping: asyncio.Event) -> None:
        """Compares contents, which also catches the symlink swap that Kubernetes makes."""
        path, seen = self.config.path, b""
        while path and not stopping.is_set():
            try:
                text = path.read_bytes()
            except OSError:
                text = seen  # an editor is replacing it
            if text != seen and text:
                seen = text
                await self._reload()
            await pause(stopping, _RELOAD_SECONDS)

    async def enforce_retention(self, stopping: asyncio.Event) -> None:
        while not stopping.is_set():
            try:
                await apply_retention(self.database, self.config.settings.log, stopping)
                await expire_users(self.database, self.config.settings.users.retention_days)
            except STORE_ERRORS as error:
                logger.warning("Retention could not run: %s", describe(error))
            await pause(stopping, _RETENTION_SECONDS)

    async def _reload(self) -> None:
        old = self.config
        overrides = {**old.overrides, "host": old.settings.host}  # keys are checked against the real address
        try:
            new = await asyncio.to_thread(lambda: load_config(old.path, **overrides))
        except Exception as error:  # whatever a file holds, the next one must be read
            self.config_problem = str(error)
            logger.error("The new settings were refused, and the old ones stay. %s", error)
            return
        self.config_problem = None
        if new.settings != old.settings:
            self.config = new
            warm_up(new)
            waiting = [name for name in _NEED_RESTART if getattr(new.settings, name) != getattr(old.settings, name)]
            note = f"; {', '.join(waiting)} will apply after a restart" if waiting else ""
            logger.info("Settings version %s is in use%s", new.version, note)


@asynccontextmanager
async def open_database(config: Config, create: bool = True) -> AsyncIterator[Database]:
    database = Database(config.settings.db)
    await database.open(create)
    try:
        yield database
    finally:
        await database.close()


@asynccontextmanager
async def open_database_if_any(config: Config) -> AsyncIterator[Database | None]:
    """For commands that also work without one."""
    location = config.settings.db
    if "://" in location or Path(location).expanduser().exists():
        async with open_database(config, create=False) as database:
            yield database
    else:
        yield None


@asynccontextmanager
async def running(config: Config) -> AsyncIterator[Services]:
    async with open_database(config) as database:
        admin_token = config.settings.admin_token or await database.secret("admin_token")
        services = Services(config, database, await database.secret("tenant_secret"), admin_token)
        warm_up(config)
        stopping = asyncio.Event()
        loops = (services.writer.run, services.watch_settings, services.enforce_retention)
        running_loops = [asyncio.create_task(loop(stopping)) for loop in loops]
        try:
            yield services
        finally:
            await services.tasks.finish(grace=2)
            stopping.set()
            await asyncio.gather(*running_loops)
            await services.transport.close()
            await services.own_transport.close()
