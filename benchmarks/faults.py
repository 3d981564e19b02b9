"""Large inputs, many streams, a locked database, kill -9 and a soak, against a gateway on loopback.

While each runs, a probe sends small requests and reports the slowest.
"""

import argparse
import asyncio
import json
import random
import resource
import sqlite3
import string
import tempfile
import time
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path

import aiohttp
import uvloop

from benchmarks import processes
from tests.support.conversations import assistant, chat, prose, user

CHAT = "/v1/chat/completions"


def encoded(messages, model="gpt-4o", **fields):
    return json.dumps({"model": model, **fields, "messages": messages}).encode()


async def post(http, body, mode="layered", **headers):
    async with http.post(CHAT, data=body, headers={"X-Context-Mode": mode, **headers}) as response:
        return response.status, await response.read()


@asynccontextmanager
async def probing(http, name):
    latencies, report = [], []

    async def probe():
        while True:
            started = time.perf_counter()
            assert (await post(http, encoded([user("Hello")])))[0] == 200
            latencies.append(time.perf_counter() - started)
            await asyncio.sleep(0.01)

    task, started = asyncio.create_task(probe()), time.perf_counter()
    yield report
    seconds = time.perf_counter() - started
    await asyncio.sleep(1.5)  # the log is written afterwards
    assert not task.done(), task.exception()
    task.cancel()
    print(f"| {name} | {seconds:.1f} s | {max(latencies) * 1000:.0f} ms | {', '.join(report)} |", flush=True)


def rows(db):
    with closing(sqlite3.connect(db)) as connection:
        return connection.execute("SELECT count(*) FROM logs").fetchone()[0]


async def large(http, gateway, db):
    unbroken = "".join(random.Random(0).choices(string.ascii_lowercase, k=1_000_000))
    bodies = {
        "A 60 MiB body": [user(prose(1000, 0) * 8900), assistant("Read."), user("Which violin?")],
        "A million repeated letters": [user("a" * 1_000_000), assistant("Read."), user("Which violin?")],
        "A million random letters": [user(unbroken)],
        "50,000 messages": [*chat(25_000, words=20), user("Which violin?")],
        "Nesting 100,000 deep": b'{"messages":%b}' % (b"[" * 100_000 + b"]" * 100_000),
        "5 million empty messages": b'{"messages":[%b{}]}' % (b"{}," * 5_000_000),
        "A message of 2 million parts": b'{"messages":[{"role":"user","content":[%b{}]}]}' % (b"{}," * 2_000_000),
    }
    for name, body in bodies.items():
        body = body if isinstance(body, bytes) else encoded(body)
        async with probing(http, name) as report:
            report.append(f"status {(await post(http, body))[0]}")


async def streams(http, gateway, db):
    async with probing(http, "1,000 streams at once") as report:
        body = encoded([user("Hello")], "slow", stream=True)
        answers = await asyncio.gather(*(post(http, body) for _ in range(1000)))
        whole = sum(answer.endswith(b"[DONE]\n\n") for _, answer in answers)
        report += [f"{whole} complete", f"{gateway.megabytes():.0f} MB"]


async def locked(http, gateway, db):
    await asyncio.sleep(1)
    before, sent = rows(db), 0
    async with probing(http, "The database locked for a minute") as report:
        with closing(sqlite3.connect(db, isolation_level=None)) as other:
            other.execute("BEGIN EXCLUSIVE")
            deadline = time.monotonic() + 60
            while time.monotonic() < deadline:
                sent += (await post(http, encoded([user(f"Number {sent}")])))[0] == 200
                await asyncio.sleep(0.003)
        await asyncio.sleep(8)
        log = (await (await http.get("/healthz")).json())["log"]
        report += [
            f"{sent:,} sent besides the probes",
            f"{rows(db) - before:,} rows arrived",
            f"{log['dropped']} dropped",
        ]


async def soak(http, gateway, db):
    """10,000 conversations of ten requests each, a hundred of them under way at a time."""
    done, sizes = 0, []

    async def lane(number):
        nonlocal done
        for conversation in range(number, 10_000, 100):
            messages = []
            for turn in range(10):
                seed = f"{conversation}-{turn}"
                messages.append(user(f"{seed} {prose(120, seed)} What about the {prose(2, seed)}"))
                mode = ("sliding", "layered", "auto")[conversation % 3]
                headers = {"X-Context-Budget": "2000", "X-Session-Id": f"s{conversation}"}
                assert (await post(http, encoded(messages), mode, **headers))[0] == 200
                messages.append(assistant(prose(120, f"a{seed}")))
                if (done := done + 1) % 10_000 == 0:
                    sizes.append(f"{gateway.megabytes():.0f}")

    async with probing(http, "100,000 requests in 10,000 conversations") as report:
        await asyncio.gather(*map(lane, range(100)))
        log = (await (await http.get("/healthz")).json())["log"]
        report += [f"MB after each 10,000: {' '.join(sizes)}", f"{log['dropped']} rows dropped"]


async def killed(http, gateway, db):
    await asyncio.sleep(1)
    before, answered = rows(db), []

    async def lane():
        with suppress(aiohttp.ClientError):
            while len(answered) < 100_000:
                await post(http, encoded([user(f"Number {len(answered)}")]))
                answered.append(time.perf_counter())

    asyncio.get_running_loop().call_later(5.3, gateway.process.kill)
    await asyncio.gather(*(lane() for _ in range(8)))
    kept = rows(db) - before
    with closing(sqlite3.connect(db)) as connection:
        state = connection.execute("PRAGMA integrity_check").fetchone()[0]
    lost = f"lost the last {answered[-1] - answered[kept - 1]:.2f} s ({len(answered) - kept} of {len(answered):,} rows)"
    print(f"| kill -9 under load | | | integrity {state}, {lost} |")


TRIALS = {trial.__name__: trial for trial in (large, streams, locked, killed, soak)}


async def run(trial, gateway, db):
    options = {"connector": aiohttp.TCPConnector(limit=0), "timeout": aiohttp.ClientTimeout(300)}
    async with aiohttp.ClientSession(gateway.url, **options) as http:
        await post(http, encoded([user("Hello")]))
        await trial(http, gateway, db)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=TRIALS)
    chosen = parser.parse_args().only or TRIALS
    resource.setrlimit(resource.RLIMIT_NOFILE, (8192, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    print("| Trial | Took | Slowest other request | Outcome |\n|---|---|---|---|")
    for name in chosen:
        with tempfile.TemporaryDirectory() as folder, processes.mock_upstream() as mock:
            with processes.gateway(mock.url, Path(folder) / "log.db") as gateway:
                uvloop.run(run(TRIALS[name], gateway, Path(folder) / "log.db"))
