"""Users' memory in the database. Items are only added, in order; any other change starts a new edition."""

import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, delete, select, text, update
from sqlalchemy.ext.asyncio import AsyncConnection

from gateway.call import Call, new_request_id
from gateway.store.database import Database, placeholders
from gateway.store.erasures import Erased, is_erased
from gateway.store.schema import user_items
from middleware.layers.needs import Reach
from middleware.memory.user_items import Item, is_rewording, user_key

_KEYS_PER_QUERY = 2000
_ON_THE_REQUEST_PATH = 200
# Each eviction makes every process read the user again, so it takes many at once.
_LEFT_BY_EVICTION = 0.9
_ITEMS = """
    SELECT number, key, said_at, by_app, tokens, text FROM user_items
    WHERE user_key = :user AND number > :after AND number <= :last AND text IS NOT NULL ORDER BY number"""
_LOCK = text("""
    INSERT INTO users VALUES (:user, :tenant, :id, :now, :edition, 0, 0)
    ON CONFLICT (key) DO UPDATE SET updated_at = excluded.updated_at RETURNING edition, last_number, item_count""")
_SAVE = text("""
    UPDATE users SET user_id = :id, edition = :edition, last_number = :last, item_count = :count WHERE key = :user""")
_NOTE_TURN = """
    INSERT INTO user_turns VALUES (:key, :user, :now, :began, :opening, :cut, :searched)
    ON CONFLICT (key) DO UPDATE SET seen_at = excluded.seen_at, began = excluded.began, opening = excluded.opening,
    cut = excluded.cut, searched = excluded.searched"""
_FORGOTTEN = {"text": None, "session_id": None, "request_id": None, "tokens": 0}


class User(NamedTuple):
    tenant: str
    id: str

    @property
    def key(self) -> bytes:
        return user_key(*self)


class Saying(NamedTuple):
    key: bytes
    text: str
    tokens: int
    #: The hash of the history before it, or nothing where it opens a conversation.
    parent: bytes = b""
    #: It has just been said, and is not merely sent again.
    is_fresh: bool = False
    #: Another message after the same history is another version of this one.
    may_be_an_edit: bool = False


class Origin(NamedTuple):
    """Both are None for what an app wrote."""

    session_id: str | None = None
    request_id: str | None = None


class Standing(NamedTuple):
    edition: str
    last_number: int
    #: Of the turns that were asked about, those that are known.
    turns: dict[bytes, Reach]


async def read_standing(database: Database, user: bytes, turns: Sequence[bytes]) -> Standing:
    among, named = placeholders(turns)
    sql = f"""
        SELECT edition, last_number, turns.key, began, opening, cut, searched FROM users
        LEFT JOIN user_turns AS turns ON turns.key IN ({among})
        WHERE users.key = :user"""
    if not (rows := await database.lookup(sql, user=user, **named)):
        return Standing("", 0, {})
    return Standing(rows[0][0], rows[0][1], {row[2]: Reach(*row[3:]) for row in rows if row[2]})


async def read_items(database: Database, user: bytes, after: int, last: int) -> list[Item]:
    span: dict[str, Any] = {"user": user, "after": after, "last": last}
    few = last - after <= _ON_THE_REQUEST_PATH
    rows = await (database.lookup(_ITEMS, **span) if few else database.rows(text(_ITEMS).bindparams(**span)))
    return [Item(*row) for row in rows]


async def note_turn(database: Database, user: bytes, key: bytes, reach: Reach) -> None:
    await database.change(_NOTE_TURN, key=key, user=user, now=time.time(), **reach._asdict())


