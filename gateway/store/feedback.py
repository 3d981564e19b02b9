"""What an app's users thought of an answer."""

import re
import time
from typing import Literal

from sqlalchemy import select

from gateway.store.database import Database, utc
from gateway.store.schema import feedback, logs

GOOD, BAD = 1, -1
#: How long after its start a request may still be streaming, or its row waiting in some worker's queue.
PENDING_SECONDS = 3600
RATES_REQUEST = (feedback.c.request_id == logs.c.request_id) & (feedback.c.tenant == logs.c.tenant)
_CLOCK_SKEW = 60
_REQUEST_ID = re.compile(r"([0-9a-f]{13})[0-9a-f]{10}")


async def save_feedback(
    database: Database, tenant: str, request_id: str, rating: int, comment: str | None
) -> Literal["saved", "pending", "unknown"]:
    """A later verdict replaces an earlier one. A pending one counts once its tenant's row is written."""
    if not (parts := _REQUEST_ID.fullmatch(request_id)):
        return "unknown"
    owner = await database.rows(select(logs.c.tenant).where(logs.c.request_id == request_id))
    age = time.time() - int(parts[1], 16) / 1e6
    if not (owner[0][0] == tenant if owner else -_CLOCK_SKEW < age < PENDING_SECONDS):
        return "unknown"
    verdict = {"created_at": utc(), "rating": rating, "comment": comment}
    statement = database.insert(feedback).values(request_id=request_id, tenant=tenant, **verdict)
    async with database.write() as connection:
        await connection.execute(statement.on_conflict_do_update(index_elements=["request_id", "tenant"], set_=verdict))
    return "saved" if owner else "pending"
