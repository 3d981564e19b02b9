"""What processes share about the gateway's own spending, in `meta`: tokens read, and the marks of clients' habits.

The rows hold only hashes and numbers, and are written only when a model call is due.
"""

import time
from collections.abc import Mapping, Sequence

import msgspec
from sqlalchemy import case, func, select

from gateway.store.database import Database, placeholders, utc
from gateway.store.schema import logs
from middleware.codec import fingerprint
from middleware.history.continuity import Habits

_READ, _SEEN = "read:", "seen:"
_KEPT_SECONDS = 86400
_STAMP_DIGITS = 10
_ADD = """
    INSERT INTO meta VALUES (:name, :value) ON CONFLICT (name) DO UPDATE
    SET value = CAST(CAST(meta.value AS BIGINT) + CAST(excluded.value AS BIGINT) AS TEXT) RETURNING value"""
_decode = msgspec.json.Decoder(Habits).decode


async def tokens_read(database: Database, tenant: str, period: int) -> int:
    """By the tenant's own calls, in the period that began at that second."""
    rows = await database.lookup("SELECT value FROM meta WHERE name = :name", name=_counter(tenant, period))
    return int(rows[0][0]) if rows else 0


async def add_tokens_read(database: Database, tenant: str, period: int, tokens: int) -> int:
    """Returns the new total."""
    return int((await database.change(_ADD, name=_counter(tenant, period), value=str(tokens)))[0][0])


async def tokens_sent(database: Database, tenant: str, period: int, least: int) -> int:
    """By the tenant's clients, with each request counted as at least `least`."""
    counted = case((logs.c.tokens_before > least, logs.c.tokens_before), else_=least)
    query = select(func.sum(counted)).where(logs.c.created_at >= utc(period), logs.c.tenant == tenant)
    return int((await database.rows(query))[0][0] or 0)


async def find_marks(database: Database, keys: Sequence[bytes]) -> dict[bytes, Habits]:
    if not keys:
        return {}
    among, named = placeholders(_SEEN + key.hex() for key in keys)
    rows = await database.lookup(f"SELECT name, value FROM meta WHERE name IN ({among})", **named)
    return {bytes.fromhex(name.removeprefix(_SEEN)): _decode(value[_STAMP_DIGITS:]) for name, value in rows}


async def leave_marks(database: Database, marks: Mapping[bytes, Habits]) -> None:
    named, stamp = dict[str, str](), _stamp(time.time())
    # One order of keys in every process, so that PostgreSQL writers cannot deadlock.
    for number, (key, habits) in enumerate(sorted(marks.items())):
        named |= {f"name{number}": _SEEN + key.hex(), f"value{number}": stamp + msgspec.json.encode(habits).decode()}
    if rows := ", ".join(f"(:name{number}, :value{number})" for number in range(len(marks))):
        sql = f"INSERT INTO meta VALUES {rows} ON CONFLICT (name) DO UPDATE SET value = excluded.value"
        await database.change(sql, **named)


async def expire_spending(database: Database) -> None:
    old = _stamp(time.time() - _KEPT_SECONDS)
    sql = "DELETE FROM meta WHERE (name LIKE :seen AND value < :old) OR (name LIKE :read AND name < :old_counter)"
    await database.change(sql, seen=f"{_SEEN}%", read=f"{_READ}%", old=old, old_counter=_READ + old)


def _counter(tenant: str, period: int) -> str:
    return _READ + _stamp(period) + fingerprint(tenant.encode()).hex()


def _stamp(seconds: float) -> str:
    return f"{int(seconds):0{_STAMP_DIGITS}}"
