"""The examples of docs/users.md and docs/tasks.md, run as they are written."""

import asyncio
import json
import re

import pytest
import yaml

from tests.support.gateway import KEY
from tests.support.memory import block
from tests.support.process import ROOT
from tests.support.users import remembered


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(encoding="utf-8"), re.DOTALL)


@pytest.fixture
def run(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    names = {}
    yield lambda gateway, code: asyncio.to_thread(exec, code.replace("http://127.0.0.1:8400", gateway.url), names)
    names["client"].close()
    names["app"].close()


async def test_the_examples_about_users(gateway, upstream, run):
    memory, editing, history, summary = examples("users.md", "python")
    await run(gateway, memory)
    assert "shellfish" in block(upstream.last, "user")
    await run(gateway, editing)
    assert ("peanuts" in upstream.last.text, "shellfish" in upstream.last.text) == (True, False)
    assert await remembered(gateway, "user-42") == []
    await run(gateway, history)
    assert [message["content"] for message in upstream.last.messages][:2] == ["My order is A-1042.", "OK."]
    await run(gateway, summary)
    assert "A refund was agreed." in block(upstream.last, "summary")


async def test_the_example_about_tasks(start, upstream, run, capsys):
    updates = iter([{"status": "active", "slots": {"time": "7pm", "people": 4}}, {"status": "done"}])
    upstream.on_own_call = lambda *_: json.dumps(next(updates))
    gateway = await start(**yaml.safe_load(examples("tasks.md", "yaml")[0]))
    await run(gateway, examples("tasks.md", "python")[0])
    assert "Booking {'time': '7pm', 'people': 4}" in capsys.readouterr().out
