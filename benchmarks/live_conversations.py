"""CPU and memory as the number of live conversations grows. Each has about 20,000 tokens, and they take turns."""

import re
import tempfile
from pathlib import Path

import aiohttp
import uvloop

from benchmarks import processes
from benchmarks.common import arguments
from benchmarks.speed import conversation, encoded, hundred_token_texts, measure
from middleware.wire import WIRES

BUDGET = {"X-Context-Budget": "4000"}
MOST_TURNS, FEWEST_TURNS = 6, 2
FEWEST_REQUESTS, ENOUGH_REQUESTS = 2000, 6000


async def lookups(http, server):
    async with http.get(f"{server.url}/metrics", headers={"Authorization": "Bearer benchmark-admin"}) as response:
        found = re.findall(r'cache_lookups_total{cache="conversations",outcome="(\w+)"} (\S+)', await response.text())
    return {"hit": 0, "miss": 0} | {outcome: float(count) for outcome, count in found}


def turn(conversations, number, given):
    """Lengths differ, so that the cuts are spread evenly over the turns."""
    for place, messages in enumerate(conversations):
        clock = f"{messages[0]['content']} It is {number}:{place % 60:02}."
        system = {**messages[0], "content": clock} if given.clock else messages[0]
        yield encoded([system, *messages[1 : 180 + 2 * (place % 16 + number)]], given.wire)


async def trial(server, texts, live, given):
    turns = min(max(ENOUGH_REQUESTS // live, FEWEST_TURNS), MOST_TURNS)
    first, later, hits, misses, sets = 0, 0, 0, 0, -(-FEWEST_REQUESTS // (live * turns))
    async with aiohttp.ClientSession() as http:
        for _ in range(sets):
            conversations = [conversation(texts, 230) for _ in range(live)]
            openings = turn(conversations, 0, given)
            first += (await measure(http, server, given.mode, [], openings, given.wire, **BUDGET))[0]
            before = await lookups(http, server)
            bodies = (body for number in range(turns) for body in turn(conversations, number + 1, given))
            later += (await measure(http, server, given.mode, [], bodies, given.wire, **BUDGET))[0]
            after = await lookups(http, server)
            hits, misses = hits + after["hit"] - before["hit"], misses + after["miss"] - before["miss"]
    return first / sets, later / sets, hits / max(hits + misses, 1)


def main(given):
    texts, fewest = hundred_token_texts(given.data), None
    print("| Live | CPU ms a turn | Times the first row | First sight, CPU ms | Hit rate | MB |\n|" + "---|" * 6)
    for live in given.live:
        with tempfile.TemporaryDirectory() as folder, processes.mock_upstream() as mock:
            with processes.gateway(mock.url, Path(folder) / "log.db", "--admin-token", "benchmark-admin") as server:
                first, later, hit_rate = uvloop.run(trial(server, texts, live, given))
                fewest = fewest or later
                figures = f"{later * 1000:.2f} | {later / fewest:.2f} | {first * 1000:.1f} | {hit_rate:.2f}"
                print(f"| {live:,} | {figures} | {server.megabytes():.0f} |", flush=True)


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--live", type=int, nargs="+", default=[20, 500, 2000, 5000])
    parser.add_argument("--mode", default="layered")
    parser.add_argument("--wire", choices=WIRES, default="chat")
    parser.add_argument("--clock", action="store_true", help="the system prompt changes on every turn")
    main(parser.parse_args())
