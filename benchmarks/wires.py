"""Replays the agent runs through all three APIs: every sequence must be valid, and the bill that of the chat form."""

import asyncio
import json
import re

from benchmarks.common import arguments, dialogue, offline, records
from gateway.evaluation.measures import Bill, Dialogue
from middleware.codec import loads
from middleware.wire import MESSAGES, RESPONSES
from tests.support import anthropic
from tests.support.blocks import as_request, in_parallel
from tests.support.items import as_items, as_tools
from tests.support.rules import responses_problem

SETUPS = [("auto", None), ("agent", None), ("agent", 16000), ("agent", 8000), ("sliding", 8000), ("layered", 8000)]
PROBLEMS = {RESPONSES: lambda body: responses_problem(body["input"]), MESSAGES: anthropic.problem}


async def replay(dialogues, mode, budget):
    """The bill, and how many forwarded sequences were invalid."""
    bill, gateway, invalid = Bill(), offline(), 0
    for run in dialogues:
        async for rewrite in bill.replay(gateway, run, mode, budget):
            invalid += run.wire in PROBLEMS and PROBLEMS[run.wire](loads(rewrite.prompt.body())) is not None
    return bill, invalid


def with_native_calls(messages):
    """A run whose commands are bash blocks in text, as calls and results."""
    if any(message.get("tool_calls") for message in messages):
        return messages
    made = list(messages)
    for index, message in enumerate(messages[:-1]):
        if message["role"] == "assistant" and (found := re.search(r"(?s)```bash\n(.*?)```", message["content"])):
            function = {"name": "bash", "arguments": json.dumps({"command": found[1]}, ensure_ascii=False)}
            call = {"id": f"call_{index}", "type": "function", "function": function}
            made[index] = {**message, "content": message["content"][: found.start()].strip(), "tool_calls": [call]}
            made[index + 1] = {"role": "tool", "tool_call_id": call["id"], "content": messages[index + 1]["content"]}
    return made


def to_responses(run, reasoning):
    fields = {"tools": as_tools(run.fields["tools"])} if run.fields else {}
    return Dialogue(run.id, as_items(run.messages, reasoning), fields, RESPONSES)


def to_messages(run, reasoning):
    fields = as_request(run.messages, run.fields.get("tools"), reasoning)
    return Dialogue(run.id, fields.pop("messages"), fields, MESSAGES)


async def main(given):
    convert = {"responses": to_responses, "messages": to_messages}[given.api]
    print(f"{'file':16}{'mode':9}{'budget':>7}{'requests':>10}{'chat':>11}{given.api:>11}{'change':>8}{'invalid':>9}")
    for path in sorted((given.data / "agents").glob("*.jsonl")):
        runs = [dialogue(record) for record in records(path)]
        if given.parallel:
            runs = [Dialogue(run.id, in_parallel(with_native_calls(run.messages)), run.fields) for run in runs]
        for mode, budget in SETUPS:
            chat, _ = await replay(runs, mode, budget)
            other, invalid = await replay([convert(run, False) for run in runs], mode, budget)
            # Reasoning takes room, so this pass checks only the sequences.
            invalid += (await replay([convert(run, True) for run in runs], mode, budget))[1]
            bills = f"{chat.cost:11,.0f}{other.cost:11,.0f}{other.cost / chat.cost - 1:+8.1%}"
            print(f"{path.stem:16}{mode:9}{budget or '-':>7}{other.requests:10}{bills}{invalid:9}", flush=True)


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("api", choices=["responses", "messages"])
    parser.add_argument("--parallel", action="store_true", help="make up to three neighbouring calls at once")
    asyncio.run(main(parser.parse_args()))
