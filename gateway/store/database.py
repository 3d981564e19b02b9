"""Connections, and the few places where SQLite and PostgreSQL differ."""

import asyncio
import secrets
import sqlite3
import time
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime
from itertools import chain
from typing import Any, TypeVar

from sqlalchemy import Connection, Executable, Row, Table, inspect, make_url, select, text
from sqlalchemy.dialects import sqlite
from sqlalchemy.exc import ArgumentError, DataError, IntegrityError, SQLAlchemyError
from sqlalchemy.ext.asyncio import AsyncConnection, create_async_engine

from gateway.background import Tasks, all_of, describe
from gateway.errors import UsageError
from gateway.store import schema
from gateway.store.knowledge_schema import create_text_index
from gateway.store.sqlite_file import SqliteFile

T = TypeVar("T")
#: SQL and its parameters, as the driver takes them.
Statement = tuple[str, Any]


class StoreUnavailable(Exception):
    """The database cannot answer now. Whoever needs it goes on without."""


#: asyncpg raises its own errors, unwrapped, while it connects; `Database` turns those into StoreUnavailable.
STORE_ERRORS = (SQLAlchemyError, sqlite3.Error, OSError, StoreUnavailable)
#: Those among them that a row itself causes, so that trying it again cannot help.
ROW_ERRORS = (DataError, IntegrityError, sqlite3.DataError, sqlite3.IntegrityError)
# Waited in steps, so that time for which this process stood still is not held against the database.
_LOOKUP_SECONDS, _LOOKUP_STEPS = 0.5, 10
_REST_SECONDS = 2
# A few fixed sizes, so that prepared statements are reused.
_ROWS_AT_ONCE = (256, 64, 16, 4, 1)
_MAX_WAITING_CHANGES = 2000
_BAD_LOCATION = "--db must be a file's path, or a sqlite:/// or postgresql:// URL."
_MIGRATION_LOCK = 0x6374_7801
#: Held shared by whatever stores text and exclusively by deletions, so that none adds to what is being deleted.
CONTENT_LOCK = 0x6374_7802


def utc(timestamp: float | None = None) -> datetime:
    return datetime.fromtimestamp(time.time() if timestamp is None else timestamp, UTC).replace(tzinfo=None)


def placeholders(values: Iterable[T]) -> tuple[str, dict[str, T]]:
    """For an `IN (...)` in SQL text: what goes between the brackets, and its parameters."""
    named = {f"k{number}": value for number, value in enumerate(values)}
    return ", ".join(f":{name}" for name in named), named


