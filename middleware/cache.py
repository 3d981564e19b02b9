"""Caches that are bounded in bytes, and safe to share with worker threads."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from threading import Lock
from typing import Generic, NamedTuple, TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")
Word = TypeVar("Word", bound=str | bytes)

MIB = 1 << 20
DEFAULT_CACHE_MB = 1024
_ENTRY_OVERHEAD = 250


class CacheSizes(NamedTuple):
    """Bytes for each purpose. These defaults add up to `DEFAULT_CACHE_MB`."""

    conversations: int = 440 * MIB
    #: Single messages and texts that conversations may share.
    texts: int = 48 * MIB
    users: int = 256 * MIB
    knowledge: int = 128 * MIB
    turn_vectors: int = 96 * MIB
    summaries: int = 32 * MIB
    log: int = 24 * MIB

    @classmethod
    def of(cls, megabytes: int) -> "CacheSizes":
        return cls(*[size * megabytes // DEFAULT_CACHE_MB for size in cls()])


DEFAULT_SIZES = CacheSizes()


class ByteCache(Generic[K, V]):
    """Least recently used entries leave first. Callers state each entry's size."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._entries: OrderedDict[K, tuple[V, int]] = OrderedDict()
        self._lock = Lock()
        self.bytes = 0

    def get(self, key: K) -> V | None:
        if (entry := self._entries.get(key)) is None:
            return None
        try:  # noqa: SIM105  (this is the hottest line there is, and `suppress` costs more than all of it)
            self._entries.move_to_end(key)
        except KeyError:
            pass  # another thread has just evicted it
        return entry[0]

    def put(self, key: K, value: V, size: int = 0) -> None:
        size += _ENTRY_OVERHEAD
        with self._lock:
            self._remove(key)
            if size > self._max_bytes:
                return
            self._entries[key] = (value, size)
            self.bytes += size
            while self.bytes > self._max_bytes:
                self.bytes -= self._entries.popitem(last=False)[1][1]

    def discard(self, key: K) -> None:
        with self._lock:
            self._remove(key)

    def clear(self) -> None:
        with self._lock:
            self._entries.clear()
            self.bytes = 0

    def _remove(self, key: K) -> None:
        if (entry := self._entries.pop(key, None)) is not None:
            self.bytes -= entry[1]


def word_cache(compute: Callable[[Word], V], capacity: int, longest: int) -> Callable[[Word], V]:
    """For a function that runs on every word: a hit is a bare dictionary lookup. When full, it starts again."""

    class Words(dict[Word, V]):
        def __missing__(self, word: Word) -> V:
            if len(self) >= capacity:
                self.clear()
            value = compute(word)
            if len(word) <= longest:
                self[word] = value
            return value

    return Words().__getitem__
