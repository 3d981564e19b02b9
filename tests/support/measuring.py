"""Runs the measuring commands as a user does, and makes cases for them."""

import asyncio
import json
import sys
from typing import NamedTuple

import pytest

from gateway.cli import main
from tests.support.conversations import assistant, chat, system, user

CODE = "My locker code is ZK-48213."


class Outcome(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code in (0, 1), self.err
        return json.loads(self.out)

    @property
    def modes(self):
        return {row["mode"]: row for row in self.json["modes"]}


@pytest.fixture
def command(tmp_path, monkeypatch, capsys, upstream):
    """`await command("eval", ...)`, in an empty folder, with the mock as the only upstream."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CONTEXT_GATEWAY_UPSTREAM", upstream.url)

    def exit_code():
        with pytest.raises(SystemExit) as exit:
            main()
        return exit.value.code or 0

    async def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["context-gateway", *map(str, arguments)])
        capsys.readouterr()
        return Outcome(await asyncio.to_thread(exit_code), *capsys.readouterr())

    return run


def write_lines(path, records):
    path.write_text("".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records), encoding="utf-8")
    return path


def locker_case(turns=40, seed=0, **labels):
    """A fact, and then enough talk to push it out of a small window."""
    messages = [system(), user(CODE), assistant("Noted."), *chat(turns, seed=seed)]
    asked = {"question": "What is my locker code?", "evidence": [1], "points": ["ZK-48213"]}
    return {"id": f"locker-{seed}", "messages": messages, **asked, **labels}
