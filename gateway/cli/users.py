"""`users list`, `show`, `add`, `correct`, `remove` and `erase`."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from gateway.cli.delete import Yes, confirm
from gateway.cli.options import AsJson, ConfigFile, Db, option
from gateway.errors import UsageError

if TYPE_CHECKING:
    from gateway.store.database import Database
    from gateway.store.users import User

T = TypeVar("T")

app = typer.Typer(help="What is remembered of each user that X-Context-User named.", no_args_is_help=True)
UserId = Annotated[str, typer.Argument(help="The app's id for the user.")]
ItemId = Annotated[int, typer.Argument(help="The item's id, as `users show` gives it.", min=1, max=999_999_999)]
ItemText = Annotated[str, typer.Argument(help="What to remember.")]
Tenant = Annotated[str | None, option("--tenant", "Needed if several tenants have used the id, or none has.")]
Search = Annotated[str | None, option("--search", "Only those that hold this text.")]
Limit = Annotated[int, option("--limit", "How many to show.", min=1, max=1_000_000)]
_SHOWN_CHARACTERS = 300


@app.command("list")
def list_(
    tenant: Annotated[str | None, option("--tenant", "Only this tenant's users.")] = None,
    search: Search = None,
    limit: Limit = 50,
    as_json: AsJson = False,
    db: Db = None,
    config: ConfigFile = None,
) -> None:
    """List the users, the latest first."""
    from gateway.cli.display import print_json, print_table
    from gateway.reports.export import with_iso_times
    from gateway.reports.users import list_users

    rows = _run(config, db, lambda database: list_users(database, tenant, search, limit))
    if as_json:
        print_json(list(map(with_iso_times, rows)))
    elif rows:
        cells = ((row["user"], row["tenant"], f"{row['items']:,}", f"{row['updated_at']:%F %T}") for row in rows)
        print_table(("User", "=Tenant", ">Items", "=Changed (UTC)"), cells)
    else:
        print("No user matches." if tenant or search else "No user is remembered. Send X-Context-User to begin.")


@app.command()
def show(
    user_id: UserId,
    tenant: Tenant = None,
    search: Search = None,
    limit: Limit = 50,
    as_json: AsJson = False,
    db: Db = None,
    config: ConfigFile = None,
) -> None:
    """Show a user's items, the newest first."""
    from gateway.cli.display import print_json, print_table
    from gateway.reports.users import user_memory

    memory = _for_user(config, db, user_id, tenant, lambda base, user: user_memory(base, user, limit, search=search))
    if as_json:
        return print_json(memory)
    if items := memory["items"]:
        cells = ((item["id"], item["date"][:10], item["source"], _brief(item["text"])) for item in items)
        print_table((">Id", "=Date", "=From", "Text"), cells)
    return print(f"{len(items):,} of {_counted(memory['total'], 'item')}.")


@app.command()
def add(user_id: UserId, text: ItemText, tenant: Tenant = None, db: Db = None, config: ConfigFile = None) -> None:
    """Add an item. It comes before what the user said, and does not expire."""
    print(f"Added item {_write(config, db, user_id, tenant, text, None)}.")


@app.command()
def correct(
    user_id: UserId, item_id: ItemId, text: ItemText, tenant: Tenant = None, db: Db = None, config: ConfigFile = None
) -> None:
    """Replace an item's text."""
    print(f"Corrected item {_write(config, db, user_id, tenant, text, item_id)}.")


@app.command()
def remove(user_id: UserId, item_id: ItemId, tenant: Tenant = None, db: Db = None, config: ConfigFile = None) -> None:
    """Delete an item, and the logged prompts that may quote it."""
    from gateway.store.user_deletion import delete_item

    _for_user(config, db, user_id, tenant, lambda database, user: delete_item(database, user, item_id), deletes=True)
    print(f"Deleted item {item_id}.")


@app.command()
def erase(user_id: UserId, tenant: Tenant = None, yes: Yes = False, db: Db = None, config: ConfigFile = None) -> None:
    """Delete a user's memory, requests and sessions."""
    from gateway.store.user_deletion import erase_user

    confirm(f"everything stored for the user {user_id!r}", yes)
    items, requests = _for_user(config, db, user_id, tenant, erase_user, deletes=True)
    print(f"Deleted {_counted(items, 'item')} and {_counted(requests, 'request')}.")


def _write(config: Path | None, db: str | None, user_id: str, tenant: str | None, text: str, item: int | None) -> int:
    from gateway.config import load_config
    from gateway.memory.user_edits import write_item

    limit = load_config(config, db=db).settings.users.max_items
    written = _for_user(config, db, user_id, tenant, lambda base, user: write_item(base, user, text, limit, item))
    return int(written["id"])


def _for_user(
    config: Path | None,
    db: str | None,
    user_id: str,
    tenant: str | None,
    act: Callable[["Database", "User"], Awaitable[T]],
    deletes: bool = False,
) -> T:
    from gateway.reports.users import find_user
    from gateway.store.writer import FLUSH_SECONDS

    async def find_and_act(database: "Database") -> T:
        user = await find_user(database, user_id, tenant)
        await asyncio.sleep(2 * FLUSH_SECONDS * deletes)  # a running gateway may still hold the latest rows
        return await act(database, user)

    return _run(config, db, find_and_act)


def _run(config: Path | None, db: str | None, act: Callable[["Database"], Awaitable[T]]) -> T:
    from gateway.background import describe
    from gateway.config import load_config
    from gateway.engine.services import open_database
    from gateway.store.database import STORE_ERRORS

    async def opened() -> T:
        async with open_database(load_config(config, db=db), create=False) as database:
            try:
                return await act(database)
            except STORE_ERRORS as error:
                raise UsageError(f"The database failed: {describe(error)}. Run the command again.") from None

    return asyncio.run(opened())


def _brief(text: str) -> str:
    flat = " ".join(text.split())
    return flat if len(flat) <= _SHOWN_CHARACTERS else f"{flat[:_SHOWN_CHARACTERS]}…"


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
