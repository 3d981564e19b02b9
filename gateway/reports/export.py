"""The log as JSON, JSONL and CSV, for `logs` and /admin/logs."""

import csv
import io
import re
from collections.abc import AsyncIterator, Iterable
from datetime import datetime
from typing import Any

from gateway.background import compute
from gateway.reports import queries
from gateway.reports.explain import explanation, original_body
from gateway.store.database import Database
from gateway.store.transcripts import Transcript, read_transcript
from middleware.codec import Json, dumps, loads
from middleware.errors import ClientError

CONTENT_TYPES = {"json": "application/json", "jsonl": "application/x-ndjson", "csv": "text/csv; charset=utf-8"}
_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@＝＋－＠]")


def with_iso_times(row: Json) -> Json:
    return {name: f"{value.isoformat()}Z" if isinstance(value, datetime) else value for name, value in row.items()}


async def whole_request(database: Database, row: Json) -> Json:
    """A row with both prompts, the decisions, the answer and the gateway's own calls."""
    stored = await read_transcript(database, row["request_id"])
    content = await compute(True, _content, *stored) if stored else {"request": None}
    calls = await queries.calls_of(database, row["request_id"])
    return {**with_iso_times(row), **content, "model_calls": list(map(with_iso_times, calls))}


def export(
    database: Database, which: queries.LogFilter, limit: int | None, form: str, whole: bool
) -> AsyncIterator[bytes]:
    """Newest first, a piece at a time. A request that cannot be met is refused before the first piece."""
    if form not in CONTENT_TYPES:
        raise ClientError(
            f"The format must be json, jsonl or csv, not {form[:40]!r}.", "invalid_format", param="format"
        )
    if whole and form == "csv":
        raise ClientError(
            "Whole prompts do not fit a spreadsheet's cells. Use jsonl.", "invalid_format", param="format"
        )
    pages = queries.pages_of_requests(database, which, limit)
    return _as_csv(pages) if form == "csv" else _as_json(database, pages, whole, in_array=form == "json")


async def _as_json(
    database: Database, pages: AsyncIterator[list[Json]], whole: bool, in_array: bool
) -> AsyncIterator[bytes]:
    before = b"[\n"
    async for rows in pages:
        for part in ([row] for row in rows) if whole else [rows]:
            lines = [_line(await whole_request(database, row) if whole else with_iso_times(row)) for row in part]
            yield before + b",\n".join(lines) if in_array else b"\n".join(lines) + b"\n"
            before = b",\n"
    if in_array:
        yield b"\n]\n" if before == b",\n" else b"[]\n"


def _line(value: Json) -> bytes:
    """Some readers of JSONL also end a line at these characters."""
    line = dumps(value)
    for character in "\x85\u2028\u2029":
        line = line.replace(character.encode(), b"\\u%04x" % ord(character))
    return line


async def _as_csv(pages: AsyncIterator[list[Json]]) -> AsyncIterator[bytes]:
    # Without the byte order mark, Excel garbles Chinese.
    yield _csv_lines([[column.name for column in queries.PUBLIC_COLUMNS]]).encode("utf-8-sig")
    async for rows in pages:
        yield _csv_lines(with_iso_times(row).values() for row in rows).encode()


def _csv_lines(rows: Iterable[Iterable[Any]]) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe."""
    out = io.StringIO()
    safe = ([f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in row] for row in rows)
    csv.writer(out, quoting=csv.QUOTE_NONNUMERIC).writerows(safe)
    return out.getvalue()


def _content(transcript: Transcript, answer: str | None) -> Json:
    return {**explanation(transcript), "original": loads(original_body(transcript)), "answer": answer}
