"""The command line, as a user runs it, and the settings file."""

import json
import os
import socket

import pytest

from gateway.config import load_config
from gateway.errors import UsageError
from tests.support.conversations import chat, user
from tests.support.process import run_command


async def test_preview_needs_no_key_database_or_network(tmp_path):
    env = {**os.environ, "TIKTOKEN_CACHE_DIR": str(tmp_path), "HTTPS_PROXY": "http://127.0.0.1:9"}
    done = await run_command(
        "preview", "example", "--mode", "layered", "--budget", 700, "--db", tmp_path / "x.db", env=env
    )
    assert "A-20931-KX" in done.stdout.partition("After")[2], done.stderr
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
async def test_preview_reads_a_file_as_windows_saves_it(tmp_path, encoding):
    messages = [*chat(30), user("你好")]
    (tmp_path / "chat.json").write_text(json.dumps(messages, indent=1, ensure_ascii=False), encoding, newline="\r\n")
    done = await run_command("preview", tmp_path / "chat.json", "--mode", "sliding", "--budget", 500, "--json")
    sent = json.loads(done.stdout)["request"]["messages"]
    assert sent == messages[-len(sent) :] != messages


@pytest.mark.parametrize("options", [[], ["--json"]])
async def test_output_is_utf8_whatever_the_locale(tmp_path, options):
    (tmp_path / "chat.json").write_text(json.dumps([user("你好")]))
    done = await run_command(
        "preview", tmp_path / "chat.json", *options, env={**os.environ, "PYTHONIOENCODING": "cp1252"}
    )
    assert "你好" in done.stdout, done.stderr


async def test_logs_explains_a_request_and_shows_its_text_as_text(gateway, upstream, db):
    response = await gateway.chat([*chat(40), user("[bold]Hi[/bold] \x1b[2J")], "sliding", 800)
    await gateway.settle()
    request_id = response.headers["X-Context-Request-Id"]
    assert request_id in (await run_command("logs", "--db", db)).stdout
    shown = (await run_command("logs", request_id, env={**os.environ, "CONTEXT_GATEWAY_DB": db})).stdout
    assert all(word in shown for word in ("Before", "dropped", "After", "[bold]Hi[/bold]", "OK."))
    assert "\x1b" not in shown
    assert (
        json.loads((await run_command("logs", request_id, "--db", db, "--json")).stdout)["request"]
        == upstream.last.body
    )


async def test_modes_lists_the_users_own_too(tmp_path):
    (tmp_path / "settings.yaml").write_text("modes:\n  mine: {extends: rag, description: My mode.}\n")
    listed = (await run_command("modes", "--config", tmp_path / "settings.yaml")).stdout
    assert all(word in listed for word in ("layered", "summarization", "My mode."))


async def test_mistakes_get_one_line_and_no_traceback(tmp_path):
    serve = ("serve", "--db", tmp_path / "new.db", "--upstream")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        mistakes = {
            "There is no database": ("logs", "--db", tmp_path / "missing.db"),
            "Valid modes": ("preview", "example", "--mode", "nope"),
            "No such file": ("config", "check", "--config", tmp_path / "missing.yaml"),
            "--upstream: the URL must start with http": (*serve, "localhost:8000/v1"),
            "Cannot listen": (*serve, "http://127.0.0.1:9", "--port", taken.getsockname()[1]),
        }
        for cause, arguments in mistakes.items():
            done = await run_command(*arguments)
            assert (done.returncode, cause in done.stderr, len(done.stderr.splitlines())) == (2, True, 1), done.stderr


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("port: 1\nmodez: {}", "line 2: modez: unknown setting"),
        ("modes:\n  a:\n    layers:\n      recent:\n        limit: -1", "line 5: modes.a.layers.recent.limit"),
        ("modes:\n  a:\n    layers:\n      recal: {}", "line 4: modes.a.layers.recal: unknown layer"),
        ("modes:\n  a: {extends: b}\n  b: {extends: a}", "in a circle"),
        ("modes:\n  a:\n    extends: nope", "line 3: modes.a.extends"),
        ("modes:\n  a:\n    layers: {facts: {template: x}}", "must hold {content}"),
        ("models:\n  x: {}\n  y:\n    window: big", "line 4: models.y.window"),
        ("routing:\n  rules:\n    - mode: rag\n    - mode: nope", "line 4: routing.rules.1.mode: unknown mode"),
        ("pins:\n  patterns: ['(']", "not a regular expression"),
        ("mode: rag\nmode: auto", "line 2: mode: is set twice"),
        ("admin_token: ${NOT_SET_ANYWHERE}", "NOT_SET_ANYWHERE is not set"),
        ("tasks:\n  declared:\n    t:\n      slots: {type: thing}", "line 4: tasks.declared.t.slots.type"),
        ("a: [", "not valid YAML"),
    ],
)
def test_an_invalid_file_is_refused_with_its_key_and_line(tmp_path, text, named):
    (tmp_path / "settings.yaml").write_text(text)
    with pytest.raises(UsageError) as raised:
        load_config(tmp_path / "settings.yaml")
    assert named in str(raised.value)


def test_a_file_as_windows_saves_it_and_flags_that_override_it(tmp_path):
    (tmp_path / "settings.yaml").write_text("# 设置\nmode: off\nport: 1\n", "utf-8-sig", newline="\r\n")
    settings = load_config(tmp_path / "settings.yaml", port=2).settings
    assert (settings.mode, settings.port) == ("off", 2)
