"""Drives real Codex, opencode and Qwen Code through the gateway, against a scripted model on loopback.

The clients run commands with no sandbox and try to reach their makers, so this starts itself again in a network
namespace that has only loopback. It needs Linux, and `unshare`, `ip`, `rg` and the clients on PATH.
"""

import argparse
import asyncio
import json
import os
import socket
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from benchmarks import processes
from benchmarks.agent_clients.clients import CLIENTS
from benchmarks.agent_clients.job import Step, Task, build_project, tasks
from benchmarks.agent_clients.model import Model
from tests.support.upstream import Upstream

_TASK_SECONDS = 400
_LEAST_STEPS = 60


def isolate():
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
        os.execvp("unshare", ["unshare", "--net", *as_root, sys.executable, "-m", __package__, *sys.argv[1:]])
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)


async def run_task(client, model, task, first, environment):
    model.begin(task)
    with (client.home / "output.txt").open("ab") as output:
        process = await asyncio.create_subprocess_exec(
            *client.command(task.prompt, first),
            cwd=client.project,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
        try:
            await asyncio.wait_for(process.wait(), _TASK_SECONDS)
        except TimeoutError:
            process.kill()
    if process.returncode != 0 or not model.finished:
        model.problems.append(f"{task.prompt!r} did not finish; see {client.home / 'output.txt'}")


async def drive(kind, folder):
    """The model with its tallies, and the gateway's log."""
    upstream, db, settings = await Upstream().start(), folder / "gateway.db", folder / "settings.yaml"
    (folder / "home").mkdir(parents=True)
    settings.write_text(json.dumps({"models": {kind.model: {"window": 400_000}}}))
    with processes.gateway(upstream.url.removesuffix("/v1"), db, "--config", settings) as gateway:
        client = kind(folder / "home", folder / "project", gateway.url)
        model = Model(client)
        upstream.on_chat = model.answer
        build_project(client.project, client.skills)
        environment = {"PATH": os.environ["PATH"], "HOME": str(client.home), "OPENAI_API_KEY": "none"}
        environment |= client.configure()
        for number, task in enumerate(tasks()):
            await run_task(client, model, task, number == 0, environment)
        model.provoke_compaction()
        await run_task(client, model, Task("Check once more.", [Step(("shell", "ls"))] * 2), False, environment)
    await upstream.stop()
    with closing(sqlite3.connect(db)) as log:
        log.row_factory = sqlite3.Row
        return model, log.execute("SELECT * FROM logs ORDER BY request_id").fetchall()


def faults(model, rows):
    yield from dict.fromkeys(model.problems)
    if model.steps < _LEAST_STEPS:
        yield f"only {model.steps} steps were taken"
    for kind, needed in model.needed.items():
        if model.held[kind] < needed:
            yield f"{kind}: in {model.held[kind]} of {needed} prompts"
    compactions = [row for row in rows if "compaction" in (row["reason"] or "")]
    if not model.compactions:
        yield "the client never compacted"
    elif len(compactions) != len(model.compactions) or any(
        r["tokens_after"] != r["tokens_before"] for r in compactions
    ):
        yield "a compaction request was not passed whole"
    if over := [row for row in rows if row not in compactions and (row["tokens_after"] or 0) > model.client.budget]:
        yield f"{len(over)} prompts were over the budget"
    side = [row for row in rows if "side request" in (row["reason"] or "")]
    if len(side) < model.side_requests or any(row["conversation_id"] == row["session_id"] for row in side):
        yield "a side request is on the session's timeline"


async def main(names, folder):
    print("| Client | Budget | Steps | Longest history | Cuts | Needed and in the prompt | Faults |\n|" + "---|" * 7)
    failed = False
    for name in names:
        model, rows = await drive(CLIENTS[name], folder / name)
        found = list(faults(model, rows))
        failed = failed or bool(found)
        longest = max((row["tokens_before"] or 0 for row in rows), default=0)
        cuts = sum(row["miss_cause"] == "planned cut" for row in rows)
        held = f"{model.held.total()} of {model.needed.total()}"
        figures = f"{model.client.budget} | {model.steps} | {longest} | {cuts} | {held}"
        print(f"| {name} | {figures} | {'; '.join(found) or 'None'} |", flush=True)
    return failed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--client", action="append", choices=CLIENTS, help="by default, all")
    parser.add_argument("--keep", type=Path, help="a new folder for the clients' output and the gateway's log")
    options = parser.parse_args()
    isolate()
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(asyncio.run(main(options.client or CLIENTS, (options.keep or Path(scratch)).resolve())))
