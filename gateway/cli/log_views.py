"""What `logs` and `stats` print."""

from gateway.cli import display
from gateway.cli.display import number
from gateway.config import Config
from gateway.errors import UsageError
from gateway.explain import explanation, original_body
from gateway.services import open_database
from gateway.store import queries
from gateway.store.transcripts import read_transcript
from middleware.codec import Json, loads


async def show_requests(config: Config, which: queries.LogFilter, limit: int, as_json: bool) -> None:
    async with open_database(config, create=False) as database:
        rows = await queries.list_requests(database, which, limit)
    if as_json:
        return display.print_json(rows)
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
            (row["error"] or row["question"] or "")[:40],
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
        stored = await read_transcript(database, request_id)
        calls = await queries.calls_of(database, request_id)
    if as_json:
        content: Json = {"request": None}
        if stored:
            content = {
                **explanation(stored[0]),
                "original": loads(original_body(stored[0])),
                "answer": stored[1],
            }
        return display.print_json({**row, **content, "model_calls": calls})
    shown = (
        "request_id",
        "created_at",
        "session_id",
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
    cost = row["cost"] and f"{number(row['cost'])} against {number(row['baseline_cost'])} untouched, in input tokens"
    more = {"reported": usage, "cache miss": row["miss_cause"], "cost": cost, "own calls": own}
    display.print_fields({name: row[name] for name in shown} | sizes | more)
    if stored is None:
        return print("\nNo prompt is stored: the request was unreadable, or the log keeps only metadata.")
    display.print_rewrite(stored[0], whole)
    display.console().rule("Answer", align="left", style="dim")
    return display.console().print(display.plain(stored[1]), soft_wrap=True)


def _change(row: Json, name: str) -> str:
    return f"{number(row[f'{name}_before'])} → {number(row[f'{name}_after'])}"
