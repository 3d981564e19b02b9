"""Reads a file of JSON records: one on each line, or all in one array."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from gateway.errors import UsageError


class Record(NamedTuple):
    file: Path
    #: "line 3" or "item 3".
    place: str
    value: Any

    def error(self, problem: str) -> UsageError:
        return UsageError(f"{self.file}, {self.place}: {problem}.")


def read_records(path: Path) -> list[Record]:
    text = _read(path)
    # Not splitlines(): JSON strings may hold U+2028 and the like as they are.
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    if not lines:
        raise UsageError(f"{path} is empty.")
    if len(lines) > 1 and not _opens_longer_value(lines[0][1], lines[1][1]):
        records = [Record(path, f"line {number}", _parse(path, line, number)) for number, line in lines]
    elif isinstance(whole := _parse(path, text), list):
        records = [Record(path, f"item {number}", item) for number, item in enumerate(whole, 1)]
    else:
        records = [Record(path, f"line {lines[0][0]}", whole)]
    if not records:
        raise UsageError(f"{path} is empty.")
    return records


def read_json(path: Path) -> Any:
    return _parse(path, _read(path))


def _read(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def _opens_longer_value(first: str, second: str) -> bool:
    """Tells indented JSON from JSONL, even from one whose first line is broken."""
    if _is_json(first):
        return False
    return first.lstrip().startswith("[") or not _is_json(second)


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


def _parse(path: Path, text: str, first_line: int = 1) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        where = f"line {first_line + error.lineno - 1}, column {error.colno}"
        raise UsageError(f"{path}, {where}: not valid JSON ({error.msg}).") from None
    except (ValueError, RecursionError):
        raise UsageError(f"{path}, line {first_line}: a value is too long or nested too deeply.") from None
