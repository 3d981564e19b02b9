"""Corrects or discards a session's summary, or has the next turn write it again."""

import asyncio
from typing import Literal, NamedTuple

import msgspec
from sqlalchemy import ColumnElement, select, update

from gateway.memory.summaries import StoredSummary, decode_summary
from gateway.reports.conversations import Owner
from gateway.store.database import Database
from gateway.store.deletion import delete_memos
from gateway.store.memos import EDITION_SECONDS, SUMMARY, DatabaseMemos
from gateway.store.schema import details, logs, memos
from middleware.codec import loads, printable
from middleware.errors import ClientError
from middleware.layers.decisions import Summarised

Edit = Literal["corrected", "discarded", "again"]
MAX_SUMMARY = 6000
_LATEST_SEARCHED = 20


class _Row(NamedTuple):
    key: bytes
    request_id: str
    stored: StoredSummary


async def current_summary(database: Database, owner: Owner) -> StoredSummary:
    return (await _current(database, owner)).stored


async def edit_summary(database: Database, owner: Owner, edit: Edit, text: str = "") -> StoredSummary:
    """Returns once no process would use the old text. Summaries that were built on it go."""
    if edit == "corrected" and not 0 < len(text := text.strip()) <= MAX_SUMMARY:
        raise ClientError(f"A summary must have from 1 to {MAX_SUMMARY:,} characters.", "invalid_text", param="text")
    row = await _current(database, owner)
    edited = msgspec.structs.replace(row.stored, text=printable(text), facts=0, facts_kept=0, edit=edit)
    if edit == "discarded":
        edited = msgspec.structs.replace(edited, since=edited.end)
    same_history = (memos.c.key == row.key) & (memos.c.kind == SUMMARY)
    async with database.write() as connection:
        await connection.execute(update(memos).where(same_history).values(value=msgspec.json.encode(edited).decode()))
    # Twice, since a process that had not heard yet may have finished one more.
    for _ in range(2):
        later = [other.key for other in await _rows(database, owner, row.request_id) if other.stored.end > edited.end]
        await delete_memos(database, memos.c.key.in_(later) & (memos.c.kind == SUMMARY))
        await DatabaseMemos(database).new_edition()
        await asyncio.sleep(EDITION_SECONDS)
    return edited


async def _current(database: Database, owner: Owner) -> _Row:
    """The one at the session's latest cut, and not the one that is ready for the next."""
    if not (rows := await _rows(database, owner)):
        raise ClientError(f"The session {owner.session[:100]!r} has no summary.", "summary_not_found", status=404)
    source = logs.outerjoin(details, details.c.request_id == logs.c.request_id)
    query = select(logs.c.shape, details.c.plan).select_from(source).where(_requests(owner), logs.c.shape != "")
    cut = 0
    for shape, plan in await database.rows(query.order_by(logs.c.request_id.desc()).limit(1)):
        if summarised := plan and Summarised.read(loads(plan.encode()).get("decisions", {})):
            cut = summarised.covers or summarised.needed
        elif (dropped := shape.partition("-")[0]).isdigit():
            cut = int(dropped)  # it leaves out the system messages, so it is only near
    return min(rows, key=lambda row: abs(row.stored.end - cut))


async def _rows(database: Database, owner: Owner, since: str = "") -> list[_Row]:
    """Newest first."""
    made_for = memos.c.request_id.in_(select(logs.c.request_id).where(_requests(owner)))
    query = select(memos.c.key, memos.c.request_id, memos.c.value).where(
        made_for, memos.c.kind == SUMMARY, memos.c.value.is_not(None), memos.c.request_id >= since
    )
    found = await database.rows(query.order_by(memos.c.request_id.desc()).limit(None if since else _LATEST_SEARCHED))
    return [_Row(key, request_id, decode_summary(value)) for key, request_id, value in found]


def _requests(owner: Owner) -> ColumnElement[bool]:
    return (logs.c.tenant == owner.tenant) & (logs.c.conversation_id == owner.session)
