"""The `context-gateway` command. Each command imports what it needs when it runs, so `serve` starts quickly."""

import io
import sys
from typing import Annotated

import typer

from gateway.cli import kb, logs, measure, serve, users
from gateway.errors import UsageError
from middleware.errors import RequestError

app = typer.Typer(
    help="A reverse proxy for OpenAI-compatible APIs that keeps what the answer needs and lowers the bill.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.add_typer(serve.app)
app.add_typer(logs.app)
app.add_typer(kb.app, name="kb")
app.add_typer(users.app, name="users")
app.add_typer(measure.app)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"context-gateway {version('context-gateway')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", help="Print the version.", callback=_print_version)] = False,
) -> None:
    """Only declares the flags that come before a command."""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # a pipe on Windows would otherwise refuse Chinese
    try:
        app(prog_name="context-gateway")
    except (UsageError, RequestError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
