"""`delete session`, `delete tenant` and `delete remnants`."""

import asyncio
from pathlib import Path
from typing import Annotated

import typer

from gateway.cli.options import ConfigFile, Db, option
from gateway.errors import UsageError

app = typer.Typer(help="Delete a session or a tenant, with all that was derived from it.", no_args_is_help=True)
Yes = Annotated[bool, option("--yes", "Do not ask first.")]


@app.command()
def session(
    session_id: Annotated[str, typer.Argument(help="The session's id, as `logs` shows it.")],
    tenant: Annotated[str | None, option("--tenant", "Needed if several tenants have used the id.")] = None,
    yes: Yes = False,
    db: Db = None,
    config: ConfigFile = None,
) -> None:
    """Delete a session's requests, summaries, task state, notes and feedback."""
    confirm(f"the session {session_id!r}", yes)
    asyncio.run(_delete(config, db, tenant or "", session_id))


@app.command()
def tenant(
    name: Annotated[str, typer.Argument(help="The tenant, as `logs REQUEST_ID` shows it.")],
    yes: Yes = False,
    db: Db = None,
    config: ConfigFile = None,
) -> None:
    """Delete everything that is stored for a tenant."""
    confirm(f"everything stored for the tenant {name!r}", yes)
    asyncio.run(_delete(config, db, name, None))


@app.command()
def remnants(db: Db = None, config: ConfigFile = None) -> None:
    """Write a SQLite file anew, so that no byte of deleted text is left. The gateway's writes wait meanwhile."""
    asyncio.run(_clear(config, db))


async def _clear(config: Path | None, db: str | None) -> None:
    from gateway.config import load_config
    from gateway.engine.services import open_database
    from gateway.store.remnants import clear_remnants

    async with open_database(load_config(config, db=db), create=False) as database:
        if not database.is_sqlite:
            raise UsageError("This is for SQLite. On PostgreSQL, run VACUUM FULL.")
        if not await clear_remnants(database, any_size=True):
            raise typer.Exit(1)
    print(f"{database.name} holds no deleted text.")


def confirm(what: str, yes: bool) -> None:
    if not yes:
        typer.confirm(f"Delete {what}? It cannot be undone (--yes skips this question)", abort=True)


async def _delete(config: Path | None, db: str | None, tenant: str, session_id: str | None) -> None:
    from gateway.background import describe
    from gateway.config import load_config
    from gateway.engine.services import open_database
    from gateway.reports import conversations
    from gateway.store import deletion
    from gateway.store.database import STORE_ERRORS
    from gateway.store.writer import FLUSH_SECONDS

    async with open_database(load_config(config, db=db), create=False) as database:
        await asyncio.sleep(2 * FLUSH_SECONDS)  # a running gateway may still hold the latest rows
        try:
            if session_id is None:
                removed = await deletion.delete_tenant(database, await conversations.find_tenant(database, tenant))
            else:
                removed = await deletion.delete_session(
                    database, *await conversations.find_owner(database, session_id, tenant)
                )
        except STORE_ERRORS as error:
            raise UsageError(f"The deletion stopped part way: {describe(error)}. Run it again.") from None
    print(f"Deleted {removed:,} request{'' if removed == 1 else 's'} and all that was derived.")
