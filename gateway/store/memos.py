"""Summaries and task states in the database. A lease lets one process pay for each; the first value stays."""

import time
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from sqlalchemy import ColumnElement, delete, select, update

from gateway.call import Call
from gateway.store.database import Database, utc
from gateway.store.schema import memos


class Address(NamedTuple):
    kind: str
    #: Stands for the settings that shape the value.
    variant: str
    #: The chained hash of the history covered, which starts from the tenant.
    key: bytes


class MemoStore(Protocol):
    async def find(self, variant: str, keys: Sequence[bytes]) -> dict[bytes, str]: ...

    async def claim(self, call: Call, address: Address, seconds: float) -> bool: ...

    async def publish(self, call: Call, address: Address, value: str) -> str:
        """Returns the stored value, which is another writer's if that came first."""

    async def renew(self, address: Address, seconds: float) -> None: ...

    async def release(self, address: Address) -> None: ...


class DatabaseMemos:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def find(self, variant: str, keys: Sequence[bytes]) -> dict[bytes, str]:
        named = {f"k{number}": key for number, key in enumerate(keys)}
        among = ", ".join(f":{name}" for name in named)
        sql = f"SELECT key, value FROM memos WHERE variant = :variant AND value IS NOT NULL AND key IN ({among})"
        return {row[0]: row[1] for row in await self._database.lookup(sql, variant=variant, **named)}

    async def claim(self, call: Call, address: Address, seconds: float) -> bool:
        now = time.time()
        statement = (
            self._database.insert(memos)
            .values(**_row(call, address), leased_until=now + seconds)
            .on_conflict_do_update(
                index_elements=_KEY,
                set_={"leased_until": now + seconds},
                where=memos.c.value.is_(None) & (memos.c.leased_until < now),
            )
        )
        async with self._database.write() as connection:
            return bool((await connection.execute(statement)).rowcount)

    async def publish(self, call: Call, address: Address, value: str) -> str:
        statement = self._database.insert(memos).values(**_row(call, address), value=value)
        changes = {"value": value, "leased_until": None}
        statement = statement.on_conflict_do_update(index_elements=_KEY, set_=changes, where=memos.c.value.is_(None))
        async with self._database.write() as connection:
            await connection.execute(statement)
            stored = select(memos.c.value).where(memos.c.key == address.key, memos.c.variant == address.variant)
            return str(await connection.scalar(stored))

    async def renew(self, address: Address, seconds: float) -> None:
        lease = update(memos).where(_unfinished(address)).values(leased_until=time.time() + seconds)
        async with self._database.write() as connection:
            await connection.execute(lease)

    async def release(self, address: Address) -> None:
        async with self._database.write() as connection:
            await connection.execute(delete(memos).where(_unfinished(address)))


class LocalMemos:
    """For offline commands, which leave the database alone."""

    def __init__(self) -> None:
        self._values: dict[tuple[str, bytes], str] = {}

    async def find(self, variant: str, keys: Sequence[bytes]) -> dict[bytes, str]:
        return {key: self._values[variant, key] for key in keys if (variant, key) in self._values}

    async def claim(self, call: Call, address: Address, seconds: float) -> bool:
        return (address.variant, address.key) not in self._values

    async def publish(self, call: Call, address: Address, value: str) -> str:
        return self._values.setdefault((address.variant, address.key), value)

    async def renew(self, address: Address, seconds: float) -> None:
        """There is no other process to keep out."""

    async def release(self, address: Address) -> None:
        """There is no other process to hand over to."""


_KEY = ["key", "variant"]


def _row(call: Call, address: Address) -> dict[str, object]:
    owner = {"tenant": call.tenant, "session_id": call.session_id, "request_id": call.request_id}
    return {**address._asdict(), **owner, "created_at": utc()}


def _unfinished(address: Address) -> ColumnElement[bool]:
    return (memos.c.key == address.key) & (memos.c.variant == address.variant) & memos.c.value.is_(None)
