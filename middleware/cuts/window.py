"""The window of recent turns: its options in a mode, and where it stands for one request."""

from typing import Annotated, Literal, NamedTuple

import msgspec

from middleware.schema import Count, Positive, Section, check_patterns
from middleware.steps.tools import ToolNames
from middleware.steps.uses import Place
from middleware.wire.message import Message


class Recent(Section, frozen=True):
    """The layer of recent turns. It has no template: its messages go as they came."""

    limit: Positive | None = 4000
    roomy: Positive | None = None
    floor: Count = 0
    priority: int = 90
    turns: Positive | None = None
    #: Cut, and so refresh the summary, at least this often.
    every_turns: Positive | None = None
    #: Slide on every turn, for upstreams with no cache.
    exact: bool = False
    #: The share of the window that one cut removes.
    drop: Annotated[float, msgspec.Meta(ge=0.1, le=0.95)] = 0.5
    truncation: Literal["drop", "shorten", "stub"] = "drop"
    shorten_to: Positive = 80
    keep: str | None = None
    exempt_tools: tuple[str, ...] = ()
    tools: ToolNames = ToolNames()

    def __post_init__(self) -> None:
        check_patterns(self.keep or "")

    @property
    def turn_limit(self) -> int | None:
        return self.turns or (int(self.every_turns / self.drop) if self.every_turns else None)


class Head(NamedTuple):
    """All that an agent's cut leaves before its edge. It is settled at the cut, and stands until the next."""

    #: How many messages the cut took into account.
    seen: int
    tokens: int
    #: What history may reach before the next cut is forced.
    room: int
    #: Messages before the cut's start that stay, with the reason.
    carried: dict[int, str]
    #: Messages that stay in a shorter form, with the reason.
    forms: dict[int, tuple[Message, str]]
    #: The calls and results that stay whole.
    whole: frozenset[Place]
    #: Whether the latest exchange was so large that it pushed out some of the working set.
    crowded: bool
    tools: ToolNames
    #: What the cuts so far have saved, net of their cost, in uncached tokens.
    saved: float = 0


class Cut(NamedTuple):
    #: Messages before `start` are dropped, and those from there to `edge` are stubbed or shortened.
    start: int
    edge: int
    cause: str = ""
    #: The message whose arrival made it due.
    at: int = 0
    head: Head | None = None


class Window(NamedTuple):
    start: int
    edge: int
    cause: str
    #: Every cut that led here, oldest first and without its head. A window that slides on every turn has none.
    cuts: tuple[Cut, ...] = ()
    #: The next `start`, once it is close.
    upcoming: int | None = None
    head: Head | None = None

    def before(self, position: int, lead: int) -> "Window":
        """The window as it stood before the cut at `position`."""
        cuts = tuple([cut for cut in self.cuts if cut.start < position])
        return Window(*cuts[-1][:3], cuts) if cuts else Window(lead, lead, "")
