"""`context-gateway` as its own process."""

import asyncio
import re
import subprocess
import sys
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import aiohttp

from tests.support.gateway import KEY

COMMAND = [sys.executable, "-m", "gateway"]
ROOT = Path(__file__).parents[2]


@dataclass
class Served:
    process: asyncio.subprocess.Process
    url: str
    http: aiohttp.ClientSession


@asynccontextmanager
async def served(upstream, db, *flags):
    arguments = ["serve", "--port", "0", "--upstream", upstream, "--db", db, *flags]
    process = await asyncio.create_subprocess_exec(*COMMAND, *arguments, stdout=subprocess.PIPE, cwd=ROOT)
    try:
        url = re.search(r"http://[\d.:]+", (await asyncio.wait_for(process.stdout.readline(), 60)).decode())[0]
        connector = aiohttp.TCPConnector(limit=0)
        async with aiohttp.ClientSession(url, headers={"Authorization": f"Bearer {KEY}"}, connector=connector) as http:
            yield Served(process, url, http)
    finally:
        with suppress(ProcessLookupError):
            process.terminate()
        await asyncio.wait_for(process.communicate(), 30)


async def run_command(*arguments, env=None):
    options = {"capture_output": True, "encoding": "utf-8", "cwd": ROOT, "env": env, "timeout": 120}
    return await asyncio.to_thread(subprocess.run, [*COMMAND, *map(str, arguments)], **options)
