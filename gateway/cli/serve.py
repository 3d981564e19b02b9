"""`serve`, and the commands that show its settings."""

import gc
from pathlib import Path
from typing import Annotated

import typer

from gateway.cli.options import AsJson, Budget, ConfigFile, Db, Upstream, option
from gateway.errors import UsageError

app = typer.Typer()
config_app = typer.Typer(help="Work with the settings file.", no_args_is_help=True)
app.add_typer(config_app, name="config")


@app.command()
def serve(
    upstream: Upstream = None,
    host: Annotated[str | None, option("--host", "The address to listen on (default 127.0.0.1).")] = None,
    port: Annotated[int | None, option("--port", "The port to listen on (default 8400).")] = None,
    mode: Annotated[str | None, option("--mode", "The mode of requests that name none (default auto).")] = None,
    budget: Budget = None,
    cache_markers: Annotated[str | None, option("--cache-markers", "auto, none, cache_control or breakpoint.")] = None,
    admin_token: Annotated[str | None, option("--admin-token", "Guards /ui and /admin (default: generated).")] = None,
    workers: Annotated[int | None, option("--workers", "Processes to serve with (default 1).")] = None,
    shadow: Annotated[bool, option("--shadow", "Forward untouched, and log what the mode would have done.")] = False,
    db: Db = None,
    config: ConfigFile = None,
) -> None:
    """Run the gateway."""
    gc.disable()  # start-up makes a million objects that all stay; the server turns it back on
    from gateway.config import load_config
    from gateway.server import run

    listening = {"host": host, "port": port, "workers": workers, "admin_token": admin_token, "db": db}
    rewriting = {"mode": mode, "budget": budget, "cache_markers": cache_markers, "shadow": shadow or None}
    run.serve(load_config(config, upstream=upstream, **listening, **rewriting))


@app.command()
def modes(as_json: AsJson = False, db: Db = None, config: ConfigFile = None) -> None:
    """List the modes, with their layers and limits."""
    from gateway.cli import display
    from gateway.config import load_config

    rows = []
    for mode in load_config(config, db=db).modes:
        layers = {"recent": mode.recent.limit} | {layer.name: layer.limit for layer in mode.layers}
        definition, has_layers = mode.definition, not (mode.definition.untouched or mode.name == "auto")
        about = {"description": definition.description, "aliases": definition.aliases}
        rows.append({"name": mode.name, **about, "layers": layers if has_layers else {}})
    if as_json:
        return display.print_json(rows)
    return display.print_modes(rows)


@config_app.command()
def check(
    file: Annotated[Path | None, typer.Argument(help="The settings file, instead of --config.")] = None,
    db: Db = None,
    config: ConfigFile = None,
) -> None:
    """Check the settings file, as a running gateway does before it reloads."""
    from gateway.config import load_config

    if (path := file or config) is None:
        raise UsageError("Name the settings file: context-gateway config check --config FILE")
    print(f"{path} is valid (settings version {load_config(path, db=db).version}).")
