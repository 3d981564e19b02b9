"""The direction of imports."""

import ast
import subprocess
import sys

import pytest

from tests.support.process import ROOT

#: Each package, and what it must not import.
FORBIDDEN = {
    "middleware": ["gateway", "aiohttp", "sqlalchemy", "litellm", "asyncio", "sqlite3", "socket"],
    "gateway/upstream": ["gateway.server", "gateway.store", "gateway.memory", "gateway.engine.rewriter", "gateway.cli"],
    "gateway/memory": ["gateway.server", "gateway.engine.rewriter", "gateway.cli", "aiohttp"],
    "gateway/store": ["gateway.server", "gateway.dashboard", "gateway.cli", "aiohttp"],
    "gateway/evaluation": ["gateway.server", "gateway.cli"],
    "gateway/server": ["gateway.cli"],
    "gateway": ["tests", "benchmarks"],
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


@pytest.mark.parametrize("package", FORBIDDEN)
def test_imports_point_one_way(package):
    assert importers(package, *FORBIDDEN[package]) == []


def test_one_module_imports_litellm_and_serving_does_not_load_it():
    assert len(importers("gateway", "litellm")) == 1
    script = "import sys, gateway.cli, gateway.server.run; sys.exit('litellm' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], cwd=ROOT).returncode == 0
