"""The server's CPU for a request of a user with a small memory and of one with a large one.

The memories are the user messages of the sets, and the requests are conversations of eight turns that they lack.
"""

import json
import tempfile
import time
import urllib.request
from itertools import cycle, islice
from pathlib import Path

from benchmarks import processes
from benchmarks.common import SYSTEM, arguments, records

SIZES = (200, 20_000)
TURNS, CONVERSATIONS, AT_ONCE = 8, 12, 1000


def post(url, user, messages, budget=4000):
    headers = {"Content-Type": "application/json", "X-Context-Budget": str(budget)}
    body = json.dumps({"model": "gpt-4o", "messages": [SYSTEM, *messages]}).encode()
    request = urllib.request.Request(f"{url}/v1/chat/completions", body, headers | {"X-Context-User": user})
    with urllib.request.urlopen(request) as response:
        return response.headers.get("X-Context-Warning", "")


def history(texts):
    reply = {"role": "assistant", "content": "A short answer."}
    return [message for text in texts for message in ({"role": "user", "content": text}, reply)][:-1]


def until_read(url, user):
    started = time.perf_counter()
    while "memory" in post(url, user, history([f"What do you know of me at {started}?"])):
        pass
    return time.perf_counter() - started


def main(given):
    sets = [records(given.data / "memory" / f"{name}.jsonl") for name in ("beam", "prefeval", "locomo", "beam_long")]
    said = [m["content"] for chats in sets for chat in chats for m in chat["messages"] if m["role"] == "user"]
    asked, remembered = said[: TURNS * CONVERSATIONS], said[TURNS * CONVERSATIONS :]
    with tempfile.TemporaryDirectory() as folder, processes.mock_upstream() as upstream:
        db, spent = Path(folder) / "users.db", dict.fromkeys(SIZES, 0.0)
        with processes.gateway(upstream.url, db, "--mode", "sliding") as gateway:
            for size in SIZES:
                texts = [f"{text} (note {number})" for number, text in enumerate(islice(cycle(remembered), size))]
                for start in range(0, size, AT_ONCE):
                    post(gateway.url, str(size), history(texts[start : start + AT_ONCE]))
                    until_read(gateway.url, str(size))
        with processes.gateway(upstream.url, db) as gateway:
            cold = {}
            for size in SIZES:
                before = gateway.megabytes()
                cold[size] = f"{until_read(gateway.url, str(size)):.1f} s, {gateway.megabytes() - before:.0f} MB"
            for number, start in enumerate(range(0, len(asked), TURNS)):
                for size in SIZES[:: -1 if number % 2 else 1]:  # the first to send a text pays for counting it
                    time.sleep(0.6)  # the log's writer finishes
                    before = gateway.cpu_seconds()
                    for end in range(start + 1, start + TURNS + 1):
                        assert "memory could not" not in post(gateway.url, str(size), history(asked[start:end]))
                    time.sleep(0.6)
                    spent[size] += gateway.cpu_seconds() - before
    print("| Remembered messages | CPU ms a request | Ratio | First read by a process |\n|" + "---|" * 4)
    for size, seconds in spent.items():
        print(f"| {size:,} | {1000 * seconds / len(asked):.1f} | {seconds / spent[SIZES[0]]:.2f} | {cold[size]} |")


if __name__ == "__main__":
    main(arguments(__doc__).parse_args())
