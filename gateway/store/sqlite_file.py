"""The one place that opens SQLite. It has three ways in, because a trip to a thread costs more than most statements."""

import asyncio
import os
import sqlite3
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import aiosqlite
from sqlalchemy import URL, event
from sqlalchemy.ext.asyncio import create_async_engine

_BUSY_SECONDS = 5
_PRAGMAS = (
    "PRAGMA journal_mode=WAL",
    "PRAGMA synchronous=NORMAL",
    "PRAGMA journal_size_limit=67108864",
    "PRAGMA wal_autocheckpoint=8000",
    "PRAGMA cache_size=-8000",
    "PRAGMA secure_delete=ON",  # FAST leaves the earlier versions of a long text in freed pages
    "PRAGMA temp_store=MEMORY",
)


class SqliteFile:
    def __init__(self, url: URL) -> None:
        self.path = Path(url.database or "").expanduser()
        #: For transactions and reports.
        self.engine = create_async_engine(
            url.set(drivername="sqlite+aiosqlite", database=str(self.path)),
            connect_args={"timeout": _BUSY_SECONDS},
            hide_parameters=True,
            pool_use_lifo=True,
        )
        event.listen(self.engine.sync_engine, "connect", _tune)
        self._direct: sqlite3.Connection | None = None
        self._single: aiosqlite.Connection | None = None
        self._connecting = asyncio.Lock()

    def create(self) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        os.close(os.open(self.path, os.O_CREAT | os.O_WRONLY, 0o600))  # it will hold conversations

    def lookup(self, sql: str, parameters: dict[str, Any]) -> Sequence[Sequence[Any]]:
        """On the event loop: in WAL mode no writer blocks a reader."""
        self._direct = self._direct or sqlite3.connect(self.path, timeout=0.02)
        return self._direct.execute(sql, parameters).fetchall()

    async def change(self, sql: str, parameters: dict[str, Any]) -> Sequence[Sequence[Any]]:
        """One statement as its own transaction, in one trip to the driver's thread and not ten."""
        async with self._connecting:
            if self._single is None:
                self._single = await aiosqlite.connect(self.path, timeout=_BUSY_SECONDS, isolation_level=None)
                await self._single.executescript(";".join(_PRAGMAS))
        return list(await self._single.execute_fetchall(sql, parameters))

    async def close(self) -> None:
        if self._direct:
            self._direct.close()
        if self._single:
            await self._single.close()


def _tune(connection: Any, _: object) -> None:
    cursor = connection.cursor()
    for pragma in _PRAGMAS:
        cursor.execute(pragma)
    cursor.close()
