"""What a layer may look at: the request, the planned window, and what the gateway gathered for it."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, TypeVar

from middleware.cache import ByteCache
from middleware.codec import Json
from middleware.cuts.costs import reckoned
from middleware.cuts.policy import Room
from middleware.cuts.window import Window
from middleware.history.conversation import Conversation
from middleware.history.shelf import Shelf
from middleware.layers.decisions import Decision
from middleware.layers.needs import Gathered
from middleware.memory.purse import Purse, purse_of, without_cuts
from middleware.prices import Prices

T = TypeVar("T")
Derived = ByteCache[Hashable, Any]


@dataclass(frozen=True, slots=True)
class Scene:
    #: How far back to look for a value that was made at an earlier cut.
    CUTS_SEARCHED: ClassVar[int] = 8

    conversation: Conversation
    window: Window
    gathered: Gathered
    prices: Prices
    #: For values that conversations share.
    derived: Derived
    #: Messages before the window that stay in the prompt, with the reason.
    carried: dict[int, str]
    #: There is an embedding model for old turns.
    compares_meaning: bool = False
    #: The room reserved for each layer, by name, and what that leaves for history.
    shares: Mapping[str, int] = field(default_factory=dict)
    room: Room | None = None
    #: Where a layer notes the text that it shows of each dropped message, so that later ones do not repeat it.
    quoted: dict[str, Mapping[int, str]] = field(default_factory=dict)
    #: The remembered statements of the user that the opening shows.
    statements: set[str] = field(default_factory=set)
    #: Where each layer leaves its account for the log, under its name.
    decisions: dict[str, Decision | Json] = field(default_factory=dict)
    #: Stands in for the conversation's own.
    other_shelf: Shelf | None = None

    @property
    def has_dropped(self) -> bool:
        return self.window.start > self.conversation.lead

    @property
    def has_cut(self) -> bool:
        """Something is dropped, or at least stubbed."""
        return self.window.edge > self.conversation.lead

    @property
    def origin(self) -> int:
        """Where the history that may be summarised or recalled begins."""
        return max(self.conversation.lead, self.gathered.cleared)

    @property
    def shelf(self) -> Shelf:
        return self.other_shelf or self.conversation.shelf

    def purse(self) -> Purse:
        assert self.room is not None
        conversation, window, prices = self.conversation, self.window, reckoned(self.prices)
        if window.cuts:
            return purse_of(conversation, window.cuts, self.room.memory, prices)
        return without_cuts(conversation, window.edge, prices)

    def quoted_key(self) -> tuple[Any, ...]:
        """Identifies `quoted` among the requests that drop the same messages."""
        return tuple([(name, self.decisions.get(name), self.shares.get(name)) for name in self.quoted])

    def shows(self, index: int, text: str) -> bool:
        """Whether the prompt already holds this part of a dropped message."""
        for held in self.quoted.values():
            if text in held.get(index, ""):
                return True
        return index in self.carried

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

    def kept(
        self,
        slot: Hashable,
        key: Hashable,
        compute: Callable[[], T],
        size: Callable[[T], int],
        keep: int = 1,
        lasting: bool = False,
    ) -> T:
        """Like `cached`, for a value of this conversation alone. Only the latest `keep` of a slot stay.

        A `lasting` value is plain data, which is kept packed when the history has to leave memory.
        """
        if (held := self.shelf.get(slot, key)) is not None:
            value: T = held.value
        else:
            value = compute()
            self.shelf.put(slot, key, value, size(value), keep, lasting)
        return value

    def grown(
        self,
        slot: Hashable,
        empty: Callable[[], T],
        extend: Callable[[T, int, int], T],
        size: Callable[[T], int],
        lasting: bool = False,
    ) -> T:
        """A value over all messages before the window's edge, extended from the one made at an earlier cut."""
        edge = self.window.edge

        def compute() -> T:
            for cut in reversed(self.window.cuts[-self.CUTS_SEARCHED :]):
                if cut.edge < edge and (held := self.shelf.get(slot, self.key(cut.edge))) is not None:
                    return extend(held.value, cut.edge, edge)
            return extend(empty(), self.conversation.lead, edge)

        return self.kept(slot, self.key(edge), compute, size, lasting=lasting)
