"""Memory across conversations: evidence, tokens added, and CPU.

Each conversation of a set is sent as many short ones of one user, and each question opens a new one.
Defaults are tuned on the conversations at even places of each set. Those at odd places are held out.
"""

import asyncio
import random
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import fmean

from benchmarks.common import SETTINGS, SYSTEM, arguments
from benchmarks.memory import WORDINGS, conversations_of, needed
from gateway.background import Tasks
from gateway.config import build_config
from gateway.engine.offline import Offline
from gateway.engine.services import open_database
from gateway.evaluation.measures import Dialogue, share_present
from gateway.memory.users import Users

MESSAGES, BUDGET = 16, 4000
LAYERS = ("user", "user_recall")


async def send(gateway, user, body):
    call = gateway.call(budget=BUDGET)
    call.user_id = user
    rewrite, _ = await gateway.rewrite(call, body)
    assert not any("memory could not" in warning or "failed" in warning for warning in call.warnings), call.warnings
    assert rewrite.prompt.tokens <= BUDGET or rewrite.prompt.warnings
    return rewrite.prompt


async def measure(gateway, conversations):
    found, rng = defaultdict(list), random.Random(0)

    def note_added(when, prompt):
        for layer in LAYERS:
            found[when, layer].append(sum(block.tokens for block in prompt.blocks if block.layer == layer))

    for record in conversations:
        messages = record["messages"]
        for start in range(0, len(messages), MESSAGES):
            piece = Dialogue(record["id"], [SYSTEM, *messages[start : start + MESSAGES]])
            for end in piece.request_ends():
                note_added("turn", await send(gateway, record["id"], piece.body(end)))
        for wording in (None, "preamble"):
            for question in record["questions"]:
                if texts := needed(record, question):
                    said = WORDINGS[wording](rng, question["question"]) if wording else question["question"]
                    body = Dialogue("", [SYSTEM, {"role": "user", "content": said}]).body()
                    prompt = await send(gateway, record["id"], body)
                    found[wording or "evidence"].append(share_present(texts, prompt))
                    note_added("question", prompt)
    columns = [f"{fmean(found[name]):.3f}" for name in ("evidence", "preamble")]
    return columns + [" + ".join(f"{fmean(found[when, at]):.0f}" for at in LAYERS) for when in ("turn", "question")]


async def main(given):
    print("| Data | Half | Evidence | With a preamble | Opening + recall, a turn | A question |\n|" + "---|" * 6)
    for name in given.only or ("beam", "prefeval", "locomo", "memdaily"):
        for half in given.half or ("tuned", "held-out"):
            with tempfile.TemporaryDirectory() as folder:
                config = build_config({**SETTINGS, "db": str(Path(folder) / "users.db")})
                async with open_database(config) as database:
                    conversations = conversations_of(given.data, name)[half == "held-out" :: 2][: given.count]
                    columns = await measure(Offline(config, users=Users(database, Tasks())), conversations)
            print(f"| {name} | {half} | {' | '.join(columns)} |", flush=True)


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--only", action="append", help="a set, such as beam")
    parser.add_argument("--half", action="append", choices=("tuned", "held-out"))
    parser.add_argument("--count", type=int, default=10, help="conversations of each half")
    asyncio.run(main(parser.parse_args()))
