"""What each step and layer decided, as the log, a dry run and the dashboard show it."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self, TypeVar

import msgspec

from middleware.codec import Json
from middleware.memory.record import Holding


class Decision(msgspec.Struct, frozen=True, omit_defaults=True):
    #: Its key in the log. Decisions with one key are merged.
    entry: ClassVar[str]

    def logged(self) -> tuple[str, Any]:
        return self.entry, msgspec.to_builtins(self)

    @classmethod
    def read(cls, logged: Mapping[str, Any]) -> Self | None:
        """From a logged request's decisions, if they hold one of this kind."""
        try:
            return msgspec.convert(logged[cls.entry], cls)
        except (KeyError, msgspec.ValidationError):
            return None


D = TypeVar("D", bound=Decision)


@dataclass(frozen=True, slots=True)
class Decisions:
    made: tuple[Decision, ...] = ()

    def find(self, kind: type[D]) -> D | None:
        for decision in self.made:
            if isinstance(decision, kind):
                return decision
        return None

    def logged(self) -> Json:
        entries: Json = {}
        for decision in self.made:
            name, value = decision.logged()
            entries[name] = entries[name] | value if name in entries else value
        return entries

    def warnings(self) -> Iterator[str]:
        return filter(None, (getattr(decision, "warning", None) for decision in self.made))


class Free(Decision, frozen=True):
    """The entry of a layer that has no decision type of its own."""

    layer: str
    fields: Json

    @property
    def warning(self) -> Any:
        return self.fields.get("warning")

    def logged(self) -> tuple[str, Any]:
        return self.layer, self.fields


class Skipped(Decision, frozen=True):
    layer: str
    cause: str

    def logged(self) -> tuple[str, Any]:
        return self.layer, {"skipped": self.cause}


class Signals(Decision, frozen=True):
    """What `auto` saw."""

    values: Json

    def logged(self) -> tuple[str, Any]:
        return "signals", self.values


class TopicSwitch(Decision, frozen=True):
    entry = "topic"
    switch: bool


class Searched(Decision, frozen=True):
    entry = "passages"
    collections: list[str]
    cached: bool | None = None
    #: By passage id.
    scores: dict[str, float] | None = None
    below_the_floor: dict[str, float] | None = None
    skipped: str | None = None
    #: Each as NAME=VALUE.
    filter: list[str] | None = None
    nothing_found: str | None = None


class Source(msgspec.Struct, frozen=True, omit_defaults=True):
    id: str
    #: None where the caller may see only the id.
    source: str | None = None
    title: str | None = None
    link: str | None = None
    text: str | None = None


class Cited(Decision, frozen=True):
    entry = "passages"
    #: Of each candidate, by id.
    fates: dict[str, str]
    #: In the order of their numbers in the prompt.
    sources: list[Source]


class SummaryLookup(Decision, frozen=True):
    entry = "summary"
    #: Why the cut has no summary of its own.
    state: str | None = None
    facts_kept: float | None = None


class Summarised(Decision, frozen=True):
    entry = "summary"
    #: Positions: how far the summary reaches, and where the cut is.
    covers: int
    needed: int
    #: It may lack the replies before this position.
    since: int = 0


class Recorded(Decision, frozen=True):
    entry = "record"
    chapters: int
    thinnings: int
    #: The first message that it covers.
    start: int
    #: A `Holding` for each message from there on. It is logged with every request, so `wl*3,` stands for `wlwlwl`.
    holds: str

    @classmethod
    def of(cls, chapters: int, thinnings: int, start: int, holdings: list[Holding]) -> Self:
        letters = re.sub(r"(..)\1{2,}", lambda run: f"{run[1]}*{len(run[0]) // 2},", "".join(holdings))
        return cls(chapters, thinnings, start, letters)

    def account(self) -> dict[str, int]:
        """For people."""
        held = Counter(self.holdings().values())
        counts = {"whole": Holding.WHOLE, "in part": Holding.PART, "labels": Holding.LABEL, "thinned": Holding.THINNED}
        return {"chapters": self.chapters, "thinnings": self.thinnings} | {
            name: held[kind] for name, kind in counts.items()
        }

    def holdings(self) -> dict[int, Holding]:
        letters = re.sub(r"(..)\*(\d+),", lambda run: run[1] * int(run[2]), self.holds)
        return dict(enumerate(map(Holding, letters), self.start))


class Recalled(Decision, frozen=True):
    entry = "recall"
    reason: str
    match: float | None = None
    allowed: int | None = None
    #: Indexes of the messages that came back in one piece.
    whole: list[int] = []
    skipped: str | None = None


class TaskShown(Decision, frozen=True):
    entry = "task"
    task: str
    status: str
    slots: Json
    covers: int
    warning: str | None = None


class NotesLeftOut(Decision, frozen=True):
    entry = "notes"
    warning: str


class Marked(Decision, frozen=True):
    account: str

    def logged(self) -> tuple[str, Any]:
        return "markers", self.account


class ModelWindow(Decision, frozen=True):
    entry = "window"
    tokens: int
    source: str
    margin: float


class LayerTokens(Decision, frozen=True):
    tokens: dict[str, int]

    def logged(self) -> tuple[str, Any]:
        return "layers", self.tokens
