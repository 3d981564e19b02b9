"""What a layer may look at: the request, the planned window, and what the gateway gathered for it."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from middleware.cache import ByteCache
from middleware.codec import Json
from middleware.cuts.window import Window
from middleware.history.conversation import Conversation
from middleware.layers.decisions import Decision
from middleware.layers.needs import Gathered
from middleware.prices import Prices

T = TypeVar("T")
Derived = ByteCache[Hashable, Any]


@dataclass(frozen=True, slots=True)
class Scene:
    conversation: Conversation
    window: Window
    gathered: Gathered
    prices: Prices
    derived: Derived
    #: Messages before the window that stay in the prompt, with the reason.
    carried: dict[int, str]
    #: There is an embedding model for old turns.
    compares_meaning: bool = False
    #: The client slides a window of its own, so whatever is made for this history is of no use to the next request.
    client_trims: bool = False
    #: Where each layer leaves its account for the log, under its name.
    decisions: dict[str, Decision | Json] = field(default_factory=dict)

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
