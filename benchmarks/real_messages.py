"""A tool loop that outgrows a real server's window, through the gateway with the anthropic client.

Start a llama.cpp server first, and give its address. A tiny model calls no tool, so the calls are scripted, and each
follows the text that the model really wrote.
"""

import argparse
import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path

import anthropic

from benchmarks import processes
from tests.support.conversations import prose

TOOLS = [{"name": "read", "description": "Reads a file.", "input_schema": {"type": "object", "properties": {}}}]
RUNS = [("agent", False), ("agent", True), ("layered", True)]
_REPORT = """SELECT mode, streamed, count(*), sum(status != 200), max(tokens_before), max(prompt_tokens),
    round(1.0 * sum(cached_tokens) / sum(prompt_tokens), 3),
    round(1.0 * sum(predicted_cached_tokens) / sum(prompt_tokens), 3) FROM logs GROUP BY 1, 2"""


def loop(client, mode, streamed, steps):
    messages = [{"role": "user", "content": "Read every file, and tell me which one mentions a violin."}]
    request = {"model": "local", "max_tokens": 4, "tools": TOOLS, "system": f"Run {mode} {streamed}. Be brief."}
    request |= {"messages": messages, "extra_headers": {"X-Context-Mode": mode}}
    for step in range(steps):
        if streamed:
            with client.messages.stream(**request) as stream:
                reply = stream.get_final_message()
        else:
            reply = client.messages.create(**request)
        ids = [f"toolu_{step}_{n}" for n in range(2)]
        said = [{"type": "text", "text": block.text} for block in reply.content if block.text.strip()]
        calls = [{"type": "tool_use", "id": id, "name": "read", "input": {"path": f"{id}.txt"}} for id in ids]
        results = [{"type": "tool_result", "tool_use_id": id, "content": prose(40, id)} for id in ids]
        messages += [{"role": "assistant", "content": said + calls}, {"role": "user", "content": results}]
    del request["max_tokens"]
    return client.messages.count_tokens(**request).input_tokens


def main(given):
    with tempfile.TemporaryDirectory() as folder:
        db = Path(folder) / "log.db"
        with processes.gateway(given.server, db) as gateway:
            client = anthropic.Anthropic(base_url=gateway.url, api_key="none", max_retries=0)
            counts = [loop(client, mode, streamed, given.steps) for mode, streamed in RUNS]
            time.sleep(1)
        print("| Mode | Streamed | Requests | Errors | Longest history | Longest prompt | Cache hit rate | Predicted |")
        with closing(sqlite3.connect(db)) as connection:
            for row in connection.execute(_REPORT):
                print(f"| {' | '.join(map(str, row))} |")
            for row in connection.execute("SELECT error, count(*) FROM model_calls GROUP BY 1"):
                print(f"Summary calls: {row[1]} {row[0] or 'succeeded'}")
            for row in connection.execute("SELECT warning, count(*) FROM logs WHERE warning > '' GROUP BY 1"):
                print(f"Warned {row[1]} times: {row[0]}")
        print("count_tokens at the end of each run:", counts)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("server", help="such as http://127.0.0.1:8081")
    parser.add_argument("--steps", type=int, default=30)
    main(parser.parse_args())
