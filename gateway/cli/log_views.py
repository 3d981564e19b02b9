"""What `logs` prints."""

import sys
from contextlib import nullcontext
from pathlib import Path

from gateway.cli import display
from gateway.config import Config
from gateway.engine.services import open_database
from gateway.errors import UsageError
from gateway.reports import queries
from gateway.reports.amounts import cost_in_words, number
from gateway.reports.export import export, whole_request
from gateway.reports.report import read_figures
from gateway.store.transcripts import read_transcript
from middleware.codec import Json

_RATED = {1: "(rated good) ", -1: "(rated bad) "}


async def export_requests(
    config: Config, which: queries.LogFilter, limit: int | None, form: str, whole: bool, output: Path | None
) -> None:
    async with open_database(config, create=False) as database:
        pieces = export(database, which, limit, form, whole)
        if output and database.path and output.exists() and output.samefile(database.path):
            raise UsageError(f"{output} is the database itself. Name another file.")
        try:
            with output.open("wb") if output else nullcontext(sys.stdout.buffer) as file:
                async for piece in pieces:
                    file.write(piece)
        except BrokenPipeError:
            raise
        except OSError as error:
            raise UsageError(f"Cannot write {output or 'the output'}: {error.strerror}.") from None


async def show_requests(config: Config, which: queries.LogFilter, limit: int) -> None:
    async with open_database(config, create=False) as database:
        rows = await queries.list_requests(database, which, limit)
    if not rows:
        return print("No requests match.")
    cells = (
        (
            row["request_id"],
            f"{row['created_at']:%m-%d %H:%M:%S}",
            row["mode"],
            row["status"],
            _change(row, "tokens"),
            number(row["cached_tokens"]),
            row["model"],
            _RATED.get(row["rating"], "") + " ".join((row["error"] or row["question"] or "").split())[:40],
        )
        for row in reversed(rows)
    )
    headings = (
        "=Request",
        "=Time (UTC)",
        "=Mode",
        ">Status",
        ">Tokens",
        ">Cached",
        "Model",
        "Question or error",
    )
    return display.print_table(headings, cells)


async def show_request(config: Config, request_id: str, as_json: bool, whole: bool) -> None:
    async with open_database(config, create=False) as database:
        if (row := await queries.find_request(database, request_id)) is None:
            raise UsageError(f"There is no request {request_id!r} in {database.name}.")
        if as_json:
            return display.print_json(await whole_request(database, row))
        stored = await read_transcript(database, request_id)
        calls, figures = await queries.calls_of(database, request_id), await read_figures(database, request_id)
    shown = (
        "request_id",
        "created_at",
        "tenant",
        "conversation_id",
        "model",
        "mode",
        "reason",
        "status",
        "error",
        "warning",
    )
    usage = f"{number(row['prompt_tokens'])} prompt, {number(row['cached_tokens'])} cached"
    own = ", ".join(f"{call['purpose']} ({call['error'] or 'ok'})" for call in calls)
    sizes = {"messages": _change(row, "messages"), "tokens": _change(row, "tokens"), "budget": row["budget"]}
    rating = _RATED.get(row["rating"], "") + (row["comment"] or "")
    cost = "; ".join(cost_in_words(bill, figures.estimated) for bill in figures.bills.values() if bill)
    more = {"reported": usage, "cache miss": row["miss_cause"], "cost": cost, "own calls": own, "feedback": rating}
    if row["shadow"]:
        more["shadow"] = "forwarded untouched; this is what the mode would have done"
    display.print_fields({name: row[name] for name in shown} | sizes | more)
    if stored is None:
        return print("\nNo prompt is stored: the request was unreadable, or the log keeps only metadata.")
    display.print_rewrite(stored[0], whole)
    display.console().rule("Answer", align="left", style="dim")
    return display.console().print(display.plain(stored[1]), soft_wrap=True)


def _change(row: Json, name: str) -> str:
    return f"{number(row[f'{name}_before'])} → {number(row[f'{name}_after'])}"
