"""The bill of recorded agent runs, and whether every forwarded sequence is one a strict provider accepts."""

import asyncio
import json

from benchmarks.common import arguments, dialogue, offline, records
from gateway.evaluation.measures import Bill
from tests.support.rules import chat_problem

RUNS = [("agent", 16_000), ("agent", 4000), ("sliding", 16_000), ("layered", 16_000), ("auto", None)]


async def main(data):
    print("| Data | Mode | Budget | Tokens sent | Bill | Requests | Invalid | Task lost |\n|" + "---|" * 8)
    for path in sorted((data / "agents").glob("*.jsonl")):
        for mode, budget in RUNS:
            gateway, bill, invalid, lost = offline(), Bill(), 0, 0
            for record in records(path):
                task = next(message["content"] for message in record["messages"] if message["role"] == "user")
                async for rewrite in bill.replay(gateway, dialogue(record), mode, budget):
                    prompt = rewrite.prompt
                    if prompt.rewritten and not chat_problem(json.loads(prompt.request.envelope.body)["messages"]):
                        invalid += chat_problem(json.loads(prompt.body())["messages"]) is not None
                    conversation = prompt.request.conversation
                    if mode == "agent" or (conversation.results and conversation.turn_of(conversation.results[0]) < 2):
                        lost += not any(task in message.text for message in prompt.messages())
            sent = bill.forwarded.tokens / bill.untouched.tokens
            figures = f"{sent:.2f} | {bill.ratio:.3f} | {bill.requests} | {invalid} | {lost}"
            print(f"| {path.stem} | `{mode}` | {budget or 'none'} | {figures} |", flush=True)


if __name__ == "__main__":
    asyncio.run(main(arguments(__doc__).parse_args().data))
