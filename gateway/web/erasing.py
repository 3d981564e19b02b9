import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from gateway.engine.services import Services
from gateway.store.writer import FLUSH_SECONDS


async def settle_log(services: Services) -> None:
    """Returns once every request that has been answered is in the log."""
    if services.config.settings.workers > 1 or not services.database.is_sqlite:
        await asyncio.sleep(2 * FLUSH_SECONDS)  # other processes may still hold the latest rows
    await services.writer.flush()


@asynccontextmanager
async def erasing(services: Services) -> AsyncIterator[None]:
    """Around a deletion, so that it finds the latest rows and leaves nothing in this process's caches."""
    await settle_log(services)
    try:
        yield
    finally:
        services.jobs.forget()
        services.knowledge.forget()
        services.users.forget()
