from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

#: A document's own fields, each with its values.
Metadata = Mapping[str, Sequence[str]]


@dataclass(frozen=True, slots=True)
class Passage:
    id: str
    source: str
    title: str
    text: str
    score: float
    metadata: Metadata = field(default_factory=dict, hash=False)


@dataclass(frozen=True, slots=True)
class Hidden(Passage):
    """Chosen and counted like any other, but shown by its id alone."""
