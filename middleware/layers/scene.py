"""What a layer may look at: the request, the planned window, and what the gateway gathered for it."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from middleware.cache import ByteCache
from middleware.codec import Json
from middleware.cuts.window import Window
from middleware.history.conversation import Conversation
from middleware.memory.task_state import TaskState
from middleware.prices import Prices
from middleware.retrieval.passage import Passage

T = TypeVar("T")
Derived = ByteCache[Hashable, Any]


@dataclass(frozen=True, slots=True)
class Summary:
    text: str
    #: The position up to which it covers the conversation.
    end: int


@dataclass(slots=True)
class Gathered:
    """The results of I/O. Whatever is missing, the rewrite goes on without it."""

    notes: tuple[str, ...] = ()
    collections: tuple[str, ...] = ()
    #: Candidates above the relevance floor, best first.
    passages: Sequence[Passage] = ()
    task: TaskState | None = None
    summary: Summary | None = None
    #: The question's similarity to each entry of the recall index, when there is an embedding model.
    similarities: Sequence[float] | None = None
    #: The current turn opens a new subject.
    new_topic: bool = False
    #: History before this position was cleared at a topic switch.
    cleared: int = 0

    @property
    def is_empty(self) -> bool:
        return not (self.notes or self.collections or self.task or self.cleared)


@dataclass(slots=True)
class Scene:
    conversation: Conversation
    window: Window
    gathered: Gathered
    prices: Prices
    derived: Derived
    #: Messages before the window that stay in the prompt, with the reason.
    carried: dict[int, str]
    #: For the log: what each layer decided, by layer.
    decisions: dict[str, Json] = field(default_factory=dict)

    @property
    def has_dropped(self) -> bool:
        return self.window.start > self.conversation.lead

    @property
    def origin(self) -> int:
        """Where the history that may be summarised or recalled begins."""
        return max(self.conversation.lead, self.gathered.cleared)

    def key(self, position: int) -> Hashable:
        """Identifies the messages before `position`, for caching what is derived from them."""
        conversation = self.conversation
        return conversation.links[position], position, conversation.tokenizer

    def cached(self, key: Hashable, compute: Callable[[], T], size: Callable[[T], int]) -> T:
        held: tuple[T] | None = self.derived.get(key)
        if held is None:
            held = (compute(),)
            self.derived.put(key, held, size(held[0]))
        return held[0]

    def grown(self, kind: Hashable, empty: T, extend: Callable[[T, int, int], T], size: Callable[[T], int]) -> T:
        """A value over all dropped messages, extended from the one made at an earlier cut."""

        def compute() -> T:
            for position in self.window.earlier:
                if (held := self.derived.get((kind, self.key(position)))) is not None:
                    self.derived.discard((kind, self.key(position)))
                    return extend(held[0], position, self.window.start)
            return extend(empty, self.conversation.lead, self.window.start)

        return self.cached((kind, self.key(self.window.start)), compute, size)
