"""A document's own fields, such as a record's `region`. They filter a search, and never reach a prompt."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any
from urllib.parse import quote

from middleware.codec import printable
from middleware.retrieval.filters import comparable
from middleware.retrieval.passage import Metadata, Passage

_MAX_VALUES = 100
_LONGEST_NAME, _LONGEST_VALUE = 100, 2000
_LONGEST_FILTERED = 200


def metadata_of(record: Mapping[Any, Any]) -> dict[str, list[str]]:
    """Values and lists of values. Those of an inner object are named `outer.inner`, or `inner` under `metadata`."""
    found = {}
    for outer, held in record.items():
        prefix = "" if _name(outer) in ("metadata", "meta") else f"{_name(outer)}."
        inner = [(prefix + _name(key), value) for key, value in held.items()] if isinstance(held, dict) else None
        for name, value in [(_name(outer), held)] if inner is None else inner:
            values = value if isinstance(value, list) else [value]
            # A longer list is a vector or the like.
            if name and len(values) <= _MAX_VALUES and (texts := list(filter(None, map(_text, values)))):
                found[name] = texts
    return found


def filter_pairs(metadata: Metadata) -> set[tuple[str, str]]:
    """What a filter can ask for."""
    pairs = ((comparable(name), comparable(value)) for name, values in metadata.items() for value in values)
    return {(name, value) for name, value in pairs if 0 < len(value) <= _LONGEST_FILTERED}


def with_link(passage: Passage, links: Mapping[str, str]) -> Passage:
    """One with no link of its own gets one if `links` has an address for the start of its source."""
    start = max(filter(passage.source.startswith, links), key=len, default=None)
    if passage.link or start is None:
        return passage
    link = links[start] + quote(passage.source.removeprefix(start), "/#=")
    return replace(passage, metadata={**passage.metadata, "url": [link]})


def _name(key: Any) -> str:
    return printable(str(key)).strip().lower()[:_LONGEST_NAME]


def _text(value: Any) -> str:
    if value is None or isinstance(value, dict | list):
        return ""
    return str(value).lower() if isinstance(value, bool) else printable(str(value)).strip()[:_LONGEST_VALUE]
