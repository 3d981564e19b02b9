"""The `context-gateway` command. Each command imports what it needs when it runs, so `serve` starts quickly."""

import io
import sys

import typer

from gateway.cli import kb, logs, measure, serve
from gateway.errors import UsageError
from middleware.errors import ClientError, GatewayError, RequestError, UpstreamError

app = typer.Typer(
    help="A reverse proxy for OpenAI-compatible APIs that keeps what the answer needs and lowers the bill.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.add_typer(serve.app)
app.add_typer(logs.app)
app.add_typer(kb.app, name="kb")
app.add_typer(measure.app)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # a pipe on Windows would otherwise refuse Chinese
    try:
        app(prog_name="context-gateway")
    except (UsageError, RequestError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
