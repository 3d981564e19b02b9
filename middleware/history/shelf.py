"""What the layers have made of one conversation. It passes from turn to turn, and leaves memory with the history."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

_MAX_SLOTS = 24
_OVERHEAD = 400


class _Held(NamedTuple):
    key: Hashable
    value: Any
    size: int


class Shelf:
    """A slot holds the latest few values of one kind. A key names all that its value depends on, so none is stale."""

    __slots__ = ("_slots", "on_resize", "size")

    def __init__(self) -> None:
        self._slots: dict[Hashable, tuple[_Held, ...]] = {}
        self.size = 0
        self.on_resize: Callable[[], None] | None = None

    def get(self, slot: Hashable, key: Hashable) -> _Held | None:
        for held in self._slots.get(slot, ()):
            if held.key == key:
                return held
        return None

    def put(self, slot: Hashable, key: Hashable, value: Any, size: int, keep: int = 1) -> None:
        slots = self._slots.copy()  # a worker thread may be reading it
        slots[slot] = (_Held(key, value, size + _OVERHEAD), *slots.pop(slot, ())[: keep - 1])
        if len(slots) > _MAX_SLOTS:
            del slots[next(iter(slots))]
        self._slots, self.size = slots, sum([held.size for values in slots.values() for held in values])
        if resized := self.on_resize:
            resized()

    def copy(self) -> "Shelf":
        """For work on an earlier state of the conversation, which must not push out what the next turn needs."""
        other = Shelf()
        other._slots = self._slots
        return other
