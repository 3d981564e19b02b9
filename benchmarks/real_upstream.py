"""A conversation that outgrows a real server's window, through the gateway with the openai client.

Start a llama.cpp server first, and give its address. Replies are the recorded ones, so that runs compare.
"""

import json
import sqlite3
import statistics
import tempfile
import time
from contextlib import closing
from pathlib import Path

import openai

from benchmarks import processes
from benchmarks.common import SYSTEM, arguments, records

MODES = {"sliding": "Cut rarely", "every_turn": "Slides every turn", "summary": "Summary", "layered": "Record"}
SETTINGS = {
    "modes": {"every_turn": {"layers": {"recent": {"exact": True}}}},
    "summary": {"request": {"repeat_penalty": 1.3}},  # a tiny model loops without it
}


def converse(client, mode, messages):
    """Every other request is streamed."""
    opening = {**SYSTEM, "content": f"{mode}. {SYSTEM['content']}"}
    for turn, end in enumerate(range(1, len(messages), 2)):
        request = {"model": "local", "messages": [opening, *messages[:end]], "max_tokens": 4}
        headers = {"X-Context-Mode": mode}
        answer = client.chat.completions.create(**request, stream=bool(turn % 2), extra_headers=headers)
        assert list(answer) if turn % 2 else answer.choices


def hit_rates(rows):
    prompt = sum(row["prompt_tokens"] for row in rows) or 1
    real, predicted = (sum(row[c] for row in rows) / prompt for c in ("cached_tokens", "predicted_cached_tokens"))
    return f"{real:.3f} | {predicted:.3f}"


def report(db, modes):
    print(
        "| Window | Requests | Errors | Cache hit rate | Predicted | At cuts | Predicted | First token, median | Mean |"
    )
    print("|" + "---|" * 9)
    with closing(sqlite3.connect(db)) as connection:
        connection.row_factory = sqlite3.Row
        for mode in modes:
            rows = connection.execute("SELECT * FROM logs WHERE mode = ?", [mode]).fetchall()
            past = [row for row in rows if row["tokens_after"] < row["tokens_before"] and row["status"] == 200]
            cuts = [row for row in past if row["miss_cause"] == "planned cut"]
            waits = [row["ttft_ms"] for row in past if row["streamed"]]
            errors = sum(row["status"] != 200 for row in rows)
            times = f"{statistics.median(waits):.0f} ms | {statistics.mean(waits):.0f} ms"
            print(f"| {MODES[mode]} | {len(rows)} | {errors} | {hit_rates(past)} | {hit_rates(cuts)} | {times} |")
        for row in connection.execute("SELECT error, count(*) FROM model_calls GROUP BY 1"):
            print(f"Summary calls: {row[1]} {row[0] or 'succeeded'}")
        print("Longest history:", connection.execute("SELECT max(tokens_before) FROM logs").fetchone()[0], "tokens")


def main(given):
    messages = records(given.data / "memory" / f"{given.set}.jsonl")[0]["messages"][: 2 * given.turns]
    modes = given.mode or MODES
    with tempfile.TemporaryDirectory() as folder:
        db, settings = Path(folder) / "log.db", Path(folder) / "settings.yaml"
        settings.write_text(json.dumps(SETTINGS))
        with processes.gateway(given.server, db, "--config", settings) as gateway:
            client = openai.OpenAI(base_url=f"{gateway.url}/v1", api_key="none", max_retries=0)
            for mode in modes:
                converse(client, mode, messages)
            time.sleep(1)
        report(db, modes)


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("server", help="such as http://127.0.0.1:8081")
    parser.add_argument("--turns", type=int, default=70)
    parser.add_argument("--set", default="locomo")
    parser.add_argument("--mode", action="append", choices=MODES)
    main(parser.parse_args())
