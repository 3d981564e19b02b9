"""What SQLite keeps of deleted text.

`secure_delete` overwrites a deleted row, but not the copies left in the slack of pages that it was moved from, nor
those in the write-ahead log. Only writing the file anew removes the first kind, and other writers wait meanwhile.
"""

import asyncio
import time

from sqlalchemy.exc import OperationalError

from gateway.background import describe, logger
from gateway.store.database import Database
from middleware.cache import MIB

#: A deletion rewrites a file up to this size by itself, in a few seconds at most.
REWRITTEN_BYTES = 256 * MIB
_PATIENCE_SECONDS = 10


async def clear_remnants(database: Database, any_size: bool = False) -> bool:
    """False, with a warning, if some may be left."""
    if database.path is None:
        return True
    problem: str | None
    if any_size or database.path.stat().st_size <= REWRITTEN_BYTES:
        problem = await _rewrite(database)
    else:
        problem = f"it is over {REWRITTEN_BYTES // MIB} MiB"
    if problem := await _empty_journal(database) or problem:
        logger.warning(
            "Deleted text may remain in %s: %s. Run `context-gateway delete remnants`.", database.name, problem
        )
    return problem is None


async def _rewrite(database: Database) -> str | None:
    async with database.read() as connection:
        await connection.exec_driver_sql("PRAGMA temp_store=FILE")  # the copy is as large as the database
        try:
            await connection.exec_driver_sql("VACUUM")
        except OperationalError as error:
            return describe(error)
        finally:
            await connection.exec_driver_sql("PRAGMA temp_store=MEMORY")
    return None


async def _empty_journal(database: Database) -> str | None:
    give_up = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < give_up:
        async with database.read() as connection:
            if not (await connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")).scalar():
                return None
        await asyncio.sleep(0.1)
    return "another program is reading it"
