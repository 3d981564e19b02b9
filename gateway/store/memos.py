"""Summaries and task states in the database. A lease lets one process pay for each; the first value stays."""

import time
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from gateway.call import Call, new_request_id
from gateway.store.database import Database, placeholders
from gateway.store.erasures import NOT_ERASED, Erased, parameters, was_erased

SUMMARY, VECTOR = "summary", "vector"
#: How long a process goes on using the values that it holds before it asks whether any has changed.
EDITION_SECONDS = 0.5
_EDITION = "memos_edition"
_UNFINISHED = "key = :key AND variant = :variant AND value IS NULL"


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

    async def withdraw(self, address: Address, value: str) -> None:
        """Removes the memo if it still has this value."""

    async def discard(self, variant: str, keys: Sequence[bytes]) -> None: ...

    async def edition(self) -> str:
        """Changes when stored values are corrected or deleted."""


class DatabaseMemos:
    def __init__(self, database: Database, patient: bool = False) -> None:
        self._database = database
        self._lookup = database.patient_lookup if patient else database.lookup

    async def find(self, variant: str, keys: Sequence[bytes]) -> dict[bytes, str]:
        among, named = placeholders(keys)
        sql = f"SELECT key, value FROM memos WHERE variant = :variant AND value IS NOT NULL AND key IN ({among})"
        return {row[0]: row[1] for row in await self._lookup(sql, variant=variant, **named)}

    async def claim(self, call: Call, address: Address, seconds: float) -> bool:
        lapsed = "leased_until = excluded.leased_until WHERE memos.value IS NULL AND memos.leased_until < :now"
        return bool(await self._upsert(call, address, lapsed, value=None, until=time.time() + seconds, now=time.time()))

    async def publish(self, call: Call, address: Address, value: str) -> str:
        first_stays = "value = coalesce(memos.value, excluded.value), leased_until = NULL"
        return str((await self._upsert(call, address, first_stays, value=value, until=None))[0][0])

    async def renew(self, address: Address, seconds: float) -> None:
        sql = f"UPDATE memos SET leased_until = :until WHERE {_UNFINISHED}"
        await self._database.change(sql, until=time.time() + seconds, key=address.key, variant=address.variant)

    async def release(self, address: Address) -> None:
        await self._database.change(f"DELETE FROM memos WHERE {_UNFINISHED}", key=address.key, variant=address.variant)

    async def withdraw(self, address: Address, value: str) -> None:
        sql = "DELETE FROM memos WHERE key = :key AND variant = :variant AND value = :value"
        await self._database.change(sql, key=address.key, variant=address.variant, value=value)

    async def discard(self, variant: str, keys: Sequence[bytes]) -> None:
        among, named = placeholders(keys)
        sql = f"DELETE FROM memos WHERE variant = :variant AND key IN ({among})"
        await self._database.change(sql, variant=variant, **named)

    async def is_leased(self, variant: str, key: bytes) -> bool:
        sql = f"SELECT 1 FROM memos WHERE {_UNFINISHED} AND leased_until > :now"
        return bool(await self._lookup(sql, key=key, variant=variant, now=time.time()))

    async def edition(self) -> str:
        rows = await self._lookup("SELECT value FROM meta WHERE name = :name", name=_EDITION)
        return str(rows[0][0]) if rows else ""

    async def new_edition(self) -> None:
        """Makes every process drop the values that it holds, within `EDITION_SECONDS`."""
        sql = "INSERT INTO meta VALUES (:name, :value) ON CONFLICT (name) DO UPDATE SET value = excluded.value"
        await self._database.change(sql, name=_EDITION, value=new_request_id())

    async def _upsert(self, call: Call, address: Address, otherwise: str, **values: Any) -> Sequence[Sequence[Any]]:
        sql = f"""
            INSERT INTO memos (key, variant, kind, created_at, tenant, session_id, request_id, value, leased_until)
            SELECT :key, :variant, :kind, :created, :tenant, :session, :request, :value, :until WHERE {NOT_ERASED}
            ON CONFLICT (key, variant) DO UPDATE SET {otherwise} RETURNING value"""
        owner = {"tenant": call.tenant, "session": call.session_id, "request": call.request_id}
        created = self._database.timestamp(time.time())
        rows = await self._database.change(
            sql, **address._asdict(), **owner, **parameters(call), created=created, **values
        )
        if not rows and await was_erased(self._database, call):
            raise Erased
        return rows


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

    async def withdraw(self, address: Address, value: str) -> None:
        if self._values.get((address.variant, address.key)) == value:
            del self._values[address.variant, address.key]

    async def discard(self, variant: str, keys: Sequence[bytes]) -> None:
        for key in keys:
            self._values.pop((variant, key), None)

    async def edition(self) -> str:
        return ""
