"""Has a release write a small database of each kind, for tests/test_released_data.py.

Run it from a checkout of the release, with TEST_POSTGRES_URL set and that server's `pg_dump` on the PATH:

    PYTHONPATH=. python NEWER/tests/released/write.py NEWER/tests/released/0001

The folder is named after the release's schema revision. One that is committed is never written again.
"""

import asyncio
import json
import lzma
import os
import sqlite3
import subprocess
import sys
import tempfile
import uuid
from contextlib import closing
from pathlib import Path

import asyncpg
from sqlalchemy import make_url

from tests.support.conversations import TOOLS, assistant, chat, requests_of, system, tool_loop, user
from tests.support.gateway import ADMIN_TOKEN, Gateway, context_headers
from tests.support.items import as_items, as_tools
from tests.support.upstream import Upstream

CHAT, RESPONSES = "/v1/chat/completions", "/v1/responses"
DOCUMENTS = {
    "policies.md": "# Shop\n## Refunds\nRefunds reach your card within 14 days.\n## Warranty\nMotors: two years.",
    "快递.md": "# 顺丰快递\n## 保价\n保价费是声明价值的千分之五。\n## 时效\n次日送达。",
}


def long_chat(seed):
    fact = [user("My locker code is ZK-48213."), assistant("Noted.")]
    return [system(), *fact, *chat(40, seed=seed), user("What is my locker code?")]


def requests():
    """Each as its path, headers and body, less the model."""
    for messages in requests_of(long_chat(1))[-2:]:
        yield CHAT, context_headers("sliding", 1500, "noted"), {"messages": messages}
    yield RESPONSES, context_headers("sliding", 1500), {"input": as_items(long_chat(2))}
    for messages in requests_of(long_chat(3))[-2:]:
        yield CHAT, context_headers("summary", 2000, "summarised"), {"messages": messages}
    yield RESPONSES, context_headers("summary", 2000), {"input": as_items(long_chat(4))}
    yield CHAT, context_headers("layered", 2500, "layered"), {"messages": long_chat(5)}
    for question in ("When do refunds reach my card?", "保价费是多少？"):
        yield CHAT, context_headers("rag", collection="shop"), {"messages": [user(question)]}
    for messages in requests_of([user("Book a table at 10 am."), assistant("OK."), user("No, the afternoon.")]):
        yield CHAT, context_headers("task", session="booking"), {"messages": messages}
    loop = [system(), user("Read every part."), *tool_loop(12)]
    for messages in requests_of(loop)[-2:]:
        yield CHAT, context_headers("agent", 2000), {"messages": messages, "tools": TOOLS}
    yield RESPONSES, context_headers("agent", 2000), {"input": as_items(loop, True), "tools": as_tools(TOOLS)}
    yield CHAT, context_headers("sliding"), {"messages": [user("你好，请慢慢说。")], "stream": True}
    yield CHAT, context_headers("off"), {"messages": [user("Leave this alone.")], "temperature": 0.5}
    yield CHAT, {}, {"messages": [system(), user("Hello")]}


def extractor(_, seen):
    if seen.headers["X-Context-Purpose"] != "task-state":
        return None
    time = "afternoon" if "No, the afternoon." in seen.text else "10 am"
    return json.dumps({"task": "table", "status": "active", "slots": {"time": time}})


async def fill(db, scratch):
    """Returns each request, with what the upstream got for it."""
    upstream = await Upstream().start()
    upstream.on_own_call = extractor
    settings = {"upstream": upstream.url, "db": db, "admin_token": ADMIN_TOKEN}
    gateway = await Gateway(scratch / "settings.yaml", settings).start()

    async def send(method, path, body, headers=None):
        async with gateway.http.request(method, path, json=body, headers=headers) as response:
            assert response.status == 200, await response.text()
            await response.read()
        await gateway.settle()
        return response.headers

    try:
        for name, text in DOCUMENTS.items():  # `kb add` would store the path of the file
            assert (await gateway.admin("PUT", f"/admin/kb/shop/documents/{name}", data=text.encode())).ok
        await send("POST", "/gateway/sessions/noted/notes", {"text": "Allergic to peanuts. 不吃花生。"})
        await send("PATCH", "/gateway/sessions/booking/task", {"slots": {"people": 4}})
        logged = []
        for path, headers, fields in requests():
            body = {"model": "gpt-4o", **fields}
            answer = await send("POST", path, body, headers)
            assert "X-Context-Warning" not in answer, answer["X-Context-Warning"]
            about = {"id": answer["X-Context-Request-Id"], "mode": answer["X-Context-Mode"]}
            logged.append({**about, "path": path, "headers": headers, "body": body, "sent": upstream.last.raw.decode()})
        await send("POST", "/gateway/feedback", {"request_id": logged[0]["id"], "rating": "bad", "comment": "答非所问"})
        await send("POST", "/gateway/feedback", {"request_id": logged[1]["id"], "rating": "good"})
        return logged
    finally:
        await gateway.stop()
        await upstream.stop()


async def on_sqlite(scratch):
    path = scratch / "gateway.db"
    logged = await fill(str(path), scratch)
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    return path.read_bytes(), logged


async def on_postgresql(scratch):
    name, address = f"test_{uuid.uuid4().hex}", os.environ["TEST_POSTGRES_URL"]
    url = make_url(address).set(database=name).render_as_string(hide_password=False)
    server = await asyncpg.connect(address)
    await server.execute(f"CREATE DATABASE {name}")
    try:
        logged = await fill(url, scratch)
        dump = subprocess.check_output(["pg_dump", "--inserts", "--no-owner", "--no-privileges", url])
    finally:
        await server.execute(f"DROP DATABASE {name} WITH (FORCE)")
        await server.close()
    # Only psql knows the first two, and servers before version 17 refuse the third.
    unportable = (b"\\restrict", b"\\unrestrict", b"SET transaction_timeout")
    return b"".join(line for line in dump.splitlines(keepends=True) if not line.startswith(unportable)), logged


async def main(folder):
    folder.mkdir()
    for kind, suffix, write in (("sqlite", "db", on_sqlite), ("postgresql", "sql", on_postgresql)):
        with tempfile.TemporaryDirectory() as scratch:
            database, logged = await write(Path(scratch))
        compact = json.dumps(logged, ensure_ascii=False, separators=(",", ":"))
        (folder / f"{kind}.{suffix}.xz").write_bytes(lzma.compress(database))
        (folder / f"{kind}.requests.json.xz").write_bytes(lzma.compress(compact.encode()))


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1])))