class Database:
    def __init__(self, location: str) -> None:
        try:
            url = make_url(location) if "://" in location else make_url("sqlite://").set(database=location)
        except (ArgumentError, ValueError):
            raise UsageError(_BAD_LOCATION) from None
        backend = url.get_backend_name()
        self.is_sqlite = backend == "sqlite"
        self._file = SqliteFile(url) if self.is_sqlite and url.database not in (None, "", ":memory:") else None
        self.path = self._file.path if self._file else None
        self.name = str(self.path or url.render_as_string(hide_password=True))
        if self._file:
            self.engine = self._file.engine
        elif backend in ("postgresql", "postgres"):
            options = {"timeout": 5, **({"ssl": url.query["sslmode"]} if "sslmode" in url.query else {})}
            url = url.set(drivername="postgresql+asyncpg").difference_update_query(["sslmode"])
            try:
                self.engine = create_async_engine(url, connect_args=options, hide_parameters=True)
            except ImportError:
                raise UsageError("PostgreSQL needs the `postgres` extra: pip install '.[postgres]'") from None
        else:
            raise UsageError(_BAD_LOCATION)
        self._tasks = Tasks()
        self._waiting_changes = 0
        self._resting_until = 0.0
        self._statements: dict[Any, str] = {}

    async def open(self, create: bool = True) -> None:
        """Brings the schema up to date."""
        try:
            if self._file and not self._file.path.exists():
                if not create:
                    raise UsageError(f"There is no database at {self.path}. Name it with --db.")
                self._file.create()
            async with self.read() as connection:
                current = await connection.run_sync(_revision)
            if current != schema.REVISION:
                async with self.write() as connection:
                    await self.lock(connection, _MIGRATION_LOCK)
                    await connection.run_sync(_migrate)
        except STORE_ERRORS as error:
            await self.engine.dispose()
            raise UsageError(f"Cannot open the database {self.name}: {describe(error)}") from None

    async def close(self) -> None:
        await self._tasks.finish(6)
        if self._file:
            await self._file.close()
        await self.engine.dispose()

    @asynccontextmanager
    async def read(self) -> AsyncIterator[AsyncConnection]:
        try:
            connection = await self.engine.connect()
        except Exception as error:
            raise StoreUnavailable(describe(error)) from error
        try:
            yield connection
        finally:
            await connection.close()

    @asynccontextmanager
    async def write(self) -> AsyncIterator[AsyncConnection]:
        """A transaction. On SQLite it holds the write lock from the start, so what it reads stays true."""
        async with self.read() as connection, connection.begin():
            if self.is_sqlite:
                await self.run(connection, [("BEGIN IMMEDIATE", ())])
            yield connection

    def locking(self, number: int, shared: bool = False) -> list[Statement]:
        """Held to the transaction's end. SQLite's write lock already excludes every other writer."""
        function = "pg_advisory_xact_lock_shared" if shared else "pg_advisory_xact_lock"
        return [] if self.is_sqlite else [(f"SELECT {function}({number})", ())]

    async def lock(self, connection: AsyncConnection, number: int, shared: bool = False) -> None:
        await self.run(connection, self.locking(number, shared))

    async def rows(self, statement: Executable) -> Sequence[Row[*tuple[Any, ...]]]:
        async with self.read() as connection:
            return (await connection.execute(statement)).all()

    async def lookup(self, sql: str, **parameters: Any) -> Sequence[Sequence[Any]]:
        """A read by key on the request path. It answers quickly or raises StoreUnavailable."""
        if time.monotonic() < self._resting_until:
            raise StoreUnavailable("it failed a moment ago")
        try:
            if self._file is None:
                return await self._in_time(self._tasks.spawn(self.rows(text(sql).bindparams(**parameters))))
            return self._file.lookup(sql, parameters)
        except STORE_ERRORS as error:
            self._resting_until = time.monotonic() + (_REST_SECONDS if isinstance(error, TimeoutError) else 0)
            raise StoreUnavailable(describe(error)) from error

    async def patient_lookup(self, sql: str, **parameters: Any) -> Sequence[Sequence[Any]]:
        """The same for work that cannot go on without the answer."""
        if self._file:
            with suppress(sqlite3.OperationalError):
                return self._file.lookup(sql, parameters)
        return await self.rows(text(sql).bindparams(**parameters))

    async def _in_time(self, reading: asyncio.Task[T]) -> T:
        for _ in range(_LOOKUP_STEPS):
            if (await asyncio.wait([reading], timeout=_LOOKUP_SECONDS / _LOOKUP_STEPS))[0]:
                return reading.result()
        raise TimeoutError(f"no answer in {_LOOKUP_SECONDS:g} s")

    def insert(self, table: Table) -> Any:
        """An INSERT that has `on_conflict_do_nothing` and `on_conflict_do_update`."""
        if self.is_sqlite:
            return sqlite.insert(table)
        from sqlalchemy.dialects import postgresql

        return postgresql.insert(table)

    def inserts(self, table: Table, rows: Sequence[tuple[Any, ...]]) -> list[Statement]:
        """For whole rows in column order. Rows that exist are left alone."""
        if not rows:
            return []
        if table not in self._statements:
            statement = self.insert(table).on_conflict_do_nothing().inline()
            self._statements[table] = str(statement.compile(dialect=self.engine.dialect))
        sql = self._statements[table]
        return list(_in_bulk(sql, rows)) if self.is_sqlite else [(sql, list(rows))]

    async def insert_new(self, connection: AsyncConnection, table: Table, rows: Sequence[tuple[Any, ...]]) -> None:
        await self.run(connection, self.inserts(table, rows))

    async def run(self, connection: AsyncConnection, statements: Sequence[Statement]) -> None:
        """On SQLite they go to the driver's thread together.

        Each trip back would cost a turn of the event loop, which is long under load, with the write lock held.
        """
        if not self.is_sqlite:
            for statement in statements:
                await connection.exec_driver_sql(*statement)
            return
        driver: Any = (await connection.get_raw_connection()).driver_connection
        await all_of(driver.execute_fetchall(*statement) for statement in statements)

    async def change(self, sql: str, **parameters: Any) -> Sequence[Sequence[Any]]:
        """One statement as its own transaction."""
        if self._waiting_changes >= _MAX_WAITING_CHANGES:
            raise StoreUnavailable("too many writes are waiting")
        self._waiting_changes += 1
        try:
            return await self._change(sql, parameters)
        finally:
            self._waiting_changes -= 1

    async def _change(self, sql: str, parameters: dict[str, Any]) -> Sequence[Sequence[Any]]:
        if self._file is None:
            async with self.write() as connection:
                await self.lock(connection, CONTENT_LOCK, shared=True)
                result = await connection.execute(text(sql), parameters)
                return result.all() if result.returns_rows else []
        return await self._file.change(sql, parameters)

    def timestamp(self, seconds: float) -> datetime | str:
        """A time as `insert_new` takes it."""
        return utc(seconds).isoformat(" ", "microseconds") if self.is_sqlite else utc(seconds)

    async def secret(self, name: str) -> str:
        """A random value made once, and shared by every process on this database."""
        query = select(schema.meta.c.value).where(schema.meta.c.name == name)
        if not (found := await self.rows(query)):
            async with self.write() as connection:
                await self.insert_new(connection, schema.meta, [(name, secrets.token_urlsafe(24))])
            found = await self.rows(query)
        return str(found[0][0])


