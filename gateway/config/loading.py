"""Reads and checks the settings file. Flags and variables override it."""

import ipaddress
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from hashlib import sha256
from pathlib import Path
from typing import Any

import yaml

from gateway.config.settings import ModelSettings, Settings, UpstreamSettings
from gateway.errors import UsageError
from middleware import schema
from middleware.routing.modes import AUTO, Modes
from middleware.routing.router import Router
from middleware.schema import Invalid, convert

_VARIABLE = re.compile(r"\$\{(\w+)\}")
# litellm calls these providers with the cloud identity of the machine, whatever key a client shows.
_SIGN_AS_THE_HOST = ("bedrock", "sagemaker", "vertex_ai")
_NO_MODEL_SETTINGS = ModelSettings()


@dataclass(frozen=True, eq=False)
class Config:
    """One version of the settings. A request uses a single version from start to end."""

    settings: Settings
    modes: Modes
    router: Router
    #: In matching order; the last one is `--upstream`.
    upstreams: tuple[UpstreamSettings, ...]
    version: str
    path: Path | None = None
    overrides: dict[str, Any] = field(default_factory=dict)

    def upstream_for(self, model: str) -> UpstreamSettings:
        for upstream in self.upstreams[:-1]:
            if any(fnmatchcase(model, pattern) for pattern in upstream.models):
                return upstream
        return self.upstreams[-1]

    def model_settings(self, model: str) -> ModelSettings:
        models = self.settings.models
        if not models:
            return _NO_MODEL_SETTINGS
        matches = (facts for pattern, facts in models.items() if fnmatchcase(model, pattern))
        return models.get(model) or next(matches, _NO_MODEL_SETTINGS)

    def file(self, name: str) -> Path:
        """A path in the settings is relative to the settings file."""
        return (self.path.parent if self.path else Path()) / Path(name).expanduser()


def load_config(path: Path | None = None, **overrides: Any) -> Config:
    overrides = {name: value for name, value in overrides.items() if value is not None}
    tree = None
    try:
        text = path.read_bytes() if path else b""
        tree = yaml.compose(text, _Loader)
        _refuse_repeated_keys(tree, ())
        written = _values(text)
        if not isinstance(written, dict):
            raise Invalid((), "the file must be a mapping of settings")
        return build_config({**_expand(written, ()), **overrides}, path, overrides)
    except OSError as error:
        raise UsageError(f"Cannot read the settings file {path}: {error.strerror}.") from None
    except yaml.YAMLError as error:
        raise UsageError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    except RecursionError:
        raise UsageError(f"{path} is not valid YAML: it is nested too deeply, or an alias holds itself.") from None
    except Invalid as error:
        if error.path and error.path[0] in overrides:
            raise UsageError(f"--{str(error.path[0]).replace('_', '-')}: {error.problem}") from None
        raise UsageError(f"{path}, line {_line(tree, error.path)}: {error}" if path else str(error)) from None


def build_config(values: dict[str, Any], path: Path | None = None, overrides: dict[str, Any] | None = None) -> Config:
    settings = convert(values, Settings)
    modes = Modes(settings.modes)
    for where, name in _named_modes(settings):
        if name is not None and modes.find(name) is None:
            raise Invalid(where, f"unknown mode {name!r}; the valid ones are {', '.join(m.name for m in modes)}")
        if name is not None and where[:2] in (("routing", "default"), ("routing", "rules")):
            if modes[name].name == AUTO or modes[name].definition.untouched:
                raise Invalid(where, f"auto cannot pick {name!r}")
    target = "url" if "://" in settings.upstream or not _names_provider(settings.upstream) else "litellm"
    forward_key = target == "url" or not settings.upstream.startswith(_SIGN_AS_THE_HOST)
    try:
        fallback = convert({"name": "default", target: settings.upstream, "forward_key": forward_key}, UpstreamSettings)
    except Invalid as error:
        raise Invalid(("upstream",), error.problem) from None
    public = {name: value for name, value in values.items() if name not in ("admin_token", "port", "workers")}
    version = sha256(repr(public).encode("utf-8", "replace")).hexdigest()[:10]
    upstreams = (*settings.upstreams, fallback)
    config = Config(settings, modes, Router(modes, settings.routing), upstreams, version, path, overrides or {})
    _check_keys(config)
    _check_litellm(settings)
    _check_files_and_schemas(config)
    return config


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class _Loader(yaml.SafeLoader):
    """YAML 1.1 reads `off` as false, but here it is a mode."""


_Loader.yaml_implicit_resolvers = {
    first: [(tag, pattern) for tag, pattern in resolvers if first not in "oO" or not tag.endswith(":bool")]
    for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
}


def _values(text: bytes) -> Any:
    try:
        return yaml.load(text, _Loader) or {}
    except ValueError as error:  # such as 2026-13-45, which it takes for a date
        raise yaml.YAMLError(f"{error}; put a value that is meant as text in quotes") from None


def _names_provider(upstream: str) -> bool:
    return re.match(r"(?!localhost)[a-z][a-z0-9_-]*/.", upstream) is not None


