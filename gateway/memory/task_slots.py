"""Checks slot values against a declared task's schema."""

import json
import math
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from gateway.config.settings import TaskDefinition


def slot_problem(task: TaskDefinition, slots: dict[str, Any]) -> str | None:
    """Slots fill up over many turns, so `required` is not enforced."""
    import jsonschema

    schema = {"additionalProperties": "properties" not in task.slots, **task.slots, "required": []}
    error = jsonschema.exceptions.best_match(jsonschema.Draft202012Validator(schema).iter_errors(slots))
    return f"{'.'.join(map(str, error.path)) or 'slots'}: {error.message}"[:200] if error else None


def sifted(task: TaskDefinition, held: dict[str, Any], given: dict[str, Any]) -> tuple[dict[str, Any], dict[str, str]]:
    """The `given` values that may join those `held`, converted where that loses nothing, and why the rest may not."""

    def problem(values: dict[str, Any]) -> str | None:
        return slot_problem(task, {name: value for name, value in (held | values).items() if value is not None})

    if not problem(given):
        return given, {}
    kept: dict[str, Any] = {}
    refused = {}
    for name, value in given.items():
        if fitting := [form for form in _forms(value) if not problem(kept | {name: form})]:
            kept[name] = fitting[0]
        else:
            refused[name] = problem(kept | {name: value}) or ""
    return kept, refused


def _forms(value: Any) -> Iterator[Any]:
    """Models quote numbers, unquote digits, change case, and leave out the brackets around one item."""
    yield value
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            read = json.loads(unicodedata.normalize("NFKC", value).lower())
            if isinstance(read, int) or (isinstance(read, float) and math.isfinite(read)):
                yield read
        yield value.strip().lower()
    elif isinstance(value, int | float) and not isinstance(value, bool):
        yield str(value)
    elif isinstance(value, list) and len(value) == 1:
        yield value[0]
    if value is not None and not isinstance(value, list):
        yield [value]
