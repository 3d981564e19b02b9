"""Page times on a large log.

The traffic is made up, so no data folder is read. A few conversations go through a real gateway; their rows are then
copied, with new ids and times spread over 29 days, until the log has the wanted size.
"""

import argparse
import asyncio
import random
import statistics
import tempfile
import time
from pathlib import Path

from sqlalchemy import delete, select, true

from gateway.store import schema
from gateway.store.totals import CALLS, REQUESTS
from tests.support.conversations import chat, prose, requests_of, system
from tests.support.gateway import ADMIN_TOKEN, Gateway
from tests.support.upstream import Upstream

MODES = ("full", "sliding", "summary", "layered", "agent", "rag", "task", "off")
TURNS = 20
DAYS = 29
RATED, FAILED = 0.02, 0.01
COPIED = (schema.logs, schema.details, schema.model_calls, schema.memos)


async def real_rows(gateway):
    """For each mode, the rows of one conversation by table."""
    for seed, mode in enumerate(MODES):
        for messages in requests_of([system(prose(1200, 0)), *chat(TURNS, 100, seed)]):
            await gateway.chat(messages, mode, 4000, session=mode)
            await gateway.settle()
    database = gateway.services.database
    rows = {table: [row._asdict() for row in await database.rows(select(table))] for table in COPIED}
    mode_of = {row["request_id"]: row["session_id"] for row in rows[schema.logs]}
    return [{t: [row for row in rows[t] if mode_of[row["request_id"]] == mode] for t in COPIED} for mode in MODES]


def copy_of(conversation, number, started, database, chance):
    ids, rows = {}, {table: [] for table in (*COPIED, schema.feedback)}
    owner = {"tenant": f"tenant-{number % 200}", "session_id": f"session-{number}"}
    for turn, row in enumerate(conversation[schema.logs]):
        at = started + 20 * turn
        new_id, created = f"{int(at * 1e6):013x}{chance.getrandbits(40):010x}", database.timestamp(at)
        ids[row["request_id"]] = {"request_id": new_id, "created_at": created}
        previous = ids.get(row["previous_request_id"], {}).get("request_id")
        row = {**row, **owner, **ids[row["request_id"]], "conversation_id": owner["session_id"]}
        row.update(previous_request_id=previous, question=row["question"][: chance.randint(30, 200)])
        if chance.random() < FAILED:
            row.update(status=429, error="Rate limit reached", cost=None, baseline_cost=None, miss_cause=None)
        if chance.random() < RATED:
            rows[schema.feedback].append((new_id, owner["tenant"], created, chance.choice((1, 1, -1)), None))
        rows[schema.logs].append(tuple(row.values()))
    for table in COPIED[1:]:
        for row in conversation[table]:
            own = {**owner, **ids[row["request_id"]], "id": chance.randbytes(12).hex(), "key": chance.randbytes(16)}
            rows[table].append(tuple(own.get(name, value) for name, value in row.items()))
    return rows


async def fill(gateway, size):
    database, chance = gateway.services.database, random.Random(0)
    conversations, count, now = await real_rows(gateway), size // TURNS, time.time()
    for first in range(0, count, 1000):
        copies = [
            copy_of(chance.choice(conversations), n, now - 600 - DAYS * 86400 * (1 - n / count), database, chance)
            for n in range(first, min(first + 1000, count))
        ]
        async with database.write() as connection:
            for table in copies[0]:
                await database.insert_new(connection, table, [row for copy in copies for row in copy[table]])
    async with database.write() as connection:
        for tally in (REQUESTS, CALLS):
            await connection.execute(delete(tally.totals))
            await connection.execute(tally.change(database, true()))


async def time_pages(gateway):
    oldest = (await gateway.rows("SELECT * FROM logs WHERE mode = 'layered' ORDER BY request_id LIMIT 1 OFFSET 15"))[0]
    request_id, session = oldest["request_id"], f"tenant={oldest['tenant']}&id={oldest['session_id']}"
    pages = {
        **{f"overview, {period}": f"/ui?period={period}" for period in ("1h", "24h", "7d", "30d")},
        "requests": "/ui/requests",
        "requests, last page": f"/ui/requests?before={request_id}",
        "requests, by mode and status": "/ui/requests?mode=layered&status=error",
        "requests, bad feedback": "/ui/requests?feedback=bad",
        "search, session id": f"/ui/requests?search={oldest['session_id']}",
        "search, common words": "/ui/requests?search=violin+button",
        "search, no match (time-boxed)": "/ui/requests?search=zeppelin",
        "search, no match, whole log": "/admin/logs?search=zeppelin",
        "sessions": "/ui/sessions",
        "sessions, bad feedback": "/ui/sessions?feedback=bad",
        "session": f"/ui/session?{session}",
        "request": f"/ui/requests/{request_id}",
        "preview": f"/ui/requests/{request_id}?mode=sliding",
        "summaries": "/ui/summaries",
        "/admin/stats": "/admin/stats",
        "/metrics": "/metrics",
    }
    print(f"{'':32}{'median ms':>10}{'worst ms':>10}")
    for name, path in pages.items():
        times = []
        for _ in range(5):
            started = time.perf_counter()
            status = (await gateway.admin("GET", path)).status
            times.append((time.perf_counter() - started) * 1000)
            if status != 200:
                raise SystemExit(f"{path} answered {status}")
        print(f"{name:32}{statistics.median(times):10.0f}{max(times):10.0f}")


async def main(size, db):
    with tempfile.TemporaryDirectory() as folder:
        upstream = await Upstream().start()
        settings = {"upstream": upstream.url, "db": db or f"{folder}/log.db", "admin_token": ADMIN_TOKEN}
        gateway = await Gateway(Path(folder, "settings.yaml"), settings).start()
        try:
            if not await gateway.rows("SELECT 1 FROM logs LIMIT 1"):
                await fill(gateway, size)
            print(f"{(await gateway.rows('SELECT count(*) AS n FROM logs'))[0]['n']:,} log rows")
            await time_pages(gateway)
        finally:
            await gateway.stop()
            await upstream.stop()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", help="not used")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--db", help="a database to fill if it is empty, and to keep (default: a temporary one)")
    arguments = parser.parse_args()
    asyncio.run(main(arguments.rows, arguments.db))
