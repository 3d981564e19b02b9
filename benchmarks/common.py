"""What the benchmarks share: the data folder, and settings that price a model as the reference bill does."""

import argparse
import json
from pathlib import Path

from gateway.config import build_config
from gateway.engine.offline import Offline
from gateway.evaluation.measures import Dialogue

#: 300 tokens.
SYSTEM = {
    "role": "system",
    "content": " ".join(["You are a careful assistant. Answer from the conversation."] * 27) + " Be brief.",
}
SETTINGS = {
    "upstream": "http://127.0.0.1:9/v1",  # never called
    "models": {"gpt-4o": {"prices": {"input": 1, "cache_read": 0.1, "output": 4}}},
}


def arguments(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder that holds memory/, agents/, kb/, tasks/ and topics/")
    return parser


def records(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").split("\n") if line]


def offline(**settings):
    return Offline(build_config({**SETTINGS, **settings}))


def dialogue(record):
    """Agent runs bring their own system prompt."""
    messages = record["messages"]
    opening = [] if messages[0]["role"] == "system" else [SYSTEM]
    return Dialogue(record["id"], [*opening, *messages], {"tools": record["tools"]} if record.get("tools") else {})
