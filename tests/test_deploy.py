"""The files in deploy/ agree with the gateway that they deploy."""

import asyncio
import configparser
import os
import re
import shutil
from pathlib import Path

import aiohttp
import pytest
import yaml

from gateway.config import load_config
from gateway.config.settings import Settings
from gateway.server.run import listen
from tests.support.conversations import user
from tests.support.upstream import chunk, stream

DEPLOY = Path(__file__).parent.parent / "deploy"
NGINX = shutil.which("nginx", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
DEFAULTS = Settings()


def read(name):
    return (DEPLOY / name).read_text(encoding="utf-8")


@pytest.mark.parametrize("name", ["settings.example.yaml", "kubernetes/settings.yaml"])
def test_the_settings_as_shipped_are_the_defaults(name):
    assert load_config(DEPLOY / name).settings == DEFAULTS


def test_the_example_settings_are_valid_with_every_example_uncommented(tmp_path, monkeypatch):
    text = re.sub(r"(?m)^#(?=\w|  )", "", read("settings.example.yaml"))
    for name in re.findall(r"\$\{(\w+)\}", text):
        monkeypatch.setenv(name, f"the-value-of-{name}")
    (tmp_path / "settings.yaml").write_text(text, encoding="utf-8")
    config = load_config(tmp_path / "settings.yaml", host="0.0.0.0")
    assert config.upstream_for("claude-haiku-4-5").key == "the-value-of-ANTHROPIC_API_KEY"
    assert config.modes["support"].recent.limit == 6000


def test_every_supervisor_waits_longer_than_streams_drain():
    unit = configparser.ConfigParser(interpolation=None)
    unit.read_string(read("context-gateway.service"))
    services = yaml.safe_load(read("compose.yaml"))["services"]
    pod = next(yaml.safe_load_all(read("kubernetes/gateway.yaml")))["spec"]["template"]["spec"]
    pause = int(pod["containers"][0]["lifecycle"]["preStop"]["exec"]["command"][1])
    waits = [int(unit["Service"]["TimeoutStopSec"]), pod["terminationGracePeriodSeconds"] - pause]
    waits += [int(services[name]["stop_grace_period"].removesuffix("s")) for name in ("gateway", "replica")]
    assert min(waits) >= DEFAULTS.timeouts.drain + 10


@pytest.fixture
async def nginx(gateway, tmp_path):
    """The Compose file's nginx, in front of `gateway`."""
    with listen("127.0.0.1", 0) as free:
        port = free.getsockname()[1]
    site = read("nginx/compose.conf").replace("replica:8400", gateway.url.removeprefix("http://"))
    site = site.replace("listen 80", f"listen 127.0.0.1:{port}").replace("snippets/", f"{DEPLOY}/nginx/")
    folders = "".join(f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    main = f"daemon off; master_process off; pid nginx.pid; events {{}} http {{ access_log off; {folders} {site} }}"
    (tmp_path / "nginx.conf").write_text(main)
    process = await asyncio.create_subprocess_exec(NGINX, "-e", "stderr", "-p", tmp_path, "-c", "nginx.conf")
    try:
        while not (tmp_path / "nginx.pid").exists():
            assert process.returncode is None
            await asyncio.sleep(0.02)
        async with aiohttp.ClientSession(f"http://127.0.0.1:{port}", timeout=aiohttp.ClientTimeout(20)) as http:
            yield http
    finally:
        if process.returncode is None:
            process.kill()
        await process.wait()


@pytest.mark.skipif(NGINX is None, reason="nginx is not installed")
async def test_nginx_takes_a_long_chat_and_passes_its_stream_and_the_clients_leaving(nginx, gateway, upstream):
    left = asyncio.Event()

    async def one_token_then_silence(request, _):
        try:
            await stream(request, [chunk({"content": "First"})])
            await asyncio.Event().wait()
        finally:
            left.set()

    upstream.on_chat = one_token_then_silence
    body = {"model": "gpt-4o", "messages": [user("word " * 400_000)], "stream": True}
    response = await nginx.post("/m/off/v1/chat/completions", json=body, headers={"session_id": "abc"})
    assert b"First" in await response.content.readline()
    response.close()
    await asyncio.wait_for(left.wait(), 10)
    assert upstream.last.body == body and upstream.last.headers["session_id"] == "abc"
