"""A page of a list. A filter that no index serves reads the log in stretches, for as long as a page may take."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import select

from gateway.reports.queries import LogFilter, between, has_more_than
from gateway.store.database import Database
from gateway.store.schema import logs
from middleware.codec import Json

_PAGE = 50
_STRETCH_ROWS = 50_000
_SECONDS = 0.5
Read = Callable[[Database, LogFilter, int, str | None, str | None], Awaitable[list[Json]]]


class Matches(NamedTuple):
    rows: list[Json]
    #: Where the next page starts.
    older: str | None = None
    #: Set when time ran out before the page was full.
    searched_back_to: datetime | None = None


async def find_page(database: Database, read: Read, which: LogFilter, before: str) -> Matches:
    if which.search and not which.session and await has_more_than(database, LogFilter(session=which.search), 0):
        which = replace(which, session=which.search, search=None)
    is_indexed = which.session or which.feedback or which == LogFilter()
    rows: list[Json] = []
    deadline = time.monotonic() + _SECONDS
    while True:
        end_id, end_time = (None, None) if is_indexed else await _end_of_stretch(database, before)
        rows += await read(database, which, _PAGE + 1 - len(rows), before, end_id)
        if len(rows) > _PAGE:
            return Matches(rows[:_PAGE], rows[_PAGE - 1]["request_id"])
        if not (end_id and end_time) or (which.since and end_time < which.since):
            return Matches(rows)
        if time.monotonic() > deadline:
            return Matches(rows, end_id, end_time)
        before = end_id


async def _end_of_stretch(database: Database, before: str) -> tuple[str | None, datetime | None]:
    ids = select(logs.c.request_id).where(*between(before)).order_by(logs.c.request_id.desc())
    last = ids.offset(_STRETCH_ROWS - 1).limit(1).correlate(None).scalar_subquery()
    found = await database.rows(select(logs.c.request_id, logs.c.created_at).where(logs.c.request_id == last))
    return (found[0][0], found[0][1]) if found else (None, None)
