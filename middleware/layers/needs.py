"""What the pure steps ask the gateway to fetch, and what comes back. `gateway/engine/gather.py` serves them all."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from middleware.memory.task_state import TaskState
from middleware.retrieval.passage import Passage

if TYPE_CHECKING:  # it needs numpy, which is slow to import
    from middleware.memory.user_memory import Remembered


class SessionNeed(msgspec.Struct, frozen=True):
    """What an app or the operator set on the session."""

    session_id: str


class PassagesNeed(msgspec.Struct, frozen=True):
    collections: tuple[str, ...]


class TaskNeed(msgspec.Struct, frozen=True):
    #: Otherwise only a declared trigger starts the tracking, and it stops when the task ends.
    always: bool


class UserNeed(msgspec.Struct, frozen=True):
    """What is remembered of the user."""

    user_id: str


class RememberNeed(msgspec.Struct, frozen=True):
    """Stores the user's new messages, and which of the old ones this turn was shown."""

    #: How many messages are dropped.
    cut: int


class ChoiceNeed(msgspec.Struct, frozen=True):
    """The classifier's choice among some modes."""

    candidates: tuple[str, ...]


class Stretch(NamedTuple):
    """The messages that one cut drops."""

    start: int
    end: int
    #: In uncached tokens: the price of repeating the cached prompt up to `end`, and what a summary may cost.
    repeating: float
    funds: float | None = None


class SummaryNeed(msgspec.Struct, frozen=True):
    """A summary of the messages from `origin` to the `cut`, and the one for the `upcoming` cut made ready."""

    origin: int
    cut: Stretch
    upcoming: Stretch | None
    tokens: int
    #: The layer's own limit. A summary stored for any length up to it can stand in.
    longest: int


class SimilarityNeed(msgspec.Struct, frozen=True):
    """How close in meaning each of `texts` is to the question. `key` stands for the texts."""

    question: str
    key: Hashable
    texts: Sequence[str]


Need = SessionNeed | UserNeed | RememberNeed | PassagesNeed | TaskNeed | ChoiceNeed | SummaryNeed | SimilarityNeed


class Brief(NamedTuple):
    """What is known of a request before it is routed and cut."""

    #: Those that the header, the mode or the settings name.
    collections: tuple[str, ...]
    #: The operator has declared tasks, or the app has set a task's values.
    expects_tasks: bool
    user_id: str | None = None


class Reach(NamedTuple):
    """How much of a user's memory one turn sees, each as the number of the last item."""

    #: When the conversation began. It decides the room that is reserved.
    began: int
    #: In the opening block, which is renewed only when `cut` moves.
    opening: int
    cut: int
    #: In this turn's search.
    searched: int

    def at(self, cut: int) -> "Reach":
        return self if cut == self.cut else self._replace(opening=self.searched, cut=cut)


@dataclass(frozen=True, slots=True)
class KnownUser:
    #: The items up to `reach.searched`.
    memory: "Remembered"
    reach: Reach
    #: The keys of the messages that this conversation holds itself.
    own: frozenset[bytes]


@dataclass(frozen=True, slots=True)
class Summary:
    text: str
    #: The position up to which it covers the conversation.
    end: int
    #: It may lack the replies before this position.
    since: int = 0


class Gathered(msgspec.Struct, frozen=True):
    """The answers to the needs. Whatever is missing, the rewrite goes on without it."""

    #: The mode named earlier in the session.
    session_mode: str | None = None
    notes: tuple[str, ...] = ()
    has_task_values: bool = False
    collections: tuple[str, ...] = ()
    #: Candidates above the relevance floor, best first.
    passages: Sequence[Passage] = ()
    task: TaskState | None = None
    user: KnownUser | None = None
    #: The classifier's.
    choice: str | None = None
    summary: Summary | None = None
    #: The question's similarity to each entry of the recall index, when there is an embedding model.
    similarities: Sequence[float] | None = None
    #: The current turn opens a new subject.
    new_topic: bool = False
    #: History before this position was cleared at a topic switch.
    cleared: int = 0

    @property
    def is_empty(self) -> bool:
        return not (self.notes or self.collections or self.task or self.cleared or self.user)
