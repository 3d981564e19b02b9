"""What the layers have made of one conversation. It passes from turn to turn, and its lasting part can be packed."""

import pickle
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import brotli

_MAX_SLOTS = 24
_OVERHEAD = 400
_PACKED_OVERHEAD = 1000


class _Held(NamedTuple):
    key: Hashable
    value: Any
    size: int
    #: It is dear to make again and small once packed, so it may outlast the history.
    lasting: bool = False
    packed: bytes = b""


class Shelf:
    """A slot holds the latest few values of one kind. Forks share it, so a key or its value names its history."""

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

    def put(self, slot: Hashable, key: Hashable, value: Any, size: int, keep: int = 1, lasting: bool = False) -> None:
        self._add(slot, _Held(key, value, size + _OVERHEAD, lasting), keep)

    def copy(self) -> "Shelf":
        """For work on an earlier state of the conversation, which must not push out what the next turn needs."""
        other = Shelf()
        other._slots = self._slots
        return other

    def packed(self) -> "Packed | None":
        latest = {slot: values[0] for slot, values in self._slots.items() if values[0].lasting}
        return Packed({slot: _pack(held) for slot, held in latest.items()}) if latest else None

    def _add(self, slot: Hashable, new: _Held, keep: int) -> None:
        slots = self._slots.copy()  # a worker thread may be reading it
        slots[slot] = (new, *slots.pop(slot, ())[: keep - 1])
        if len(slots) > _MAX_SLOTS:
            del slots[next(iter(slots))]
        self._slots = slots
        self.size = sum([held.size + len(held.packed) for values in slots.values() for held in values])
        if resized := self.on_resize:
            resized()


class Packed:
    """A shelf's lasting values. These bytes never leave the process, so `pickle` is safe."""

    __slots__ = ("_slots", "size")

    def __init__(self, slots: dict[Hashable, _Held]) -> None:
        self._slots = slots
        self.size = sum([len(held.packed) + _PACKED_OVERHEAD for held in slots.values()])

    def unpacked(self) -> Shelf:
        """Each value keeps its bytes, since most are unchanged when the conversation next leaves memory."""
        shelf = Shelf()
        for slot, held in self._slots.items():
            shelf._add(slot, held._replace(value=pickle.loads(brotli.decompress(held.packed))), keep=1)
        return shelf


def _pack(held: _Held) -> _Held:
    return held._replace(value=None, packed=held.packed or brotli.compress(pickle.dumps(held.value), quality=2))
