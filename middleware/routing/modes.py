"""Modes are data: the built-in ones and users' own are resolved by the same code."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib.resources import files
from typing import Annotated, Any

import msgspec
import yaml

from middleware.cuts.pins import Pins
from middleware.cuts.window import Recent
from middleware.errors import ClientError
from middleware.layers import LAYER_KINDS
from middleware.layers.base import Layer
from middleware.schema import Invalid, Section, Share, convert
from middleware.text.language import Language

AUTO = "auto"
_ROOT = "sliding"
_NOT_INHERITED = ("aliases", "description", "extends", "becomes")


class Sampling(Section, frozen=True):
    temperature: Annotated[float, msgspec.Meta(ge=0, le=2)] | None = None
    top_p: Share | None = None


class _Definition(Section, frozen=True):
    extends: str = _ROOT
    description: str = ""
    aliases: tuple[str, ...] = ()
    untouched: bool = False
    becomes: str | None = None
    instruction: str | dict[Language, str] = ""
    sampling: Sampling = Sampling()
    pins: Pins = Pins()
    collections: tuple[str, ...] = ()
    layers: dict[str, dict[str, Any] | None] = {}


@dataclass(frozen=True, eq=False)
class Mode:
    name: str
    definition: _Definition
    recent: Recent
    #: Highest priority first.
    layers: tuple[Layer, ...]
    #: An instruction that comes and goes is sent with the turn, where it cannot move the cached prefix.
    instruction_per_turn: bool = False
    #: Remembered results that depend on this mode alone.
    derived: dict[Any, Any] = field(default_factory=dict)

    def layer(self, name: str) -> Layer | None:
        return next((layer for layer in self.layers if layer.name == name), None)

    def instruction(self, language: Language) -> str:
        text = self.definition.instruction
        return text if isinstance(text, str) else text.get(language) or next(iter(text.values()), "")

    def over(self, base: "Mode") -> "Mode":
        """This mode's per-turn layers, instruction and sampling, on the history that `base` keeps."""
        if base not in self.derived:
            layers = {layer.name: layer for layer in base.layers}
            for layer in (layer for layer in self.layers if layer.place == "turn"):
                # Reserving any more room than `base` does would move its cuts.
                sized = layers.get(layer.name) or msgspec.structs.replace(layer, reserve=False)
                sizes = {name: getattr(sized, name) for name in ("limit", "roomy", "floor", "priority", "reserve")}
                layers[layer.name] = msgspec.structs.replace(layer, **sizes)
            definition = msgspec.structs.replace(self.definition, pins=base.definition.pins, becomes=None)
            self.derived[base] = Mode(self.name, definition, base.recent, _ranked(layers), True)
        mode: Mode = self.derived[base]
        return mode


class Modes:
    def __init__(self, custom: dict[str, Any] | None = None) -> None:
        text = files("middleware").joinpath("modes.yaml").read_text(encoding="utf-8")
        self._built_in: dict[str, Any] = yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
        self._custom = {normalise(name): (name, raw) for name, raw in (custom or {}).items()}
        self._aliases: dict[str, str] = {}
        for name, raw in (*self._built_in.items(), *self._custom.values()):
            for alias in convert(raw, _Definition, ("modes", name)).aliases:
                self._aliases[normalise(alias)] = normalise(name)
        self._modes = {name: self._build(name) for name in (*self._built_in, *self._custom)}

    def __iter__(self) -> Iterator[Mode]:
        return iter(self._modes.values())

    def find(self, name: str) -> Mode | None:
        if (mode := self._modes.get(name)) is not None:
            return mode
        name = normalise(name)
        return self._modes.get(name) or self._modes.get(self._aliases.get(name, ""))

    def __getitem__(self, name: str) -> Mode:
        if (mode := self.find(name)) is None:
            problem = f"Unknown context mode {name[:80]!r}. Valid modes: {', '.join(self._modes)}."
            raise ClientError(problem, "unknown_mode", param="X-Context-Mode")
        return mode

    def _flatten(self, name: str, seen: tuple[str, ...] = ()) -> dict[str, Any]:
        """A user's mode with a built-in name changes that mode, and every mode that extends it."""
        written, own = self._custom.get(name, (name, {}))
        own = _merge(self._built_in.get(name, {}), own)
        if name == _ROOT:
            return own
        parent = normalise(own.get("extends", _ROOT))
        if parent not in self._built_in and parent not in self._custom:
            parent = self._aliases.get(parent, parent)
        path = ("modes", written, "extends")
        if parent == AUTO or (parent not in self._built_in and parent not in self._custom):
            raise Invalid(path, f"there is no mode {parent!r} to extend")
        if parent in (*seen, name):
            raise Invalid(path, f"modes extend each other in a circle: {' > '.join((*seen, name, parent))}")
        inherited = self._flatten(parent, (*seen, name))
        return _merge({key: value for key, value in inherited.items() if key not in _NOT_INHERITED}, own)

    def _build(self, name: str) -> Mode:
        path = ("modes", self._custom.get(name, (name,))[0])
        definition = convert(self._flatten(name), _Definition, path)
        layers: dict[str, Layer] = {}
        for kind, options in definition.layers.items():
            if kind != "recent" and kind not in LAYER_KINDS:
                kinds = ", ".join(("recent", *LAYER_KINDS))
                raise Invalid((*path, "layers", kind), f"unknown layer; the valid ones are {kinds}")
            if options is not None and kind != "recent":
                layers[kind] = convert(options, LAYER_KINDS[kind], (*path, "layers", kind))
        recent = convert(definition.layers["recent"], Recent, (*path, "layers", "recent"))
        return Mode(name, definition, recent, _ranked(layers))


def normalise(name: str) -> str:
    return "_".join(name.lower().replace("-", " ").split())


def _ranked(layers: dict[str, Layer]) -> tuple[Layer, ...]:
    return tuple(sorted(layers.values(), key=lambda layer: -layer.priority))


def _merge(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        nested = isinstance(value, dict) and isinstance(base.get(key), dict) and key != "instruction"
        merged[key] = _merge(base[key], value) if nested else value
    return merged
