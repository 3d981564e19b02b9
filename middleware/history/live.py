"""The conversations that a process holds in memory, and which of them give way when it is full.

Live conversations take turns, so the one unused for longest is the next to be needed, and evicting it would make every
request a miss. Here most of the room goes to residents. Others pass through the rest as visitors, and one of them takes
a resident's place only by coming back sooner than that resident did. Past the limit, the share of hits then falls
gradually. This is the LIRS policy (Jiang and Zhang, 2002), in bytes.

One that has to leave while it is still live stays as a sleeper, if there is room: only what is dearest to make again,
packed into a twentieth of the size.
"""

from collections import OrderedDict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import partial
from threading import Lock
from typing import Generic, TypeVar

from middleware.history.shelf import Packed, Shelf

V = TypeVar("V")

_SLEEPERS_SHARE = 0.4
#: Of what the sleepers leave.
_RESIDENTS_SHARE = 7 / 8
# A conversation has ended once a cache's worth of small ones could all have had a turn, or twice its own last pause.
_SMALL_CONVERSATION = 64 * 1024
_BYTES_A_TRACE = 8 * 1024
_PACKING = 20


@dataclass(slots=True, eq=False)
class Entry(Generic[V]):
    keys: tuple[Hashable, ...]
    #: None in the trace of an evicted conversation, which only tells when it was last used.
    value: V | None
    shelf: Shelf | None
    own_size: int
    #: These two count requests.
    used_at: int
    patience: int
    size: int = 0
    packed: Packed | None = None


class Live(Generic[V]):
    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._by_key: dict[Hashable, Entry[V]] = {}
        self._residents: OrderedDict[Entry[V], None] = OrderedDict()
        self._visitors: OrderedDict[Entry[V], None] = OrderedDict()
        self._sleepers: OrderedDict[Entry[V], None] = OrderedDict()
        self._traces: OrderedDict[Entry[V], None] = OrderedDict()
        self._lock = Lock()
        self._now = self._resident_bytes = self._sleeper_bytes = self.bytes = 0

    def __len__(self) -> int:
        return len(self._residents) + len(self._visitors)

    def get(self, key: Hashable) -> Entry[V] | None:
        return self._by_key.get(key)

    def put(self, keys: Iterable[Hashable], value: V, size: int, shelf: Shelf, earlier: Entry[V] | None) -> Entry[V]:
        """Files a conversation's latest turn, in place of its `earlier` one."""
        with self._lock:
            now = self._now = self._now + 1
            pause = now - earlier.used_at if earlier else 0
            patience = max(self._max_bytes // _SMALL_CONVERSATION, 2 * pause)
            entry = Entry(tuple(keys), value, shelf, size, now, patience, size + shelf.size)
            oldest = next(iter(self._residents), None)
            resides = earlier is not None and oldest is not None and earlier.used_at >= oldest.used_at
            if earlier:
                self._forget(earlier)
            self._expire()
            if entry.size > self._max_bytes:
                return Entry((), None, None, 0, now, patience)
            if resides or self._resident_bytes + entry.size <= self._residents_room():
                self._residents[entry] = None
                self._resident_bytes += entry.size
            else:
                self._visitors[entry] = None
            self.bytes += entry.size
            for key in entry.keys:
                self._by_key[key] = entry
            shelf.on_resize = partial(self._resize, entry)
            self._make_room()
            return entry

    def _resize(self, entry: Entry[V]) -> None:
        with self._lock:
            if entry.shelf is not None:
                growth = entry.own_size + entry.shelf.size - entry.size
                entry.size, self.bytes = entry.size + growth, self.bytes + growth
                self._resident_bytes += growth if entry in self._residents else 0
                self._make_room()

    def _residents_room(self) -> float:
        return (self._max_bytes - self._sleeper_bytes) * _RESIDENTS_SHARE

    def _expire(self) -> None:
        for queue in (self._residents, self._visitors, self._sleepers):
            while queue and self._now - (oldest := next(iter(queue))).used_at > oldest.patience:
                self._evict(oldest)

    def _make_room(self) -> None:
        while self._resident_bytes > self._residents_room() or self.bytes > self._max_bytes:
            if self._resident_bytes > self._residents_room():
                # Where the residents have merely grown, the oldest is due next, and as a visitor it lasts until then.
                oldest = self._residents.popitem(last=False)[0]
                self._resident_bytes -= oldest.size
                self._visitors[oldest] = None
            else:
                self._put_to_sleep(next(iter(self._visitors)))

    def _put_to_sleep(self, entry: Entry[V]) -> None:
        """Sleepers never make way for each other, or again none would last until its turn."""
        room = self._max_bytes * _SLEEPERS_SHARE - self._sleeper_bytes
        packed = entry.shelf.packed() if entry.shelf and room > entry.size / _PACKING else None
        self._evict(entry)
        if packed and packed.size <= room and entry in self._traces:
            entry.packed, self._sleepers[entry] = packed, None
            self._sleeper_bytes += packed.size
            self.bytes += packed.size

    def _evict(self, entry: Entry[V]) -> None:
        self._release(entry)
        self._traces[entry] = None
        if len(self._traces) > self._max_bytes // _BYTES_A_TRACE:
            self._forget(next(iter(self._traces)))

    def _forget(self, entry: Entry[V]) -> None:
        self._release(entry)
        self._traces.pop(entry, None)
        for key in entry.keys:
            if self._by_key.get(key) is entry:
                del self._by_key[key]

    def _release(self, entry: Entry[V]) -> None:
        if entry.packed:
            del self._sleepers[entry]
            self._sleeper_bytes -= entry.packed.size
            self.bytes -= entry.packed.size
            entry.packed = None
        if entry.shelf is None:
            return
        if entry in self._residents:
            del self._residents[entry]
            self._resident_bytes -= entry.size
        else:
            del self._visitors[entry]
        self.bytes -= entry.size
        entry.shelf.on_resize = None
        entry.shelf = entry.value = None
