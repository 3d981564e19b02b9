"""The bill of recorded agent runs, and whether every forwarded sequence is one a strict provider accepts."""

import asyncio
import json

from benchmarks.common import arguments, dialogue, offline, records
from gateway.evaluation.measures import Bill
from tests.support.rules import chat_problem

RUNS = [("agent", 16_000), ("agent", 4000), ("sliding", 16_000), ("layered", 16_000), ("auto", None)]


async def main(data):
    print(
        "| Data | Mode | Budget | Tokens sent | Bill | Dearest run | Requests | Invalid | Task lost |\n|" + "---|" * 9
    )
    for path in sorted((data / "agents").glob("*.jsonl")):
        for mode, budget in RUNS:
            gateway, bill, invalid, lost, dearest = offline(), Bill(), 0, 0, 0
            for record in records(path):
                task = next(message["content"] for message in record["messages"] if message["role"] == "user")
                cost, untouched = bill.cost, bill.untouched.cost
                async for rewrite in bill.replay(gateway, dialogue(record), mode, budget):
                    prompt = rewrite.prompt
                    if prompt.rewritten and not chat_problem(json.loads(prompt.request.envelope.body)["messages"]):
                        invalid += chat_problem(json.loads(prompt.body())["messages"]) is not None
                    conversation = prompt.request.conversation
                    if mode == "agent" or (conversation.results and conversation.turn_of(conversation.results[0]) < 2):
                        lost += not any(task in message.text for message in prompt.messages())
                dearest = max(dearest, (bill.cost - cost) / (bill.untouched.cost - untouched))
            sent = bill.forwarded.tokens / bill.untouched.tokens
            figures = f"{sent:.2f} | {bill.ratio:.3f} | {dearest:.3f} | {bill.requests} | {invalid} | {lost}"
            print(f"| {path.stem} | `{mode}` | {budget or 'none'} | {figures} |", flush=True)


if __name__ == "__main__":
    asyncio.run(main(arguments(__doc__).parse_args().data))
