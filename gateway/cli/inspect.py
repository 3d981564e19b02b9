"""`logs`, `stats` and `preview`."""

import asyncio
from typing import Annotated

import typer

from gateway.cli.options import AsJson, Budget, ConfigFile, Db, option

app = typer.Typer()
Whole = Annotated[bool, option("--full", "Show every message in full.")]


@app.command()
def logs(
    request_id: Annotated[str | None, typer.Argument(help="Show this request's before and after.")] = None,
    session: Annotated[str | None, option("--session", "Only this session.")] = None,
    limit: Annotated[int, option("--limit", "How many of the latest requests.", min=1)] = 20,
    whole: Whole = False,
    as_json: AsJson = False,
    db: Db = None,
    config: ConfigFile = None,
) -> None:
    """List logged requests, or explain one."""
    from gateway.cli import log_views
    from gateway.config import load_config
    from gateway.store.queries import LogFilter

    loaded = load_config(config, db=db)
    if request_id:
        asyncio.run(log_views.show_request(loaded, request_id, as_json, whole))
    else:
        asyncio.run(log_views.show_requests(loaded, LogFilter(session=session), limit, as_json))


@app.command()
def stats(as_json: AsJson = False, db: Db = None, config: ConfigFile = None) -> None:
    """Totals by mode: tokens, cache hits and cost."""
    from gateway.cli.stats_view import show_stats
    from gateway.config import load_config
    from gateway.store.queries import LogFilter

    asyncio.run(show_stats(load_config(config, db=db), LogFilter(), as_json))


@app.command()
def preview(
    file: Annotated[str, typer.Argument(help="A request or a list of messages, as JSON. `example` is a shipped one.")],
    mode: Annotated[str | None, option("--mode", "The mode to apply.")] = None,
    budget: Budget = None,
    collection: Annotated[str | None, option("--collection", "Collections to search, comma-separated.")] = None,
    whole: Whole = False,
    as_json: AsJson = False,
    db: Db = None,
    config: ConfigFile = None,
) -> None:
    """Show how a conversation would be rewritten. Needs no API key, and calls nothing."""
    from gateway.cli.previews import show_preview
    from gateway.config import load_config

    asyncio.run(show_preview(load_config(config, db=db), file, mode, budget, collection, as_json, whole))
