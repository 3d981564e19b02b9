"""What the `kb` commands do and print."""

import asyncio
import os
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import asdict
from pathlib import Path

from rich.console import Console
from rich.progress import Progress, TaskID

from gateway.background import Tasks, describe
from gateway.cli import display
from gateway.config import Config
from gateway.engine.services import open_database
from gateway.errors import UsageError
from gateway.knowledge import local_model, views
from gateway.knowledge.ingest import Ingest, IngestReport, check_encoding, find_files, parse_header_row
from gateway.knowledge.library import Collection
from gateway.knowledge.misses import BY_MEANING
from gateway.knowledge.passage_vectors import forget_vectors
from gateway.knowledge.readers import READERS
from gateway.knowledge.service import Knowledge
from gateway.store.database import STORE_ERRORS, Database
from gateway.store.writer import LogWriter
from gateway.upstream.own_client import CallFailed
from gateway.upstream.transport import Transport

_SKIPPED_SHOWN = 5


@asynccontextmanager
async def opened(config: Config, create: bool = False) -> AsyncIterator[tuple[Database, Knowledge]]:
    """With a writer, since embeddings cost money and belong in the log."""
    async with open_database(config, create) as database:
        transport, writer, stopping = Transport(config.settings.timeouts), LogWriter(database), asyncio.Event()
        writing = asyncio.create_task(writer.run(stopping))
        try:
            yield database, Knowledge(database, Tasks(), transport, writer.record_model_call, offline=True)
        except STORE_ERRORS as error:
            raise UsageError(f"The database {database.name} failed: {describe(error)}") from None
        finally:
            stopping.set()
            await writing
            await transport.close()


async def add(
    config: Config,
    paths: Sequence[Path],
    name: str,
    encoding: str | None,
    force: bool,
    header: str | None = None,
    multilingual: bool | None = None,
) -> IngestReport:
    check_encoding(encoding)
    header_row, report = parse_header_row(header), IngestReport()
    if not (files := find_files(paths, report)):
        causes = "".join(f"{path}: {cause}. " for path, cause in report.failed.items())
        raise UsageError(causes.strip() or f"Found no file to add. The types are {' '.join(READERS)}.")
    errors = Console(stderr=True)
    if multilingual:
        await _fetch_model(config, errors)
    async with opened(config, create=True) as (database, knowledge):
        collection = await Collection.open(database, name, create=True)
        if multilingual:
            await collection.remember(local_model.MULTILINGUAL)
        elif multilingual is False and await collection.own_model():
            await collection.remember(None)
            await forget_vectors(collection, None)
        with Progress(console=errors, transient=True, disable=not errors.is_terminal) as bars:
            stages: dict[str, TaskID] = {}
            tenths: dict[str, int] = {}

            def show(stage: str, done: float, total: float) -> None:
                if stage not in stages:
                    stages[stage] = bars.add_task(stage, total=total)
                bars.update(stages[stage], completed=done)
                # Without a terminal, a long run says where it is in plain lines.
                if bars.disable and (tenth := int(10 * done / total)) > tenths.get(stage, 0):
                    tenths[stage] = tenth
                    if (bars.tasks[stages[stage]].elapsed or 0) > 1:
                        errors.print(f"{stage} {tenth * 10}%")

            call = views.operator_call(config)
            ingest = Ingest(call, collection, knowledge, encoding, force, show, report, header_row)
            await ingest.add_files(files, [Path(os.path.abspath(path)) for path in paths if path.is_dir()])
            return await ingest.finish()


async def _fetch_model(config: Config, errors: Console) -> None:
    """Before anything changes, and before our own progress bars would hide the download's."""
    name = local_model.MULTILINGUAL.model
    errors.print(f"Loading {name}. It is downloaded the first time.", soft_wrap=True, highlight=False)
    try:
        await asyncio.to_thread(local_model.load, config.file(name), name)
    except CallFailed as error:
        raise UsageError(f"Nothing was added: {error}") from None


