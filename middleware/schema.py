"""Typed settings, with errors that name the exact key."""

import re
import typing
from typing import Annotated, Any, TypeVar

import msgspec

T = TypeVar("T")
Path = tuple[str | int, ...]

Count = Annotated[int, msgspec.Meta(ge=0)]
Positive = Annotated[int, msgspec.Meta(gt=0)]
Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
Seconds = Annotated[float, msgspec.Meta(ge=0)]


class Section(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A block of the settings file."""


class Invalid(Exception):
    def __init__(self, path: Path, problem: str) -> None:
        super().__init__(f"{'.'.join(map(str, path))}: {problem}" if path else problem)
        self.path = path
        self.problem = problem


def convert(value: Any, kind: type[T], path: Path = ()) -> T:
    try:
        return msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError as error:
        # msgspec hides dictionary keys in its paths, so the faulty child is found by trying each.
        for key, child, child_kind in _children(value, kind, path):
            convert(child, child_kind, (*path, key))
        raise Invalid(path, str(error).replace("`", "'")) from None


def check_patterns(*patterns: str) -> None:
    for pattern in patterns:
        try:
            re.compile(pattern)
        except re.error as error:
            raise ValueError(f"{pattern!r} is not a regular expression: {error}") from None


def _children(value: Any, kind: Any, path: Path) -> list[tuple[str | int, Any, Any]]:
    arguments = typing.get_args(kind)
    if type(None) in arguments:
        return _children(value, arguments[0], path)
    if isinstance(value, list) and typing.get_origin(kind) in (list, tuple):
        return [(index, item, arguments[0]) for index, item in enumerate(value)]
    if not isinstance(value, dict):
        return []
    if typing.get_origin(kind) is dict:
        return [(key, item, arguments[1]) for key, item in value.items()]
    if not (isinstance(kind, type) and issubclass(kind, msgspec.Struct)):
        return []
    known = {field.name: field.type for field in msgspec.structs.fields(kind)}
    for key in value:
        if key not in known:
            raise Invalid((*path, key), f"unknown setting; the valid ones are {', '.join(known)}")
    return [(key, item, known[key]) for key, item in value.items()]
