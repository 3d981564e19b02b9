"""Plants what an agent needs at random depths in its runs, and counts the later prompts that still hold it.

A thing is needed from eight steps after it was planted to the end of the run. A result that points back needs its
target at once, and an order needs the old output that it names. A thing counts only if its first,
middle and last lines are all there.
"""

import asyncio
import random
import sys
from collections import Counter
from typing import NamedTuple

from benchmarks.common import SYSTEM, arguments, dialogue, offline, records
from gateway.evaluation.measures import Bill, Dialogue, prompt_text
from tests.support.agent_runs import DIALECTS, SweAgent, TextAgent, busywork, lines, next_task
from tests.support.conversations import prose, user
from tests.support.rules import chat_problem

KINDS = [
    "User's words",
    "Answer",
    "Skill",
    "Instruction file",
    "Plan",
    "Edited file",
    "Report",
    "Pointed at",
    "Recalled",
]
_GRACE_STEPS = 8
_SUBJECTS = ["rounding rule", "retry policy", "invoice numbering scheme", "quota formula"]
_ORDERS = ["Now implement the {}.", "Good. Next, write tests for the {} and run them.", "Apply the {} everywhere"]


class Plant(NamedTuple):
    kind: str
    marks: list[str]
    #: Steps, each with its distance from the first. The need begins after the last.
    steps: list[tuple[int, list[dict] | None]]


def plants(dialect, chance):
    def text(least, most):
        marks = [f"mark{chance.randrange(10**9)}" for _ in range(3)]
        half = chance.randint(least, most) // 2
        return marks, "\n".join([marks[0], lines(half, marks[0]), marks[1], lines(half, marks[1]), marks[2]])

    def sentence():
        return f"{prose(chance.randint(4, 12), chance.random())[:-1]} {chance.randrange(10**6)}"

    rule, answer, items = sentence(), sentence(), [sentence() for _ in range(chance.randint(4, 12))]
    yield Plant("User's words", [rule], [(0, next_task(f"Thanks, now go on with it. From now on, {rule}.", chance))])
    yield Plant("Answer", [answer], [(0, dialect.ask("Which way shall I take?", answer))])
    marks, body = text(300, 1500)
    yield Plant("Skill", marks, [(0, dialect.skill("release", body))])
    marks, body = text(100, 600)
    yield Plant("Instruction file", marks, [(0, dialect.instructions("billing", body))])
    yield Plant("Plan", items, [(0, dialect.plan([sentence(), sentence()])), (3, dialect.plan(items))])
    marks, body = text(400, 2500)
    edit = dialect.edit("src/ledger.py", "scale = 1", "scale = 2")
    yield Plant("Edited file", marks, [(0, dialect.read("src/ledger.py", body)), (chance.randint(1, 12), edit)])
    marks, body = text(200, 800)
    yield Plant("Report", marks, [(0, dialect.delegate("Find the callers.", body))])
    marks, body = text(300, 1200)
    again = dialect.read_again("src/rates.py")
    yield Plant("Pointed at", marks, [(0, dialect.read("src/rates.py", body)), (chance.randint(5, 40), again)])
    name, fact = chance.choice(_SUBJECTS), sentence()
    output = f"{lines(400, fact)}\nThe {name}: {fact}.\n{lines(400, name)}"
    order = next_task(chance.choice(_ORDERS).format(name), chance)
    yield Plant("Recalled", [fact], [(0, dialect.shell("make docs", output)), (chance.randint(15, 60), order)])


def planted(messages, dialect, chance):
    """The run with one of each kind in it, and each plant with the requests that need it."""
    starts = [at for at, message in enumerate(messages) if message["role"] == "assistant"]
    starts = [at for at in starts[1:] if _is_output(messages[at - 1])]
    inserts = {}
    for plant in plants(dialect, chance):
        if all(step for _, step in plant.steps):
            first = chance.randrange(max(len(starts) * 2 // 3, 1))
            for number, (distance, step) in enumerate(plant.steps, 1):
                at = starts[min(first + distance, len(starts) - 1)]
                inserts.setdefault(at, []).append((step, plant if number == len(plant.steps) else None))
    run, needs = [], []
    for at, message in enumerate(messages):
        for step, plant in inserts.get(at, ()):
            run += step
            needs += [(plant, _needed(plant.kind, len(run)))] if plant else []
        run.append(message)
    return run, needs


def _needed(kind, length):
    """The lengths of the requests that need a plant."""
    if kind == "Recalled":
        return range(length, length + 1)
    return range(length + 2 * _GRACE_STEPS * (kind != "Pointed at"), sys.maxsize)


def _is_output(message):
    return message["role"] == "tool" or message["content"].startswith("<returncode>")


def generated(dialect, chance):
    """Twelve to twenty tasks of reading, searching, testing and writing."""
    messages = [SYSTEM, user(f"Set up the project. {prose(200, chance.random())}")]
    for task in range(chance.randint(12, 20)):
        messages += next_task(f"Now do part {task}. {prose(chance.randint(5, 80), chance.random())}", chance) * (
            task > 0
        )
        for _ in range(chance.randint(4, 14)):
            messages += busywork(dialect, chance)
    return messages


def sources(data, count):
    for name, dialect in (("mini_swe_agent", TextAgent()), ("swe_agent", SweAgent())):
        runs = [dialogue(record).messages for record in records(data / "agents" / f"{name}.jsonl")]
        yield name, [(run, dialect) for run in runs for _ in range(count)]
    runs = [(generated(one, random.Random(f"{n} {at}")), one) for at, one in enumerate(DIALECTS) for n in range(count)]
    yield "generated", runs


async def main(options):
    print(f"| Runs | {' | '.join(KINDS)} | Bill | Invalid | Over the budget |\n|" + "---|" * (len(KINDS) + 4))
    for name, runs in sources(options.data, options.repeats):
        gateway, bill, needed, held, invalid, over = offline(), Bill(), Counter(), Counter(), 0, 0
        for number, (messages, dialect) in enumerate(runs):
            run, needs = planted(messages, dialect, random.Random(f"{options.seed} {name} {number}"))
            async for rewrite in bill.replay(gateway, Dialogue(f"{name}{number}", run), "agent", options.budget):
                prompt, text = rewrite.prompt, prompt_text(rewrite.prompt)
                length = len(prompt.request.conversation)
                if chat_problem([message.data() for message in prompt.messages()]):
                    invalid += chat_problem(run[:length]) is None
                if prompt.tokens > options.budget:  # the latest result alone is too large, and is never cut
                    over += 1
                    continue
                for plant in (plant for plant, lengths in needs if length in lengths):
                    needed[plant.kind] += 1
                    held[plant.kind] += all(mark in text for mark in plant.marks)
        shares = " | ".join(f"{held[kind] / needed[kind]:.3f}" if needed[kind] else "" for kind in KINDS)
        print(f"| {name} | {shares} | {bill.ratio:.3f} | {invalid} | {over} |", flush=True)


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--budget", type=int, default=16_000)
    parser.add_argument("--repeats", type=int, default=2, help="plantings of each run")
    parser.add_argument("--seed", type=int, default=0)
    asyncio.run(main(parser.parse_args()))
