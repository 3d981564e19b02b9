"""Bill and evidence on long chats. The summariser is a mock that returns 400 useless tokens."""

import asyncio
import re

from benchmarks.common import arguments, dialogue, offline, records
from gateway.evaluation.measures import Bill, share_present


def joined(conversations):
    messages, questions = [], []
    for record in conversations:
        shift = len(messages)
        questions += [{**q, "evidence": [index + shift for index in q["evidence"]]} for q in record["questions"]]
        messages += record["messages"]
    return [{"id": "joined", "messages": messages, "questions": questions}]


async def measure(conversations, mode, budget, **settings):
    """The bill, and the evidence with and without question marks."""
    gateway, bill = offline(**settings), Bill()
    shares = {True: [], False: []}
    for record in conversations:
        replayed = dialogue(record)
        await bill.add(gateway, replayed, mode, budget)
        for question in record["questions"]:
            evidence = [record["messages"][index]["content"] for index in question["evidence"]]
            for marks, kept in shares.items():
                text = question["question"] if marks else re.sub("[?？]", "", question["question"])
                body = replayed.body(appended=[{"role": "user", "content": text}])
                rewrite, _ = await gateway.rewrite(gateway.call(mode, budget, tenant=replayed.id), body)
                assert budget is None or rewrite.prompt.tokens <= budget
                kept.append(share_present(evidence, rewrite.prompt))
    return bill, *(sum(kept) / len(kept) for kept in shares.values())


async def main(data, only):
    sets = {name: records(data / "memory" / f"{name}.jsonl") for name in ("locomo", "memdaily")}
    sets["joined"] = joined(sets["locomo"])
    print("| Data | Mode | Budget | Tokens sent | Bill | Evidence | Without question marks |\n|" + "---|" * 7)
    runs = [("sliding", 4000), ("summary", 4000), ("layered", 4000), ("auto", 4000), ("auto", None)]
    for name, conversations in sets.items():
        for mode, budget in (run for run in runs if not only or run[0] in only):
            bill, marked, unmarked = await measure(conversations, mode, budget)
            sent = bill.forwarded.tokens / bill.untouched.tokens
            figures = f"{sent:.2f} | {bill.ratio:.3f} | {marked:.3f} | {unmarked:.3f}"
            print(f"| {name} | `{mode}` | {budget or 'none'} | {figures} |", flush=True)


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--mode", action="append")
    given = parser.parse_args()
    asyncio.run(main(given.data, given.mode))
