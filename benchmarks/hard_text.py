"""The CPU time of forty messages of 9,000 characters, read cold: hard text as a multiple of English prose.

With --growth, the CPU time and peak memory at ten times the size, as multiples of those at the first.
With --fuzz, seeded repeats of pieces of the product's own patterns stand in for the named kinds.
"""

import asyncio
import gc
import itertools
import random
import tempfile
import time
import tracemalloc
from contextlib import asynccontextmanager
from pathlib import Path

from benchmarks.common import SETTINGS, arguments, records
from gateway.background import Tasks
from gateway.config import build_config
from gateway.engine.offline import Offline
from gateway.engine.services import open_database
from gateway.evaluation.library import ingest
from gateway.evaluation.suite import Document
from gateway.memory.users import Users
from tests.support.hard_texts import KINDS, SETUPS, bodies, random_unit, text_of

MESSAGES, SIZE = 40, 9000
# The window holds any one message, so that none is refused unread.
MODEL = {"gpt-4o": {**SETTINGS["models"]["gpt-4o"], "window": 1_000_000}}
_TENANTS = itertools.count()


def prose(data, name):
    chats = records(data / "memory" / f"{name}.jsonl")
    said = itertools.cycle([message["content"] + " " for chat in chats for message in chat["messages"]])
    return lambda _: next(said)


@asynccontextmanager
async def open_gateway(data):
    with tempfile.TemporaryDirectory() as folder:
        config = build_config({**SETTINGS, "models": MODEL, "db": str(Path(folder) / "hard.db")})
        async with open_database(config) as database:
            gateway = Offline(config, database=database, users=Users(database, Tasks()))
            documents = [Document(**row) for row in records(data / "kb" / "xquad_en.docs.jsonl")]
            await ingest(gateway.call(), database, gateway.knowledge, documents, embed=False)
            yield gateway


async def send(gateway, setup, requests, wire):
    tenant = f"tenant-{next(_TENANTS)}"
    for body in requests:
        call = gateway.call(SETUPS[setup][0], tenant=tenant)
        call.collections = ("default",) if setup == "rag" else ()
        call.user_id = "someone" if setup == "user" else None
        await gateway.rewrite(call, body, wire)
        assert not any("failed" in warning for warning in call.warnings), call.warnings


def prepared(setup, unit, size, rng):
    texts = [text_of(unit, size, rng) for _ in range(MESSAGES)]
    requests, wire = bodies(setup, texts)
    if setup == "user":  # the memory is first read by the user's next conversation
        requests += bodies(setup, ["Hello.", "Hello."])[0]
    return requests, wire


async def milliseconds(gateway, setup, unit, size, rng, runs=1):
    spent = []
    for _ in range(runs):
        requests = prepared(setup, unit, size, rng)
        gc.collect()
        gc.freeze()  # or each run would pay for collecting what the earlier ones left in the caches
        started = time.process_time()
        await send(gateway, setup, *requests)
        spent.append(1000 * (time.process_time() - started))
    return min(spent)


async def multiple(gateway, setup, unit, english, rng, runs):
    """The two take turns, since a shared machine's speed drifts."""
    pairs = [[await milliseconds(gateway, setup, each, SIZE, rng) for each in (unit, english)] for _ in range(runs)]
    hard, usual = map(min, zip(*pairs, strict=True))
    return f"{hard / usual:.1f}"


async def peak_bytes(gateway, setup, unit, size, rng):
    requests = prepared(setup, unit, size, rng)
    tracemalloc.start()
    await send(gateway, setup, *requests)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


async def growth(gateway, setup, unit, rng):
    small, large = [await milliseconds(gateway, setup, unit, size, rng) for size in (SIZE, 10 * SIZE)]
    least, most = [await peak_bytes(gateway, setup, unit, size, rng) for size in (SIZE, 10 * SIZE)]
    return f"{large / small:.1f}, {most / least:.1f} ({most / 1e6:.0f} MB)"


async def main(given):
    rng, english = random.Random(given.seed), prose(given.data, "prefeval")
    kinds = {"English": english, "Chinese": prose(given.data, "memdaily"), **KINDS}
    if given.fuzz:
        kinds = {ascii(unit): unit for unit in (random_unit(rng) for _ in range(given.fuzz))}
    setups = given.setup or list(SETUPS)
    async with open_gateway(given.data) as gateway:
        usual = {setup: await milliseconds(gateway, setup, english, SIZE, rng, runs=4) for setup in setups}
        print(f"| Text | Bytes a character | {' | '.join(setups)} |\n|" + "---|" * (len(setups) + 2))
        print(f"| English, CPU ms | | {' | '.join(f'{spent:.0f}' for spent in usual.values())} |")
        for kind in given.kind or kinds:
            cells = [f"{len(text_of(kinds[kind], SIZE, rng).encode()) / SIZE:.1f}"]
            for setup in setups:
                if given.growth:
                    cells.append(await growth(gateway, setup, kinds[kind], rng))
                else:
                    cells.append(await multiple(gateway, setup, kinds[kind], english, rng, given.runs))
            print(f"| {kind} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--setup", action="append", choices=list(SETUPS))
    parser.add_argument("--kind", action="append", choices=["English", "Chinese", *KINDS])
    parser.add_argument("--runs", type=int, default=2, help="the fastest counts")
    parser.add_argument("--growth", action="store_true")
    parser.add_argument("--fuzz", type=int, metavar="TEXTS")
    parser.add_argument("--seed", type=int, default=0)
    asyncio.run(main(parser.parse_args()))
