"""Replays the agent runs through both APIs: the Responses sequences must be valid, and the bill the same."""

import asyncio

from benchmarks.common import arguments, dialogue, offline, records
from gateway.evaluation.measures import Bill, Dialogue
from middleware.wire import RESPONSES
from tests.support.items import as_items, as_tools
from tests.support.rules import responses_problem

SETUPS = [("auto", None), ("agent", None), ("agent", 8000), ("sliding", 8000), ("layered", 8000)]


async def replay(dialogues, mode, budget):
    """The bill, and how many forwarded Responses sequences were invalid."""
    bill, gateway, invalid = Bill(), offline(), 0
    for run in dialogues:
        async for rewrite in bill.replay(gateway, run, mode, budget):
            if run.wire is RESPONSES:
                invalid += responses_problem([message.data() for message in rewrite.prompt.messages()]) is not None
    return bill, invalid


def converted(run, reasoning):
    fields = {"tools": as_tools(run.fields["tools"])} if run.fields else {}
    return Dialogue(run.id, as_items(run.messages, reasoning), fields, RESPONSES)


async def main(data):
    print(f"{'file':16}{'mode':9}{'budget':>7}{'requests':>10}{'chat':>11}{'responses':>11}{'change':>8}{'invalid':>9}")
    for path in sorted((data / "agents").glob("*.jsonl")):
        runs = [dialogue(record) for record in records(path)]
        for mode, budget in SETUPS:
            chat, _ = await replay(runs, mode, budget)
            items, invalid = await replay([converted(run, False) for run in runs], mode, budget)
            # Reasoning items take room, so this pass checks only the sequences.
            invalid += (await replay([converted(run, True) for run in runs], mode, budget))[1]
            bills = f"{chat.cost:11,.0f}{items.cost:11,.0f}{items.cost / chat.cost - 1:+8.1%}"
            print(f"{path.stem:16}{mode:9}{budget or '-':>7}{items.requests:10}{bills}{invalid:9}", flush=True)


if __name__ == "__main__":
    asyncio.run(main(arguments(__doc__).parse_args().data))
