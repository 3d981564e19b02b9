"""A session's row: what an app or the operator set, its mode, and the task state that it last saw."""

import asyncio
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import select, update

from gateway.background import Tasks
from gateway.call import Call
from gateway.store.database import STORE_ERRORS, Database, StoreUnavailable, utc
from gateway.store.erasures import NOT_ERASED, parameters, was_erased
from gateway.store.memos import DatabaseMemos
from gateway.store.schema import sessions
from gateway.store.session_state import SessionState
from middleware.cache import MIB, ByteCache
from middleware.errors import ClientError
from middleware.memory.task_state import TaskState

MAX_STATE_BYTES = 256 * 1024
_WRITE_WAIT = 0.25
_READ = "SELECT state FROM sessions WHERE tenant = :tenant AND session_id = :session"
_SWAP = f"""
    INSERT INTO sessions (tenant, session_id, updated_at, state) SELECT :tenant, :session, :now, :new WHERE {NOT_ERASED}
    ON CONFLICT (tenant, session_id) DO UPDATE SET updated_at = excluded.updated_at, state = excluded.state
    WHERE sessions.state = :old RETURNING 1"""


class _Unsaved(NamedTuple):
    #: The first request whose changes these are.
    call: Call
    fields: dict[str, Any]


Change = Callable[[SessionState], SessionState]
EMPTY = SessionState()
_decode = msgspec.json.Decoder(SessionState).decode


def _encode(state: SessionState) -> str:
    return msgspec.json.encode(state).decode()


def _given_bytes(state: SessionState) -> int:
    """Only what an app sets counts. The rest is small, and a chat request must always be able to write it."""
    values = (state.settled.values if state.settled else {}) | state.task_values
    return len(msgspec.json.encode(SessionState(notes=state.notes, task_values=values)))


class Sessions:
    def __init__(self, database: Database, tasks: Tasks) -> None:
        self._database = database
        self._tasks = tasks
        #: Changes that the database has not taken yet. They hold in this process meanwhile.
        self._unsaved: ByteCache[tuple[str, str], _Unsaved] = ByteCache(4 * MIB)
        self._saving: set[tuple[str, str]] = set()

    async def get(self, tenant: str, session_id: str) -> SessionState:
        rows = await self._database.lookup(_READ, tenant=tenant, session=session_id)
        return _decode(rows[0][0] if rows else "{}")

    async def newest(self, tenant: str, session_id: str) -> SessionState:
        return await self._caught_up(_decode(await self._stored(tenant, session_id)))

    async def _caught_up(self, state: SessionState) -> SessionState:
        """With the task states that were written after the latest request. `awaited` stays while one is on its way."""
        if (awaited := state.awaited) is None:
            return state
        memos, keys = DatabaseMemos(self._database, patient=True), [key for key, _ in awaited.keys]
        running = await memos.is_leased(awaited.variant, keys[0])  # first, or one that ends between the two is missed
        found = await memos.find(awaited.variant, keys)
        for key, end in reversed(awaited.keys):
            if key in found and (state.task is None or end > state.task.end):
                state = state.seeing(msgspec.structs.replace(msgspec.json.decode(found[key], type=TaskState), end=end))
        return msgspec.structs.replace(state, awaited=awaited if running and keys[0] not in found else None)

    async def _stored(self, tenant: str, session_id: str) -> str:
        rows = await self._database.patient_lookup(_READ, tenant=tenant, session=session_id)
        return rows[0][0] if rows else "{}"

    async def for_request(self, call: Call, session_id: str) -> SessionState:
        try:
            state = await self.get(call.tenant, session_id)
        except StoreUnavailable as error:
            call.warn(f"the session's state could not be read: {error}")
            state = EMPTY
        if unsaved := self._unsaved.get((call.tenant, session_id)):
            self._save_soon((call.tenant, session_id))
            return msgspec.structs.replace(state, **unsaved.fields)
        return state

    async def remember(self, call: Call, session_id: str, **fields: Any) -> None:
        """For the request path: waits a moment for the database, and no longer."""
        key = (call.tenant, session_id)
        earlier = self._unsaved.get(key) or _Unsaved(call, {})
        self._unsaved.put(key, _Unsaved(earlier.call, earlier.fields | fields), 2000)
        if key not in self._saving:
            self._saving.add(key)
            try:
                await self._tasks.within(_WRITE_WAIT, self._save(key))
            except STORE_ERRORS:
                call.warn("the session's state is not saved yet: the database is busy")

    async def change(self, tenant: str, session_id: str, change: Change) -> SessionState:
        """Read, change and write under the row's lock, so concurrent changes from any process all count."""
        return await asyncio.shield(self._tasks.spawn(self._change(tenant, session_id, change)))

    async def _change(self, tenant: str, session_id: str, change: Change) -> SessionState:
        row = (sessions.c.tenant == tenant) & (sessions.c.session_id == session_id)
        database, read = self._database, _decode(await self._stored(tenant, session_id))
        newest = await self._caught_up(read)  # before the lock, since it needs a connection of its own
        async with database.write() as connection:
            await database.insert_new(connection, sessions, [(tenant, session_id, database.timestamp(0), "{}")])
            stored = await connection.execute(select(sessions.c.state).where(row).with_for_update())
            before = _decode(stored.scalar_one())
            state = change(newest if before == read else before)
            if _given_bytes(state) > MAX_STATE_BYTES:
                problem = f"A session's notes and task values are limited to {MAX_STATE_BYTES:,} bytes."
                raise ClientError(problem, "session_too_large", status=413)
            await connection.execute(update(sessions).where(row).values(state=_encode(state), updated_at=utc()))
        return state

    def _save_soon(self, key: tuple[str, str]) -> None:
        if key not in self._saving:
            self._saving.add(key)
            self._tasks.spawn(self._save(key))

    async def _save(self, key: tuple[str, str]) -> None:
        """Every new session writes, so this holds no lock while it waits: it swaps, and tries again if beaten."""
        try:
            while unsaved := self._unsaved.get(key):
                old = await self._stored(*key)
                new = _encode(msgspec.structs.replace(_decode(old), **unsaved.fields))
                now = self._database.timestamp(time.time())
                row = {"tenant": key[0], "session": key[1], "now": now, "old": old, "new": new}
                swapped = await self._database.change(_SWAP, **row, **parameters(unsaved.call))
                is_done = swapped and self._unsaved.get(key) is unsaved
                if is_done or (not swapped and await was_erased(self._database, unsaved.call)):
                    self._unsaved.discard(key)
        finally:
            self._saving.discard(key)
