"""JSONL: a record on each line."""

import json
from collections.abc import Iterator

from gateway.knowledge.formats.file import File, Unreadable
from gateway.knowledge.metadata import metadata_of
from gateway.knowledge.splitting import Piece


def read_records(file: File) -> Iterator[Piece]:
    for number, line in enumerate(file.lines(), 1):
        if not line.strip():
            continue
        try:
            record = json.loads(line.removeprefix("\ufeff"))
        except json.JSONDecodeError as error:
            raise Unreadable(f"line {number} is not JSON ({error.msg}); each line must be one object") from None
        fields = {name.strip().lower(): value for name, value in record.items()} if isinstance(record, dict) else {}
        if not isinstance(text := fields.pop("text", None), str):
            raise Unreadable(f"line {number} has no `text`; each line must be an object with id, title and text")
        title, place = ("" if (value := fields.pop(name, None)) is None else str(value) for name in ("title", "id"))
        yield Piece(title, text or title, place, metadata_of(fields))
