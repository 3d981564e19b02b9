"""A hash of all prompts and decisions, by set, mode and budget. Equal output shows that a change moved nothing."""

import asyncio
from hashlib import sha256

from benchmarks.common import SETTINGS, arguments
from gateway.config import build_config
from gateway.evaluation.bench import open_bench
from gateway.evaluation.cases import read_suite
from gateway.evaluation.tally import Tally
from middleware.codec import dumps

CORE_MODES = ("auto", "full", "sliding", "summary", "layered", "rag", "agent", "task")
BUDGETS = {"memory": 4000, "agents": 8000, "kb": 1500, "tasks": 300, "topics": 200}


async def fingerprint(suite, mode, budget):
    digest, requests = sha256(), 0
    async with open_bench(build_config(SETTINGS), suite) as bench:
        rewrite = bench.offline.rewrite

        async def hashed(call, body, wire):
            nonlocal requests
            made, profile = await rewrite(call, body, wire)
            account = [made.mode, made.reason, made.budget, made.prompt.shape, made.decisions, call.warnings]
            digest.update(made.prompt.body() + dumps(account))
            requests += 1
            return made, profile

        bench.offline.rewrite = hashed
        await bench.run(suite.cases, Tally(mode, budget))
    return requests, digest.hexdigest()[:16]


async def main(data, share):
    modes = [mode.name for mode in build_config(SETTINGS).modes]
    for path in sorted(data.glob("*/*.jsonl")):
        if path.name.endswith(".docs.jsonl"):
            continue
        suite = read_suite(str(path))
        for mode in modes:
            sample = suite if mode in CORE_MODES else suite.first(max(int(len(suite.cases) * share), 1), None)
            for budget in (BUDGETS[path.parent.name], *([None] if mode == "auto" else [])):
                print(path.name, mode, budget, *await fingerprint(sample, mode, budget), flush=True)


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--share", type=float, default=0.1, help="of each set, for `off` and the variations of modes")
    given = parser.parse_args()
    asyncio.run(main(given.data, given.share))