@dataclass
class Changes:
    """To one user's items, under the lock of the user's row."""

    database: Database
    connection: AsyncConnection
    user: bytes
    edition: str
    last: int
    count: int

    async def remember(self, sayings: Sequence[Saying], origin: Origin, limit: int) -> None:
        known = await self._latest_by_key([saying.key for saying in sayings])
        rows = []
        for saying in {saying.key: saying for saying in sayings}.values():
            if (earlier := known.get(saying.key)) is None:
                rows.append(self._row(saying, origin, await self._replaced_by(saying, origin)))
            elif saying.is_fresh and _said_elsewhere(earlier, saying, origin):
                rows.append(self._row(saying, origin, earlier.id if earlier.is_held else None))
        await self._add(rows, limit)

    async def write(self, saying: Saying, limit: int, item_id: int | None = None) -> int:
        """For an app. Returns the item's id."""
        earlier = (await self._latest_by_key([saying.key])).get(saying.key)
        if earlier and earlier.is_held:
            item_id = item_id or earlier.id
            await self.forget(user_items.c.key == saying.key)
        await self._add([row := self._row(saying, Origin(), item_id)], limit)
        return int(row[2])

    async def forget(self, which: ColumnElement[bool]) -> int:
        """The hashes stay, so that a client which sends the text again does not bring it back."""
        statement = update(user_items).where(self._held, which).values(**_FORGOTTEN, said_at=time.time())
        return self._lost((await self.connection.execute(statement)).rowcount)

    async def drop(self, which: ColumnElement[bool]) -> int:
        return self._lost((await self.connection.execute(delete(user_items).where(self._held, which))).rowcount)

    @property
    def _held(self) -> ColumnElement[bool]:
        return (user_items.c.user_key == self.user) & user_items.c.text.is_not(None)

    def _lost(self, count: int) -> int:
        if count:
            self.edition, self.count = new_request_id(), self.count - count
        return count

    def _row(self, saying: Saying, origin: Origin, item_id: int | None) -> tuple[Any, ...]:
        self.last += 1
        placed = (self.user, self.last, item_id or self.last, saying.key, saying.parent)
        return *placed, time.time(), origin.request_id is None, *origin, saying.tokens, saying.text

    async def _add(self, rows: list[tuple[Any, ...]], limit: int) -> None:
        await self.database.insert_new(self.connection, user_items, rows)
        self.count += len(rows)
        if self.count > limit:
            first_to_go = select(user_items.c.number).where(self._held).order_by(user_items.c.by_app, "number")
            surplus = self.count - max(int(limit * _LEFT_BY_EVICTION), 1)
            await self.drop(user_items.c.number.in_(first_to_go.limit(surplus)))

    async def _latest_by_key(self, keys: list[bytes]) -> dict[bytes, Any]:
        columns = (*user_items.c["key", "id", "parent", "session_id"], user_items.c.text.is_not(None).label("is_held"))
        found: dict[bytes, Any] = {}
        for start in range(0, len(keys), _KEYS_PER_QUERY):
            query = select(*columns).where(user_items.c.key.in_(keys[start : start + _KEYS_PER_QUERY]))
            found |= {row.key: row for row in await self.connection.execute(query.order_by(user_items.c.number))}
        return found

    async def _replaced_by(self, saying: Saying, origin: Origin) -> int | None:
        """Drops the version of which `saying` is an edit, and gives its id."""
        if not saying.may_be_an_edit:
            return None
        query = select(*user_items.c["number", "id", "session_id", "text"])
        for row in (await self.connection.execute(query.where(self._held, user_items.c.parent == saying.parent))).all():
            if row.session_id == origin.session_id and is_rewording(row.text, saying.text):
                await self.drop(user_items.c.number == row.number)
                return int(row.id) if row.id == row.number else None
        return None


@asynccontextmanager
async def changing(database: Database, user: User, for_call: Call | None = None) -> AsyncIterator[Changes]:
    async with database.write() as connection:
        if for_call and await is_erased(database, connection, for_call):
            raise Erased
        now, key = database.timestamp(time.time()), user.key
        locked = {"user": key, "tenant": user.tenant, "id": user.id, "now": now, "edition": new_request_id()}
        before = (await connection.execute(_LOCK, locked)).one()
        changes = Changes(database, connection, key, *before)
        yield changes
        # With nothing remembered, the id is not kept either.
        after = {"edition": changes.edition, "last": changes.last, "count": changes.count}
        await connection.execute(_SAVE, {"user": key, "id": user.id if changes.count else None, **after})


def _said_elsewhere(earlier: Any, saying: Saying, origin: Origin) -> bool:
    return bool(earlier.parent != saying.parent or (earlier.is_held and earlier.session_id != origin.session_id))
