"""Which conversation a request continues, and its last served request there.

A request continues one that had the same session, user and history. With no session id, several customers may have
sent that history, and a conversation goes on in only one way: a request that differs takes another, or starts its own.
The log is asked every time, so that other processes' rows and deletions count.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sqlalchemy.ext.asyncio import AsyncConnection

from gateway.store.database import Database
from gateway.store.ledger import Unsettled
from gateway.store.outcome import failed_sql, has_failed
from middleware.history.continuity import previous_end
from middleware.history.conversation import Conversation

_OPENING = 120
_KEYS_PER_QUERY = 500
_SHARING_A_HISTORY = 200
#: The hash of a history, a session id and a user id.
_Place = tuple[bytes, str | None, str | None]

_GOES_ON = """(SELECT history_key FROM logs later WHERE later.conversation_id = found.conversation_id
    AND later.request_id > found.request_id AND later.messages_before > found.messages_before {}
    ORDER BY later.request_id LIMIT 1)"""
_COLUMNS = f"""found.history_key, found.session_id, found.user_id, found.conversation_id, found.model, found.system_key,
    {failed_sql("found")}, found.request_id, found.mode, found.previous_request_id, found.previous_mode,
    CASE WHEN {failed_sql("found")}
        THEN (SELECT history_key FROM logs WHERE request_id = found.previous_request_id) END"""
_UNNAMED_COLUMNS = f"""(SELECT substr(answer, 1, {_OPENING}) FROM details WHERE request_id = found.request_id),
    {_GOES_ON.format("AND NOT " + failed_sql("later"))}, {_GOES_ON.format("")}"""


class Turn(NamedTuple):
    row: dict[str, Any]
    unsettled: Unsettled
    #: The hash of the history before the latest reply, and how that reply begins.
    follows: bytes | None
    reply: str
    #: How the answer to this request begins.
    answer: str

    @classmethod
    def of(cls, row: dict[str, Any], unsettled: Unsettled, conversation: Conversation, answer: str) -> "Turn":
        end = None if row["session_id"] else previous_end(conversation)
        reply = "" if end is None else conversation.messages[end].text
        return cls(row, unsettled, unsettled.previous_key, _opening(reply), _opening(answer))

    def place(self, history: bytes) -> _Place:
        return history, self.row["session_id"], self.row["user_id"]


class _Served(NamedTuple):
    request_id: str | None
    mode: str | None
    history: bytes | None


@dataclass(slots=True)
class _Earlier:
    conversation_id: str
    way: tuple[str, bytes, str]
    #: Itself or, if it failed, the one before it.
    served: _Served
    answer: str
    #: The history with which its conversation went on, and that of an attempt to, which may have failed.
    went_on: bytes | None = None
    tried: bytes | None = None


async def link(database: Database, connection: AsyncConnection, turns: Sequence[Turn]) -> None:
    known: dict[_Place, list[_Earlier]] = defaultdict(list)
    wanted = {turn.place(turn.follows) for turn in turns if turn.follows}
    for named in (True, False):
        places = [place for place in wanted if (place[1] is not None) == named]
        for start in range(0, len(places), _KEYS_PER_QUERY):
            query = _query(database, places[start : start + _KEYS_PER_QUERY], named)
            rows: list[Any] = list(await connection.exec_driver_sql(*query))
            for found in sorted(rows, key=lambda each: each.request_id):
                known[found[0], found[1], found[2]].append(_earlier(*found))
    for turn in turns:
        row, served = turn.row, _Served(None, None, None)
        if turn.follows and (earlier := _continued(turn, known[turn.place(turn.follows)])):
            served, row["conversation_id"] = earlier.served, row["session_id"] or earlier.conversation_id
            row["previous_request_id"], row["previous_mode"] = served.request_id, served.mode
            turn.unsettled.previous_key = served.history or turn.follows
        if (place := turn.place(row["history_key"])) in wanted:
            served = served if has_failed(row) else _Served(row["request_id"], row["mode"], row["history_key"])
            known[place].append(_Earlier(row["conversation_id"], _way(row), served, turn.answer))


def _continued(turn: Turn, candidates: list[_Earlier]) -> _Earlier | None:
    """`candidates` are oldest first."""
    if turn.row["session_id"]:
        return candidates[-1] if candidates else None
    history, way = turn.row["history_key"], _way(turn.row)

    def fit(earlier: _Earlier) -> tuple[bool, ...]:
        is_retry = earlier.tried == history and earlier.went_on is None
        return is_retry, earlier.tried is None, earlier.went_on == history, earlier.way == way

    answered_so = [each for each in candidates if turn.reply and each.answer == turn.reply]
    still_open = [each for each in answered_so or candidates if each.went_on in (None, history)]
    if chosen := max(reversed(still_open), key=fit, default=None):
        for each in candidates:
            if each.conversation_id == chosen.conversation_id:
                each.tried = each.tried or history
                each.went_on = each.went_on if has_failed(turn.row) else history
    return chosen


def _way(row: dict[str, Any]) -> tuple[str, bytes, str]:
    return row["model"], row["system_key"], row["mode"]


def _opening(text: str) -> str:
    return text[:_OPENING].strip()[: _OPENING // 2]


def _earlier(*row: Any) -> _Earlier:
    history, _, _, conversation_id, model, system_key, failed, request_id, mode, *before, answer, went_on, tried = row
    served = _Served(*before) if failed else _Served(request_id, mode, history)
    return _Earlier(conversation_id, (model, system_key, mode), served, _opening(answer or ""), went_on, tried)


def _query(database: Database, places: list[_Place], named: bool) -> tuple[str, tuple[Any, ...]]:
    """Only the latest rows of each place, since a million customers may have opened with one greeting."""
    columns = f"{_COLUMNS}, {'NULL, NULL, NULL' if named else _UNNAMED_COLUMNS}"
    same = "IS" if database.is_sqlite else "IS NOT DISTINCT FROM"
    session = "conversation_id = wanted.column2 AND session_id = wanted.column2" if named else "session_id IS NULL"
    there = f"FROM logs WHERE history_key = wanted.column1 AND {session} AND user_id {same} wanted.column3"
    limit = 1 if named else _SHARING_A_HISTORY
    if database.is_sqlite:
        wanted = f"(VALUES {', '.join(['(?, ?, ?)'] * len(places))}) AS wanted"
        found = f"logs AS found ON found.rowid IN (SELECT rowid {there} ORDER BY rowid DESC LIMIT {limit})"
        return f"SELECT {columns} FROM {wanted} CROSS JOIN {found}", tuple(part for place in places for part in place)
    wanted = "unnest($1::bytea[], $2::text[], $3::text[]) AS wanted (column1, column2, column3)"
    found = f"LATERAL (SELECT * {there} ORDER BY request_id DESC LIMIT {limit}) AS found"
    return f"SELECT {columns} FROM {wanted}, {found}", tuple(zip(*places, strict=True))
