"""What users of a release may rely on is still there. tests/released/surface.py made the list."""

import json
import pkgutil
import re
import shutil
import tomllib
from importlib.resources import files
from pathlib import Path

import pytest
import yaml

from gateway.config import build_config
from middleware.wire import CHAT, Wire
from tests.released.surface import commands
from tests.support import process
from tests.support.conversations import chat, user
from tests.support.gateway import ADMIN_TOKEN
from tests.support.process import ROOT, run_command

SURFACE = (Path(__file__).parent / "released" / "surface.txt").read_text(encoding="utf-8").splitlines()
LAYER = """
from middleware.layers.base import Block, Layer, line


class Weather(Layer, frozen=True):
    name = "weather"
    place = "turn"
    from_history = False
    headings = {"en": "The weather:", "zh": "天气："}

    sky: str = "grey"

    def active(self, gathered) -> bool:
        return True

    def render(self, scene, limit: int) -> Block | None:
        scene.decisions[self.name] = {"x": 1}
        return self.block(scene, self.frame(scene, "en"), [line(f"The sky is {self.sky}.")])
"""


def released(kind):
    entries = [line.removeprefix(f"{kind} ") for line in SURFACE if line.startswith(f"{kind} ")]
    assert entries
    return entries


def test_imports():
    for name in released("import"):
        assert pkgutil.resolve_name(name)
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    assert callable(pkgutil.resolve_name(project["scripts"]["context-gateway"]))


def test_commands_with_their_flags_and_variables():
    assert set(released("command")) - set(commands()) == set()


async def test_modes_and_aliases_are_in_the_packaged_file_and_in_python_m_gateway():
    def names(modes):
        aliases = {f"{name} alias {alias}" for name, mode in modes.items() for alias in mode.get("aliases", ())}
        return {*modes, *aliases}

    packaged = yaml.safe_load(files("middleware").joinpath("modes.yaml").read_text(encoding="utf-8"))
    listed = {mode["name"]: mode for mode in json.loads((await run_command("modes", "--json")).stdout)}
    assert set(released("mode")) - names(packaged) == set()
    assert set(released("mode")) - names(listed) == set()


def test_settings():
    def is_known(path):
        """A known setting is refused for its value, and an unknown one for its name."""
        value = object()
        for step in reversed(path.split(".")):
            value = [value] if step == "[]" else {step.replace("*", "mine"): value}
        with pytest.raises(Exception, match=r"Expected|unknown") as refusal:
            build_config({"upstream": "http://127.0.0.1:9/v1", **value})
        return "unknown" not in str(refusal.value)

    assert not any(map(is_known, ("nope", "upstreams.[].nope", "modes.*.layers.nope.limit", "modes.*.layers.task.no")))
    assert [path for path in released("setting") if not is_known(path)] == []


async def test_routes(gateway, upstream):
    async def is_served(route):
        """Any answer of its own will do, even that the thing asked for does not exist."""
        method, path = re.sub(r"{\w+}", "x", route).split()
        passed_on = len(upstream.others) + len(upstream.chats)
        response = await gateway.admin(method, path, allow_redirects=False)
        is_own = len(upstream.others) + len(upstream.chats) == passed_on
        return is_own and response.status != 405 and "has no route" not in await response.text()

    for route in ("GET /nope", "POST /v1/nope", "GET /ui/nope", "PUT /admin/stats", "GET /gateway/nope"):
        assert not await is_served(route)
    assert [route for route in released("route") if not await is_served(route)] == []


@pytest.mark.storage
async def test_the_columns_of_the_log(gateway):
    await gateway.chat([user("Hello")])
    assert set(released("column")) - (await gateway.logs())[0].keys() == set()


async def test_a_layer_file_written_for_the_release_is_found_rendered_and_logged(
    spawn, upstream, tmp_path, monkeypatch
):
    for package in ("gateway", "middleware"):
        shutil.copytree(ROOT / package, tmp_path / package)
    (tmp_path / "middleware" / "layers" / "weather.py").write_text(LAYER, encoding="utf-8")
    settings = tmp_path / "settings.yaml"
    settings.write_text("modes: {outdoors: {layers: {weather: {limit: 100, sky: blue}}}}", encoding="utf-8")
    monkeypatch.setattr(process, "ROOT", tmp_path)
    async with spawn("--config", str(settings), "--mode", "outdoors", "--admin-token", ADMIN_TOKEN) as served:
        # A short request goes as it came, and no layer is asked.
        body = {"model": "gpt-4o", "messages": [*chat(80), user("Do I need a coat?")]}
        async with served.http.post("/v1/chat/completions", json=body) as response:
            assert response.status == 200, await response.text()
            await response.read()
        path = f"/admin/logs/{response.headers['X-Context-Request-Id']}"
        async with served.http.get(path, headers={"Authorization": f"Bearer {ADMIN_TOKEN}"}) as response:
            row = await response.json()
    assert '<context kind="weather">\nThe weather:\nThe sky is blue.\n</context>' in upstream.last.text
    assert row["request"] == upstream.last.body
    assert row["decisions"]["weather"] == {"x": 1}


def test_a_wire_needs_only_the_released_abstract_methods():
    class Mine(Wire):
        name, field, path, text_part = "mine", "turns", "/turns", "text"
        prompt_fields = reply_fields = ()

        def read(self, data):
            return CHAT.read(data)

        def markable(self, data, form):
            return False

    assert Mine().with_text(user("Hello"), before="Note") == user("Note\n\nHello")
