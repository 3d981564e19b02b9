"""With a collection and no mode header: how often a question gets its passage, and small talk gets any.

The weights in middleware/retrieval/relevance.py were fitted on even-numbered messages, so the odd ones are the test.
"""

import asyncio
import json
import tempfile
from pathlib import Path

import yaml

from benchmarks.common import SETTINGS, SYSTEM, arguments, records
from gateway.cli import kb_commands
from gateway.config import build_config
from gateway.engine.offline import Offline
from gateway.engine.services import open_database

SHOP = yaml.safe_load(Path(__file__).with_name("knowledge_shop.yaml").read_text(encoding="utf-8"))
LANGUAGES = {"xquad_en": "en", "cmrc2018": "zh", "mtrag_un": "en", "kdconv": "zh", "shop_en": "en", "shop_zh": "zh"}
QUESTIONS, SMALL_TALK = 0.90, 0.05
HAVE_TARGETS = ("xquad_en", "cmrc2018")


def user(text):
    return {"role": "user", "content": text}


def shop(language, folder):
    """Its documents' file, and its questions."""
    sections, path = SHOP[language]["sections"], Path(folder, f"shop_{language}.jsonl")
    path.write_text("\n".join(json.dumps({"id": n, "title": s[0], "text": s[1]}) for n, s in enumerate(sections)))
    return path, [([user(text)], [str(n)]) for n, section in enumerate(sections) for text in section[2:]]


def small_talk(data, language, asked, step):
    """By name, conversations whose last message needs no passage."""
    greetings = [[user(text)] for text in SHOP[language]["greetings"]]
    after = [[*asked[n % len(asked)], {"role": "assistant", "content": "It is."}, *g] for n, g in enumerate(greetings)]
    found = {"greetings": greetings, "greetings after a question": after}
    if language == "en":
        chats = [dialogue["messages"] for dialogue in records(data / "topics/tiage.jsonl")]
        turns = [chat[: n + 1] for chat in chats for n, message in enumerate(chat) if message["role"] == "user"]
        found |= {"tiage": [turn[-1:] for turn in turns[::step]], "tiage with history": turns[::step]}
    return found


async def documents_sent(offline, mode, collection, messages):
    call = offline.call(mode)
    call.collections = (collection,)
    rewrite, _ = await offline.rewrite(call, json.dumps({"model": "gpt-4o", "messages": [SYSTEM, *messages]}).encode())
    return [source["source"].partition("#")[2] for source in rewrite.decisions["passages"].get("sources", ())]


def report(label, outcomes):
    even, odd = (sum(half) / len(half) for half in (outcomes[::2], outcomes[1::2]))
    print(f"{label:<48}{len(outcomes):>6}{even:>8.3f}{odd:>8.3f}", flush=True)
    return odd


async def main():
    parser = arguments(__doc__)
    parser.add_argument("--sets", nargs="+", default=list(LANGUAGES), choices=list(LANGUAGES))
    parser.add_argument("--multilingual", action="store_true", help="add the documents with this flag")
    parser.add_argument("--step", type=int, default=1, help="take one in this many of tiage's messages; an odd number")
    given, met = parser.parse_args(), True
    print(f"{'':<48}{'count':>6}{'even':>8}{'odd':>8}")
    with tempfile.TemporaryDirectory() as folder:
        config = build_config({**SETTINGS, "db": str(Path(folder, "kb.db"))})

        def questions(name):
            return [(each["messages"], each["docs"]) for each in records(given.data / f"kb/{name}.questions.jsonl")]

        for name in given.sets:
            is_shop = name.startswith("shop")
            path, asked = (
                shop(name[-2:], folder) if is_shop else (given.data / f"kb/{name}.docs.jsonl", questions(name))
            )
            await kb_commands.add(config, [path], name, None, False, multilingual=given.multilingual)
            runs = [("its questions", None, asked)]
            if name == "xquad_en":
                chinese = [(chat, [doc.replace("zh", "en") for doc in docs]) for chat, docs in questions("xquad_zh")]
                runs += [("Chinese questions", None, chinese), ("Chinese questions in rag", "rag", chinese)]
            async with open_database(config) as database:
                offline = Offline(config, database=database)
                for label, mode, cases in runs:
                    sent = [(await documents_sent(offline, mode, name, chat), docs) for chat, docs in cases]
                    share = report(f"{name}: {label}, right", [bool(set(found) & set(docs)) for found, docs in sent])
                    met &= share >= QUESTIONS or cases is not asked or name not in HAVE_TARGETS
                for label, chats in small_talk(given.data, LANGUAGES[name], [a[0] for a in asked], given.step).items():
                    outcomes = [bool(await documents_sent(offline, None, name, chat)) for chat in chats]
                    met &= report(f"{name}: {label}, any", outcomes) <= SMALL_TALK or name not in HAVE_TARGETS
    raise SystemExit(not met)


if __name__ == "__main__":
    asyncio.run(main())
