"""Evidence that `layered` recalls at 4,000 tokens: by words alone, and with a local embedding model."""

import asyncio

from benchmarks.common import arguments, dialogue, offline, records
from gateway.evaluation.measures import share_present


async def evidence(conversations, **settings):
    gateway, shares = offline(**settings), []
    for record in conversations:
        replayed = dialogue(record)
        for question in record["questions"]:
            call = gateway.call("layered", 4000, tenant=replayed.id)
            body = replayed.body(appended=[{"role": "user", "content": question["question"]}])
            rewrite, _ = await gateway.rewrite(call, body)
            assert not any("words alone" in warning for warning in call.warnings), call.warnings
            wanted = [record["messages"][index]["content"] for index in question["evidence"]]
            shares.append(share_present(wanted, rewrite.prompt))
    return sum(shares) / len(shares)


async def main():
    parser = arguments(__doc__)
    parser.add_argument("--model", default="Xenova/all-MiniLM-L6-v2")
    parser.add_argument("--sets", nargs="+", default=["locomo"], help="memdaily needs a model that knows Chinese")
    given = parser.parse_args()
    for name in given.sets:
        conversations = records(given.data / f"memory/{name}.jsonl")
        lexical = await evidence(conversations)
        hybrid = await evidence(conversations, knowledge={"embedding": {"model": given.model, "local": True}})
        print(f"{name}: lexical {lexical:.3f}, hybrid {hybrid:.3f}", flush=True)


if __name__ == "__main__":
    asyncio.run(main())
