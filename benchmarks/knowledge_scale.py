"""Ingest and search at 10,000 and 100,000 passages, beside a bare relay's request.

The real documents are hidden among filler made of their own words at their own frequencies, half of it Chinese.
"""

import asyncio
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import aiohttp
import numpy as np
import uvloop

from benchmarks import processes
from benchmarks.common import SETTINGS, arguments, records
from gateway.cli import kb_commands
from gateway.config import build_config
from gateway.knowledge.library import list_collections
from gateway.knowledge.views import operator_call

SETS = ("cmrc2018", "xquad_en", "xquad_zh", "mtrag_un", "kdconv")
QUESTIONS_PER_SET = 100
#: One request alone would find the relay cold, and flatter the ratio.
RELAYED_IN_A_ROW = 10
TARGET = 25


def write_corpus(data, path, size):
    documents = [record for name in SETS for record in records(data / f"kb/{name}.docs.jsonl")]
    english = " ".join(record["text"] for record in documents if record["text"][:40].isascii()).split()
    chinese = "".join(record["text"] for record in documents if not record["text"][:40].isascii())
    phrases = [chinese[start : start + 4] for start in range(0, len(chinese), 4)]
    real_passages = sum(len(record["text"].encode()) // 900 + 1 for record in documents)
    chance = random.Random(0)
    with path.open("w", encoding="utf-8") as file:
        for record in documents:
            print(json.dumps(record, ensure_ascii=False), file=file)
        for number in range(size - real_passages + size // 100):
            words, gap, count = (english, " ", 160) if number % 2 else (phrases, "", 60)
            title, text = (gap.join(chance.choices(words, k=length)) for length in (2, count))
            print(json.dumps({"id": f"filler-{number}", "title": title, "text": text}, ensure_ascii=False), file=file)


def ingest(path, db, name):
    """Seconds, CPU seconds and peak megabytes of `kb add`."""
    started = time.perf_counter()
    command = [sys.executable, "-m", "gateway", "kb", "add", str(path), "--db", db, "--collection", name]
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, f"kb add failed: {command}"
    return time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


async def watch_loop(stalls):
    """The loop thread's own CPU between two ticks, which other processes cannot inflate."""
    while True:
        before = time.thread_time()
        await asyncio.sleep(0)
        await asyncio.sleep(0.001)
        stalls.append(time.thread_time() - before)


async def search(config, name, questions, relay):
    """Each question is new to the cache. Requests through the relay follow each, so both meet the same load."""
    body = {"model": "gpt-4o", "messages": [{"role": "user", "content": "Hello"}]}
    searches, relayed, stalls, right = [], [], [], 0
    async with kb_commands.opened(config) as (database, knowledge), aiohttp.ClientSession() as http:
        retrieval = await knowledge.retrieval()

        async def find(messages):
            before = [(message["role"], message["content"]) for message in messages[:-1]]
            return await retrieval.search(operator_call(config), messages[-1]["content"], [name], before)

        await find([{"content": "warm up 预热"}])
        for question in questions[: -len(questions) // 5]:
            started = time.perf_counter()
            found = await find(question["messages"])
            searches.append(time.perf_counter() - started)
            right += any(passage.source.partition("#")[2] in question["docs"] for passage in found.passages[:4])
            for _ in range(RELAYED_IN_A_ROW):
                started = time.perf_counter()
                async with http.post(f"{relay}/v1/chat/completions", json=body) as response:
                    assert response.status == 200 and await response.read()
                relayed.append(time.perf_counter() - started)
        watcher = asyncio.create_task(watch_loop(stalls))
        for question in questions[-len(questions) // 5 :]:
            await find(question["messages"])
        watcher.cancel()
        passages = next(row["passages"] for row in await list_collections(database) if row["name"] == name)
    (median, slow), (relay_median, relay_slow) = (np.percentile(each, (50, 95)) * 1000 for each in (searches, relayed))
    print(f"  {passages:,} passages; a right one in the best four for {right / len(searches):.3f}")
    print(f"  search p50 {median:.1f} ms, p95 {slow:.1f} ms; relay p50 {relay_median:.2f} ms, p95 {relay_slow:.2f} ms")
    print(f"  search p95 is {slow / relay_median:.1f}x the relay's p50 and {slow / relay_slow:.1f}x its p95")
    print(f"  the event loop was held at most {max(stalls) * 1000:.1f} ms", flush=True)
    return slow / relay_median


def main():
    parser = arguments(__doc__)
    parser.add_argument("--sizes", nargs="+", type=int, default=[10_000, 100_000])
    parser.add_argument("--db", help="a database to use and keep; by default, a temporary SQLite file")
    given = parser.parse_args()
    chance = random.Random(0)
    questions = [records(given.data / f"kb/{name}.questions.jsonl") for name in SETS]
    questions = [question for each in questions for question in chance.sample(each, min(QUESTIONS_PER_SET, len(each)))]
    chance.shuffle(questions)
    with (
        tempfile.TemporaryDirectory() as folder,
        processes.mock_upstream() as upstream,
        processes.relay(upstream.url) as relay,
    ):
        db, corpus = given.db or str(Path(folder, "kb.db")), Path(folder, "corpus.jsonl")
        for size in given.sizes:
            write_corpus(given.data, corpus, size)
            seconds, cpu, megabytes = ingest(corpus, db, f"size-{size}")
            print(f"{size:,}: ingest {seconds:.0f} s, {cpu:.0f} s of CPU, {megabytes:.0f} MB at most", flush=True)
            ratio = uvloop.run(search(build_config({**SETTINGS, "db": db}), f"size-{size}", questions, relay.url))
    raise SystemExit(int(ratio > TARGET))


if __name__ == "__main__":
    main()