def _in_bulk(sql: str, rows: Sequence[tuple[Any, ...]]) -> Iterator[Statement]:
    """With a statement for each row, sqlite3 would contend for the interpreter's lock after every one."""
    one_row, done = f"({', '.join('?' * len(rows[0]))})", 0
    while done < len(rows):
        size = next(size for size in _ROWS_AT_ONCE if size <= len(rows) - done)
        yield sql.replace(one_row, ", ".join([one_row] * size)), tuple(chain.from_iterable(rows[done : done + size]))
        done += size


def _revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    revision: str | None = connection.scalar(text("SELECT version_num FROM alembic_version"))
    return revision


def _migrate(connection: Connection) -> None:
    """A new database is made from the schema and stamped, as Alembic's cookbook does, sparing its import."""
    if (current := _revision(connection)) is None:
        if inspect(connection).has_table("logs"):
            raise StoreUnavailable("it has a `logs` table that is not the gateway's")
        schema.metadata.create_all(connection)
        create_text_index(connection)
        connection.exec_driver_sql("CREATE TABLE alembic_version (version_num VARCHAR(32) NOT NULL PRIMARY KEY)")
        connection.exec_driver_sql(f"INSERT INTO alembic_version VALUES ('{schema.REVISION}')")
    elif current != schema.REVISION:
        upgrade(connection)


def upgrade(connection: Connection) -> None:
    from alembic import command, config, util

    alembic = config.Config(attributes={"connection": connection})
    alembic.set_main_option("script_location", "gateway.store:migrations")
    try:
        command.upgrade(alembic, "head")
    except util.CommandError as error:
        raise StoreUnavailable(f"it was written by a newer version of the gateway ({error})") from None
