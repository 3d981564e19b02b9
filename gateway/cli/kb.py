"""`kb add`, `kb list`, `kb search` and `kb remove`."""

import asyncio
from pathlib import Path
from typing import Annotated

import typer

from gateway.cli.options import AsJson, ConfigFile, Db, option
from gateway.errors import UsageError

app = typer.Typer(help="The knowledge base: the documents that `rag` answers from.", no_args_is_help=True)
Name = Annotated[str, option("--collection", "The collection.")]


@app.command()
def add(
    paths: Annotated[list[Path], typer.Argument(help="Files and folders.", readable=False)],
    collection: Name = "default",
    encoding: Annotated[str | None, option("--encoding", "Of text files that are not Unicode, such as gbk.")] = None,
    force: Annotated[bool, option("--force", "Read unchanged files again.")] = False,
    header: Annotated[
        str | None, option("--header", "The row that names a table's columns: a number, none or auto.", metavar="ROW")
    ] = None,
    multilingual: Annotated[
        bool | None,
        typer.Option(
            "--multilingual/--no-multilingual",
            envvar="CONTEXT_GATEWAY_MULTILINGUAL",
            help="Also find paraphrases and other languages, with a local model (220 MB). The collection remembers.",
        ),
    ] = None,
    as_json: AsJson = False,
    db: Db = None,
    config: ConfigFile = None,
) -> None:
    """Add Markdown, text, HTML, CSV, xlsx, JSONL, PDF, docx and pptx files. Adding again updates what changed."""
    from gateway.cli import kb_commands
    from gateway.config import load_config

    loaded = load_config(config, db=db)
    report = asyncio.run(kb_commands.add(loaded, paths, collection, encoding, force, header, multilingual))
    kb_commands.print_report(report, collection, as_json)
    if report.failed or report.embedding_error:
        raise typer.Exit(1)


@app.command("list")
def list_(
    collection: Annotated[str | None, option("--collection", "List this collection's documents.")] = None,
    as_json: AsJson = False,
    db: Db = None,
    config: ConfigFile = None,
) -> None:
    """List the collections, or one collection's documents."""
    from gateway.cli import kb_commands
    from gateway.config import load_config

    asyncio.run(kb_commands.show_list(load_config(config, db=db), collection, as_json))


@app.command()
def search(
    question: Annotated[list[str], typer.Argument(help="What a user might ask.")],
    collection: Annotated[str, option("--collection", "Collections to search, comma-separated.")] = "default",
    top: Annotated[int, option("--top", "How many passages to show.", min=1, max=12)] = 4,
    conditions: Annotated[
        list[str] | None, option("--filter", "Only passages with this metadata.", metavar="NAME=VALUE")
    ] = None,
    as_json: AsJson = False,
    db: Db = None,
    config: ConfigFile = None,
) -> None:
    """Show the passages that a question finds."""
    from gateway.cli import kb_commands
    from gateway.config import load_config

    loaded = load_config(config, db=db)
    asyncio.run(kb_commands.show_search(loaded, " ".join(question), collection, top, conditions or (), as_json))


@app.command()
def remove(
    sources: Annotated[list[str] | None, typer.Argument(help="Documents or folders, as listed or by path.")] = None,
    collection: Name = "default",
    everything: Annotated[bool, option("--all", "Remove the whole collection.")] = False,
    as_json: AsJson = False,
    db: Db = None,
    config: ConfigFile = None,
) -> None:
    """Remove documents, or a whole collection. The files themselves stay."""
    from gateway.cli import kb_commands
    from gateway.config import load_config

    if bool(sources) == everything:
        raise UsageError("Name the documents to remove, or give --all for the whole collection, but not both.")
    report = asyncio.run(kb_commands.remove(load_config(config, db=db), sources or (), collection))
    kb_commands.print_report(report, collection, as_json)
