"""Which passages a search may find, by their metadata."""

from collections.abc import Iterable
from urllib.parse import unquote

from middleware.codec import printable
from middleware.text.terms import folded

#: Each field with the values that it may have. An empty value stands for passages that lack the field.
Filter = tuple[tuple[str, tuple[str, ...]], ...]

_MAX_CONDITIONS, _LONGEST = 32, 200


def comparable(text: str) -> str:
    return " ".join(folded(text).split())


def parse_filter(texts: Iterable[str]) -> Filter:
    """Each text is `NAME=VALUE, ...`, percent-encoded where it must be. Raises ValueError."""
    conditions = [part.strip() for text in texts for part in text.split(",") if part.strip()]
    if len(conditions) > _MAX_CONDITIONS:
        raise ValueError(f"a filter has at most {_MAX_CONDITIONS} conditions")
    wanted: dict[str, set[str]] = {}
    for condition in conditions:
        name, equals, value = (comparable(printable(unquote(part))) for part in condition.partition("="))
        if not (name and equals) or name.endswith(("!", "<", ">")) or "=" in condition.partition("=")[2]:
            raise ValueError(f"{condition[:60]!r} is not of the form NAME=VALUE, as in 'region=EU, plan=pro'")
        if max(len(name), len(value)) > _LONGEST:
            raise ValueError(f"a filter's names and values are up to {_LONGEST} characters")
        wanted.setdefault(name, set()).add(value)
    return tuple((name, tuple(sorted(values))) for name, values in sorted(wanted.items()))


def spelled(conditions: Filter) -> list[str]:
    """As `parse_filter` reads it."""
    escapes = {ord(character): f"%{ord(character):02X}" for character in "%,="}
    return [f"{name.translate(escapes)}={value.translate(escapes)}" for name, values in conditions for value in values]
