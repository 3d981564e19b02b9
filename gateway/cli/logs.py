"""`logs`, `stats` and `preview`."""

import asyncio
from pathlib import Path
from typing import Annotated, Any

import typer

from gateway.cli import delete
from gateway.cli.options import AsJson, Budget, ConfigFile, Db, option
from gateway.errors import UsageError

app = typer.Typer()
app.add_typer(delete.app, name="delete")
_LISTED = 20


def _filter(flag: str, help: str) -> Any:
    """Its variable has a name of its own, so that CONTEXT_GATEWAY_MODE, set for `serve`, hides no rows."""
    variable = f"CONTEXT_GATEWAY_FILTER_{flag[2:].upper()}"
    return typer.Option(flag, envvar=variable, help=help, rich_help_panel="Filters")


Whole = Annotated[bool, option("--full", "Show every message in full.")]
Session = Annotated[str | None, _filter("--session", "Only this session.")]
Tenant = Annotated[str | None, _filter("--tenant", "Only this tenant.")]
Model = Annotated[str | None, _filter("--model", "Only this model.")]
Mode = Annotated[str | None, _filter("--mode", "Only where this mode was applied.")]
Since = Annotated[str | None, _filter("--since", "From an age (30m, 24h, 7d) or an ISO time, in UTC by default.")]
Until = Annotated[str | None, _filter("--until", "Up to, and not including, an age or a time.")]


@app.command()
def logs(
    request_id: Annotated[str | None, typer.Argument(help="Show this request's before and after.")] = None,
    session: Session = None,
    tenant: Tenant = None,
    model: Model = None,
    mode: Mode = None,
    status: Annotated[str | None, _filter("--status", "A code, or ok, error, 4xx or 5xx.")] = None,
    feedback: Annotated[str | None, _filter("--feedback", "good, bad or any.")] = None,
    search: Annotated[str | None, _filter("--search", "Text in the question, the error or the session id.")] = None,
    since: Since = None,
    until: Until = None,
    limit: Annotated[
        int | None, option("--limit", "How many of the latest (default 20; an export has all).", min=1, max=10**9)
    ] = None,
    form: Annotated[str | None, option("--format", "Export as jsonl, csv or json.")] = None,
    output: Annotated[Path | None, option("--output", "Export to this file; its ending tells the format.")] = None,
    whole: Annotated[bool, option("--full", "Show every message in full; export prompts and answers too.")] = False,
    as_json: AsJson = False,
    db: Db = None,
    config: ConfigFile = None,
) -> None:
    """List or export logged requests, or explain one."""
    from gateway.cli import log_views
    from gateway.config import load_config
    from gateway.reports.queries import LogFilter

    loaded = load_config(config, db=db)
    owner = {"session": session, "tenant": tenant, "model": model, "mode": mode, "since": since, "until": until}
    which = LogFilter.parse({**owner, "status": status, "feedback": feedback, "search": search})
    if request_id and (form or output):
        raise UsageError("--format and --output export a list. For one request, use --json.")
    if request_id:
        asyncio.run(log_views.show_request(loaded, request_id, as_json, whole))
    elif form or output:
        named = form or (output and output.suffix[1:]) or "jsonl"
        asyncio.run(log_views.export_requests(loaded, which, limit, named.lower(), whole, output))
    elif as_json:
        asyncio.run(log_views.export_requests(loaded, which, limit or _LISTED, "json", whole, None))
    else:
        asyncio.run(log_views.show_requests(loaded, which, limit or _LISTED))


@app.command()
def stats(
    session: Session = None,
    tenant: Tenant = None,
    model: Model = None,
    mode: Mode = None,
    since: Since = None,
    until: Until = None,
    as_json: AsJson = False,
    db: Db = None,
    config: ConfigFile = None,
) -> None:
    """Tokens, cache hits, and the cost against the same traffic untouched."""
    from gateway.cli.stats_view import show_stats
    from gateway.config import load_config
    from gateway.reports.queries import LogFilter

    given = {"session": session, "tenant": tenant, "model": model, "mode": mode, "since": since, "until": until}
    asyncio.run(show_stats(load_config(config, db=db), LogFilter.parse(given), as_json))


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
