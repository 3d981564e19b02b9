"""CPU, latency, throughput, start time and memory, beside a bare relay and optionally other proxies."""

import asyncio
import json
import statistics
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack
from itertools import count, cycle, islice
from pathlib import Path

import aiohttp
import uvloop

from benchmarks import processes
from benchmarks.common import SYSTEM, arguments, records
from benchmarks.peers import KEY, PEERS
from gateway.store.writer import FLUSH_SECONDS
from gateway.upstream.tokenizers import load_tokenizer
from middleware.wire import WIRES

CONVERSATIONS = 10
CONCURRENCY = 16
_FOR_PEERS_TOO = ("2 messages", "200 messages", "200 messages, responses", "200 messages, messages", "200 chunks")
_serial = count()


def encoded(messages, wire="chat", **fields):
    history = {
        "chat": {"messages": messages},
        "responses": {"input": messages},
        "messages": {"max_tokens": 800, "system": messages[0]["content"], "messages": messages[1:]},
    }[wire]
    return json.dumps({"model": "gpt-4o", **fields, **history}, separators=(",", ":")).encode()


def hundred_token_texts(data):
    """Real chat, so that recall and fact extraction have their usual work."""
    texts, length = [""], load_tokenizer().length
    for record in records(data / "memory" / "locomo.jsonl"):
        for message in record["messages"]:
            texts[-1] += message["content"] + " "
            if length(texts[-1]) >= 75:
                texts.append("")
    return texts[:-1]


def conversation(texts, size):
    """No message of it is in any other."""
    serial = next(_serial)
    own = islice(cycle(texts), serial * 97 % len(texts), None)
    roles = zip(range(size), cycle(("user", "assistant")), own, strict=False)
    return [SYSTEM, *({"role": role, "content": f"{serial}.{at} {text}"} for at, role, text in roles)]


def growing(texts, conversations, size=200, wire="chat"):
    """Conversations that each gain a turn per request. The measured requests have `size` messages on average."""
    warm, measured = [], []
    for _ in range(conversations):
        messages = conversation(texts, size + 50)
        warm.append([encoded(messages[:end], wire) for end in range(size - 60, size - 50, 2)])
        measured.append([encoded(messages[:end], wire) for end in range(size - 50, size + 50, 2)])
    return [[body for turn in zip(*bodies, strict=True) for body in turn] for bodies in (warm, measured)]


def short(texts, requests, **fields):
    questions = (f"{next(_serial)} {text[:120]}" for text in islice(cycle(texts), requests + 5))
    bodies = [encoded([SYSTEM, {"role": "user", "content": text}], **fields) for text in questions]
    return bodies[:5], bodies[5:]


async def send(http, url, mode, bodies, wire="chat", **more):
    headers = {"Authorization": f"Bearer {KEY}", "Content-Type": "application/json", "X-Context-Mode": mode, **more}
    seconds = []
    for body in bodies:
        started = time.perf_counter()
        async with http.post(f"{url}/v1/{WIRES[wire].path}", data=body, headers=headers) as response:
            answer = await response.read()
            assert response.status == 200, answer
        seconds.append(time.perf_counter() - started)
    return seconds


async def measure(http, server, mode, warm, bodies, wire="chat", **headers):
    """CPU seconds per request, background work and log writes included, and each request's latency."""
    await send(http, server.url, mode, warm, wire, **headers)
    await asyncio.sleep(FLUSH_SECONDS + 0.1)
    before = server.cpu_seconds()
    seconds = await send(http, server.url, mode, bodies, wire, **headers)
    await asyncio.sleep(FLUSH_SECONDS + 0.1)
    return (server.cpu_seconds() - before) / len(seconds), seconds


async def throughput(http, server, mode, texts):
    lanes = [growing(texts, 1) for _ in range(CONCURRENCY)]
    await asyncio.gather(*(send(http, server.url, mode, warm[-1:]) for warm, _ in lanes))
    started = time.perf_counter()
    sent = await asyncio.gather(*(send(http, server.url, mode, bodies[:25]) for _, bodies in lanes))
    return sum(map(len, sent)) / (time.perf_counter() - started)


async def first_answer(server, mode):
    async with aiohttp.ClientSession() as http:
        return (await send(http, server.url, mode, [encoded([{"role": "user", "content": "Hello"}])]))[0]


def percentile(values, share):
    return sorted(values)[int(share * (len(values) - 1))]


async def compare(targets, texts, rounds, only):
    """Targets take turns in each round, so that a busy machine slows them all alike."""
    loads = {
        "2 messages": lambda scale: short(texts, 100 * scale),
        "200 messages": lambda scale: growing(texts, scale),
        "200 messages, responses": lambda scale: (*growing(texts, scale, wire="responses"), "responses"),
        "200 messages, messages": lambda scale: (*growing(texts, scale, wire="messages"), "messages"),
        "200 chunks": lambda scale: short(texts, 20 * scale, stream=True),
        "2,000 messages": lambda scale: growing(texts, 2, size=2000),
    }
    async with aiohttp.ClientSession() as http:
        for load, make in loads.items():
            if only and load not in only:
                continue
            cpu, latency = defaultdict(list), defaultdict(list)
            for _ in range(rounds):
                for name, (server, mode) in targets.items():
                    if name not in PEERS or load in _FOR_PEERS_TOO:
                        used, seconds = await measure(http, server, mode, *make(1 if name in PEERS else CONVERSATIONS))
                        cpu[name].append(used)
                        latency[name] += seconds
            print(f"\n| {load} | CPU ms | Times the relay | Added p50 ms | Added p99 ms |\n|" + "---|" * 5)
            for name in list(cpu)[1:]:
                ratio = statistics.median(own / floor for own, floor in zip(cpu[name], cpu["relay"], strict=True))
                added = [percentile(latency[name], at) - percentile(latency["direct"], at) for at in (0.5, 0.99)]
                used = statistics.median(cpu[name]) * 1000
                print(
                    f"| {name} | {used:.2f} | {ratio:.2f} | {added[0] * 1000:.2f} | {added[1] * 1000:.2f} |", flush=True
                )
        if not only:
            print(f"\n| 200 messages, {CONCURRENCY} at once | Requests a second | MB afterwards |\n|---|---|---|")
            for name, (server, mode) in list(targets.items())[1:]:
                print(f"| {name} | {await throughput(http, server, mode, texts):.0f} | {server.megabytes():.0f} |")


def main(given):
    texts = hundred_token_texts(given.data)
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        mock = stack.enter_context(processes.mock_upstream())
        starters = {
            "relay": lambda: processes.relay(mock.url),
            "sliding": lambda: processes.gateway(mock.url, scratch / "sliding.db"),
            "layered": lambda: processes.gateway(mock.url, scratch / "layered.db"),
        }
        if given.peers:
            starters |= {
                name: lambda start=start: start(given.peers, scratch, mock.url) for name, start in PEERS.items()
            }
        targets = {"direct": (mock, "off")}
        print("| Started | Seconds to ready | To the first answer | Idle MB |\n|---|---|---|---|")
        for name, start in starters.items():
            server = stack.enter_context(start())
            targets[name] = (server, name)
            answered = server.start_seconds + uvloop.run(first_answer(server, name))
            time.sleep(1)
            print(f"| {name} | {server.start_seconds:.2f} | {answered:.2f} | {server.megabytes():.0f} |", flush=True)
        uvloop.run(compare(targets, texts, given.rounds, given.only))


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--peers", type=Path, help="the folder that benchmarks/peers.py describes")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", action="append", help="a load's name, such as '200 messages'")
    main(parser.parse_args())
