"""The direction of imports."""

import ast
import re
import subprocess
import sys

import pytest

from middleware.layers import BUILT_IN
from tests.support.process import ROOT

#: Lowest first. A room imports only those before it. A loose module is a room of its own.
ROOMS = {
    "middleware": "errors codec cache schema prices text wire history steps cuts retrieval memory layers routing "
    "rewrite",
    "gateway": "errors background config call upstream store reports memory knowledge engine offline evaluation web "
    "dashboard server cli __main__",
}
ORDER = [f"{package}.{room}" for package, rooms in ROOMS.items() for room in rooms.split()]
#: A released revision is never edited, so it keeps the import that it was written with.
FROZEN = {("gateway/store/migrations/versions/0001_first_format.py", "gateway.knowledge")}
#: Each package, and what it must not import from outside the rooms.
FORBIDDEN = {
    "middleware": ["aiohttp", "sqlalchemy", "litellm", "asyncio", "sqlite3", "socket"],
    "gateway/memory": ["aiohttp"],
    "gateway/store": ["aiohttp"],
    "gateway/engine": [f"middleware.layers.{kind.__module__.rpartition('.')[2]}" for kind in BUILT_IN],
    "gateway": ["tests", "benchmarks", "aiohttp.connector", "aiohttp.http", "aiohttp.streams", "aiohttp.client_proto"],
}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def importers(package, *modules):
    prefixes = tuple(f"{module}." for module in modules)
    files = sorted((ROOT / package).rglob("*.py"))
    assert files
    return [
        str(path.relative_to(ROOT)) for path in files if any(f"{name}.".startswith(prefixes) for name in imports(path))
    ]


def room_of(module):
    return ".".join(module.split(".")[:2])


def sources():
    files = [path for package in ROOMS for path in (ROOT / package).rglob("*.py")]
    return {path.relative_to(ROOT): path for path in files if path.relative_to(ROOT).parts[1] != "__init__.py"}


def test_a_room_imports_only_those_below_it():
    upward = set()
    for name, path in sources().items():
        own = ORDER.index(room_of(".".join(name.with_suffix("").parts)))
        used = {room_of(module) for module in imports(path) if module.partition(".")[0] in ROOMS}
        upward |= {(name.as_posix(), room) for room in used if ORDER.index(room) > own}
    assert upward == FROZEN


@pytest.mark.parametrize("package", ROOMS)
def test_few_modules_are_loose_and_the_manual_names_every_room(package):
    assert len([name for name in sources() if name.parent.name == package]) <= 7
    page = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    folders = [room for room in ROOMS[package].split() if (ROOT / package / room).is_dir()]
    assert re.findall(rf"(?m)^\| `{package}/(\w+)/`", page) == folders


def test_one_module_opens_sqlite():
    opening = re.compile(r"sqlite3?\.connect|sqlite\+aiosqlite")
    found = [name.name for name, path in sources().items() if opening.search(path.read_text(encoding="utf-8"))]
    assert found == ["sqlite_file.py"]


@pytest.mark.parametrize("package", FORBIDDEN)
def test_a_package_keeps_away_from_what_is_not_its_job(package):
    assert importers(package, *FORBIDDEN[package]) == []


def test_one_module_imports_litellm_and_serving_does_not_load_it():
    assert len(importers("gateway", "litellm")) == 1
    script = "import sys, gateway.cli, gateway.server.run; sys.exit('litellm' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], cwd=ROOT).returncode == 0
