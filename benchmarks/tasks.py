"""Task states: is every current slot value in the prompt on every turn, and no replaced one shown as current?

The extractor answers from the labels, so this tests the plumbing and not a model.
"""

import asyncio
import sys
from itertools import pairwise

from benchmarks.common import SETTINGS, arguments
from gateway.config import build_config
from gateway.evaluation.bench import open_bench
from gateway.evaluation.cases import read_suite
from gateway.evaluation.slots import PLUMBING, SlotCheck
from gateway.evaluation.tally import Tally


async def main(data, budget):
    files = sorted((data / "tasks").glob("*.jsonl"))
    passed = bool(files)
    for path in files:
        suite = read_suite(str(path))
        async with open_bench(build_config(SETTINGS), suite) as bench:
            tally = await bench.run(suite.cases, Tally("task", budget))
        total = SlotCheck(*map(sum, zip(*tally.slots, strict=True)))
        changes = sum(map(replacements, suite.cases))
        print(
            f"{path.stem}: {len(tally.slots)} turns; {total.right} of {total.labelled} current values shown; "
            f"{changes} values replaced or withdrawn, {total.stale} shown as current"
        )
        for warning, requests in tally.warnings.items():
            print(f"  {requests} requests: {warning}")
        passed &= total.right == total.labelled == total.shown
    print(PLUMBING if files else f"There is no JSONL file in {data / 'tasks'}.")
    return passed


def replacements(case):
    states = [case.states[index] for index in sorted(case.states)]
    return sum(now.get(name) != value for old, now in pairwise(states) for name, value in old.items())


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--budget", type=int, help="a cap on the prompt; a small one makes the history be cut")
    given = parser.parse_args()
    sys.exit(not asyncio.run(main(given.data, given.budget)))