def _expand(value: Any, path: schema.Path) -> Any:
    if isinstance(value, dict):
        return {key: _expand(item, (*path, key)) for key, item in value.items()}
    if isinstance(value, list):
        return [_expand(item, (*path, index)) for index, item in enumerate(value)]
    try:
        return _VARIABLE.sub(lambda name: os.environ[name[1]], value) if isinstance(value, str) else value
    except KeyError as error:
        raise Invalid(path, f"the environment variable {error.args[0]} is not set") from None


def _named_modes(settings: Settings) -> Iterator[tuple[schema.Path, str | None]]:
    yield ("mode",), settings.mode
    yield ("routing", "default"), settings.routing.default
    for section in ("models", "tenants", "aliases"):
        for key, entry in getattr(settings, section).items():
            yield (section, key, "mode"), entry.mode
    for index, rule in enumerate(settings.routing.rules):
        yield ("routing", "rules", index, "mode"), rule.mode
    for index, name in enumerate(settings.routing.spoken):
        yield ("routing", "spoken", index), name
    for index, name in enumerate(settings.listed_modes):
        yield ("listed_modes", index), name


def _check_keys(config: Config) -> None:
    settings = config.settings
    owners: dict[str, str] = {}
    for name, tenant in settings.tenants.items():
        for key in (*tenant.keys, *tenant.provider_keys):
            if owners.setdefault(key, name) != name:
                raise Invalid(("tenants", name), f"shares a key with the tenant {owners[key]!r}")
    has_gateway_keys = any(tenant.keys for tenant in settings.tenants.values())
    for index, upstream in enumerate(config.upstreams):
        where: schema.Path = ("upstreams", index) if index < len(settings.upstreams) else ("upstream",)
        if upstream.name in (other.name for other in config.upstreams[index + 1 :]):
            raise Invalid((*where, "name"), f"the name {upstream.name!r} is taken")
        if upstream.holds_key and not has_gateway_keys and not is_loopback(settings.host):
            problem = f"the gateway holds this upstream's key, so anyone who reaches {settings.host} could spend it"
            raise Invalid(where, f"{problem}; give clients keys under `tenants`, or listen on loopback")


def _check_litellm(settings: Settings) -> None:
    wrong: dict[str, object]
    for index, upstream in enumerate(settings.upstreams):
        if upstream.litellm is None:
            wrong = {"litellm_options": upstream.litellm_options and "these apply only with `litellm`"}
        else:
            # A bare `*` would let a client choose the provider that gets this upstream's key.
            unnamed = not _names_provider(upstream.litellm)
            as_host = upstream.forward_key and upstream.litellm.startswith(_SIGN_AS_THE_HOST)
            wrong = {
                "litellm": unnamed and "write PROVIDER/MODEL or PROVIDER/*, such as anthropic/*",
                "forward_key": as_host and "this provider is called with the gateway's own cloud credentials",
                "api": upstream.api not in (None, "chat") and "litellm is called through Chat Completions",
                "litellm_options": "api_key" in upstream.litellm_options and "give the api_key as `key`",
            }
        for name, problem in wrong.items():
            if problem:
                raise Invalid(("upstreams", index, name), str(problem))


def _check_files_and_schemas(config: Config) -> None:
    settings = config.settings
    for section, entries in (
        ("models", settings.models.items()),
        ("upstreams", enumerate(settings.upstreams)),
    ):
        for key, facts in entries:
            if facts.tokenizer and not config.file(facts.tokenizer).is_file():
                raise Invalid((section, key, "tokenizer"), f"there is no file {config.file(facts.tokenizer)}")
    for name, task in settings.tasks.declared.items():
        import jsonschema  # slow to import, and needed only with tasks

        try:
            jsonschema.Draft202012Validator.check_schema(task.slots)
        except jsonschema.SchemaError as error:
            raise Invalid(("tasks", "declared", name, "slots", *error.path), error.message) from None


def _refuse_repeated_keys(node: yaml.Node | None, path: schema.Path) -> None:
    if isinstance(node, yaml.SequenceNode):
        for index, item in enumerate(node.value):
            _refuse_repeated_keys(item, (*path, index))
    if isinstance(node, yaml.MappingNode):
        seen = set()
        for key, value in node.value:
            if str(key.value) in seen:
                raise Invalid((*path, key.value), "is set twice")
            seen.add(str(key.value))
            _refuse_repeated_keys(value, (*path, key.value))


def _line(node: yaml.Node | None, path: schema.Path) -> int:
    """The line of the deepest part of `path` that the file spells out."""
    line = 0
    for step in path:
        if isinstance(node, yaml.MappingNode):
            found = [(key, value) for key, value in node.value if key.value == str(step)]
        elif isinstance(node, yaml.SequenceNode) and isinstance(step, int):
            found = [(item, item) for item in node.value[step : step + 1]]
        else:
            break
        if not found:
            break
        line, node = found[-1][0].start_mark.line, found[-1][1]
    return line + 1
