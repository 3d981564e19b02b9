from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Passage:
    id: str
    source: str
    title: str
    text: str
    score: float


@dataclass(frozen=True, slots=True)
class Hidden(Passage):
    """Chosen and counted like any other, but shown by its id alone."""