async def remove(config: Config, sources: Sequence[str], name: str) -> IngestReport:
    """With no sources, the whole collection."""
    async with opened(config) as (database, knowledge):
        ingest = Ingest(views.operator_call(config), await Collection.open(database, name), knowledge)
        if not sources:
            return await ingest.remove_collection()
        await ingest.remove(sources)
        return await ingest.finish(embed=False)


async def show_list(config: Config, name: str | None, as_json: bool) -> None:
    async with open_database(config, create=False) as database:
        rows = await (views.documents(database, name) if name else views.collections(config, database))
    if as_json:
        display.print_json(rows)
    elif not rows:
        print("Nothing here yet. Add documents with `context-gateway kb add PATH`.")
    elif name:
        display.print_table(("Source", ">Passages"), ((row["source"], f"{row['passages']:,}") for row in rows))
    else:
        cells = (
            (
                *(row["name"], f"{row['documents']:,}", f"{row['passages']:,}", row["embedding"] or "-"),
                *("all" if row["tenants"] is None else ", ".join(row["tenants"]) or "none", row["updated_at"]),
            )
            for row in rows
        )
        display.print_table(("=Collection", ">Documents", ">Passages", "Embedding", "Tenants", "=Changed"), cells)


async def show_search(
    config: Config, question: str, names: str, limit: int, conditions: Sequence[str], as_json: bool
) -> None:
    async with opened(config) as (database, knowledge):
        result = await views.search(config, database, knowledge, question, names, limit, conditions)
    if as_json:
        return display.print_json(result)
    out = display.console()
    for warning in result["warnings"]:
        Console(stderr=True).print(display.plain(f"Warning: {warning}"), soft_wrap=True)
    for number, passage in enumerate(result["passages"], 1):
        out.print(display.plain(f"[{number}] {passage['title']}", "bold"), soft_wrap=True)
        about = f"{passage['source']}  score {passage['score']:.2f}  match {passage['match']:.2f}  {passage['id']}"
        fields = (f"{name}={value}" for name, values in passage["metadata"].items() for value in values)
        out.print(display.plain("  ".join([about, *(field[:80] for field in fields)]), "dim"), soft_wrap=True)
        out.print(display.plain(passage["text"] + "\n"), soft_wrap=True)
    if not result["passages"]:
        out.print(display.plain(f"No passage matches. {result['nothing_found'] or ''}".strip()), soft_wrap=True)
    return None


def print_report(report: IngestReport, name: str, as_json: bool) -> None:
    if as_json:
        return display.print_json(asdict(report))
    problems = [f"Cannot read {source}: {cause}." for source, cause in report.failed.items()]
    problems += [f"{source}: {note}." for source, notes in report.notes.items() for note in notes]
    problems += [f"Not embedded, so found only by its words: {passage}" for passage in report.not_embedded]
    if report.embedding_error:
        advice = "Search by words works; run `kb add` again to embed the rest."
        problems.append(f"The embedding model failed: {report.embedding_error}. {advice}")
    if skipped := report.skipped:
        more = f" and {len(skipped) - _SKIPPED_SHOWN:,} more" if len(skipped) > _SKIPPED_SHOWN else ""
        problems.append(f"Skipped, as empty or of another type: {', '.join(skipped[:_SKIPPED_SHOWN])}{more}")
    for problem in problems:
        Console(stderr=True).print(display.plain(problem), soft_wrap=True)
    files = {"added": report.added, "updated": report.updated, "unchanged": report.unchanged}
    files |= {"removed": report.removed, "failed": len(report.failed)}
    pieces = {"added": report.passages_added, "removed": report.passages_removed, "embedded": report.passages_embedded}
    shown = {"collection": name, "documents": _counts(files), "passages": _counts(pieces)}
    if report.passages_added:
        shown["search"] = f"by words and {report.model}" if report.model else f"by words; {BY_MEANING}"
    return display.print_fields(shown)


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {what}" for what, count in counts.items() if count) or "no change"
