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
    #: How sure it is that the message wants this passage. See relevance.py.
    match: float = 0

    @property
    def link(self) -> str | None:
        """Where a person can read it. Only a web address, since an app will put it in a page."""
        named = (value for name in ("url", "link", "permalink", "链接") for value in self.metadata.get(name, ()))
        return next((each for each in (*named, self.source) if each.lower().startswith(("https://", "http://"))), None)


@dataclass(frozen=True, slots=True)
class Hidden(Passage):
    """Chosen and counted like any other, but shown by its id alone."""
