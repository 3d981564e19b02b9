"""Lists what users of a release may rely on, for tests/test_released_surface.py.

Run it from a checkout of the release, and check that no line is lost:

    PYTHONPATH=. python NEWER/tests/released/surface.py > NEWER/tests/released/surface.txt
"""

from importlib import import_module

import typer
from msgspec import inspect

from gateway.cli import app
from gateway.config import build_config

IMPORTS = {
    "gateway.cli": ["main"],
    "gateway.config": ["build_config", "load_config"],
    "gateway.offline": ["Offline"],
    "middleware.layers.base": ["Block", "Layer", "line"],
    "middleware.wire": ["CHAT", "RESPONSES", "Wire"],
}


def commands(command=None, name="context-gateway"):
    command = command or typer.main.get_command(app)
    yield name
    arguments = [parameter for parameter in command.params if parameter.param_type_name == "argument"]
    for parameter in command.params:
        if parameter in arguments:
            spellings = [f"<argument {arguments.index(parameter) + 1}>"]
        else:
            spellings = [*parameter.opts, *parameter.secondary_opts]
        variables = [parameter.envvar] if isinstance(parameter.envvar, str) else parameter.envvar or []
        for spelling in spellings:
            yield from [f"{name} {spelling} ${variable}" for variable in variables] or [f"{name} {spelling}"]
    for word, child in getattr(command, "commands", {}).items():
        yield from commands(child, f"{name} {word}")


def paths(kind, path):
    """`*` stands for a name that the user chooses, and `[]` for an entry of a list."""
    if isinstance(kind, inspect.StructType):
        for field in kind.fields:
            yield ".".join((*path, field.encode_name))
            yield from paths(field.type, (*path, field.encode_name))
    elif isinstance(kind, inspect.UnionType):
        for choice in kind.types:
            yield from paths(choice, path)
    elif isinstance(kind, inspect.DictType):
        yield from paths(kind.value_type, (*path, "*"))
    elif isinstance(kind, inspect.CollectionType):
        yield from paths(kind.item_type, (*path, "[]"))


def surface():
    """This reads the release's internals, so a later release may need other names here."""
    from gateway.server.app import make_app
    from gateway.store.schema import logs
    from middleware.layers import LAYER_KINDS

    for module, names in IMPORTS.items():
        yield from (f"import {module}.{name}" for name in names if getattr(import_module(module), name))
    yield from (f"command {command}" for command in commands())
    yield "route POST /v1/responses"  # served by the catch-all
    for route in make_app(None).router.routes():
        if route.method != "*":
            yield f"route {route.method} {route.resource.canonical}"
    config = build_config({"upstream": "http://127.0.0.1:9/v1"})
    sliding = config.modes["sliding"]
    sections = {(): type(config.settings), ("modes", "*"): type(sliding.definition)}
    for name, kind in {"recent": type(sliding.recent), **LAYER_KINDS}.items():
        sections["modes", "*", "layers", name] = kind
    for path, kind in sections.items():
        yield from (f"setting {setting}" for setting in paths(inspect.type_info(kind), path))
    for mode in config.modes:
        yield f"mode {mode.name}"
        yield from (f"mode {mode.name} alias {alias}" for alias in mode.definition.aliases)
    yield from (f"column {column.name}" for column in logs.columns)


if __name__ == "__main__":
    print(*sorted(set(surface())), sep="\n")
