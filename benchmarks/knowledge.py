"""How often `rag` forwards a right passage: by words alone, and with --model also by meaning."""

import asyncio
import json
import tempfile
from pathlib import Path

from benchmarks.common import SETTINGS, SYSTEM, arguments, records
from gateway.cli import kb_commands
from gateway.config import build_config
from gateway.engine.offline import Offline
from gateway.engine.services import open_database

TARGETS = {"cmrc2018": 0.97, "xquad_en": 0.97, "xquad_zh": 0.97, "mtrag_un": 0.92, "kdconv": 0.82}
#: Questions in the same language that a set's documents do not answer.
UNRELATED = {"cmrc2018": "xquad_zh", "xquad_en": "mtrag_un", "xquad_zh": "cmrc2018", "mtrag_un": "xquad_en"}
UNRELATED["kdconv"] = "xquad_zh"


async def forwarded(offline, name, messages):
    """The ids of the documents in the prompt, and the references' text."""
    call = offline.call("rag")
    call.collections = (name,)
    body = json.dumps({"model": "gpt-4o", "messages": [SYSTEM, *messages]}).encode()
    rewrite, _ = await offline.rewrite(call, body)
    assert not call.warnings, call.warnings
    sent = json.loads(rewrite.prompt.body())["messages"][-1]["content"]
    references = sent.removesuffix(messages[-1]["content"])
    sources = [source["source"] for source in rewrite.decisions["passages"].get("sources", ())]
    assert all(source in references for source in sources)
    return [source.partition("#")[2] for source in sources], references


async def measure(data, name, config):
    report = await kb_commands.add(config, [data / f"kb/{name}.docs.jsonl"], name, None, False)
    assert not (report.failed or report.embedding_error), report
    questions = records(data / f"kb/{name}.questions.jsonl")
    unrelated = records(data / f"kb/{UNRELATED[name]}.questions.jsonl")[:150]
    right = first = answered = count = quiet = 0
    async with open_database(config) as database:
        offline = Offline(config, database=database)
        for question in questions:
            documents, text = await forwarded(offline, name, question["messages"])
            right += any(document in question["docs"] for document in documents)
            first += any(document in question["docs"] for document in documents[:1])
            answered += any(answer in text for answer in question["answers"])
            count += len(documents)
        for question in unrelated:
            quiet += not (await forwarded(offline, name, question["messages"][-1:]))[0]
    shares = [value / len(questions) for value in (right, first, answered, count)]
    row = "".join(f"{value:>10.3f}" for value in (*shares, quiet / len(unrelated)))
    print(f"{name:<10}{TARGETS[name]:>8}{row}", flush=True)
    return shares[0] >= TARGETS[name]


async def main():
    parser = arguments(__doc__)
    parser.add_argument("--model", help="a local embedding model, such as Xenova/all-MiniLM-L6-v2")
    parser.add_argument("--db", help="an empty PostgreSQL database; by default, a temporary SQLite file")
    parser.add_argument("--sets", nargs="+", default=list(TARGETS), choices=list(TARGETS))
    given = parser.parse_args()
    knowledge = {"embedding": {"model": given.model, "local": True}} if given.model else {}
    print("right: a passage of a right document; verbatim: the answer's text; quiet: nothing for an unrelated question")
    headings = ("right", "first", "verbatim", "passages", "quiet")
    print(f"{'':<10}{'target':>8}" + "".join(f"{heading:>10}" for heading in headings))
    with tempfile.TemporaryDirectory() as folder:
        config = build_config({**SETTINGS, "db": given.db or str(Path(folder, "kb.db")), "knowledge": knowledge})
        met = [await measure(given.data, name, config) for name in given.sets]
    raise SystemExit(not all(met))


if __name__ == "__main__":
    asyncio.run(main())
