"""Finds the earlier request that a body continues, or else one that it resembles."""

import os
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from xxhash import xxh3_128_intdigest

from middleware.history.conversation import Conversation
from middleware.history.live import Entry, Live
from middleware.wire import Wire

WORTH_REMEMBERING = 4096
# A body is filed under the bytes just before a multiple of the stride, where its next turn looks for it.
_STRIDE, _SAMPLE, _STRIDES_SEARCHED = 512, 96, 256
# And under two neighbouring messages, far enough from its end to outlast a template or a marker on the latest turn.
_PAIR_FROM_THE_END, _PAIRS_SEARCHED = 6, 64
_SEED = int.from_bytes(os.urandom(8))
_OVERHEAD = 3000


@dataclass(slots=True)
class KnownBody:
    """An earlier body. Its bytes are not kept: its messages hold them already."""

    #: Where its last message ends, or 0 if that is not certain.
    end: int
    fields_before: dict[str, bytes]
    #: Those of the conversation's messages that came from another field.
    opening: list[bytes]
    conversation: Conversation
    #: Of the bytes before `end`.
    digest: int = 0
    entry: "Entry[KnownBody] | None" = None


class KnownBodies:
    def __init__(self, max_bytes: int, lookups: Counter[str]) -> None:
        self._live: Live[KnownBody] = Live(max_bytes)
        #: Of the requests that go on with a conversation, those that found it in memory ("hit") and not ("miss").
        self._lookups = lookups

    def continued_by(self, body: bytes, wire: Wire, tenant: str) -> KnownBody | None:
        if len(body) < WORTH_REMEMBERING:
            return None
        last = len(body) - len(body) % _STRIDE
        for offset in range(last, max(last - _STRIDES_SEARCHED * _STRIDE, 0), -_STRIDE):
            entry = self._live.get(_place(body, offset, wire, tenant))
            if entry and (known := entry.value) and known.digest == _digest(body, known.end):
                return known
        return None

    def like(self, raws: Sequence[bytes], wire: Wire, tenant: str) -> Entry[KnownBody] | None:
        for end in range(len(raws), max(len(raws) - _PAIRS_SEARCHED, 1), -1):
            if entry := self._live.get((tenant, wire, hash(raws[end - 2]), hash(raws[end - 1]))):
                return entry
        return None

    def file(self, known: KnownBody, body: bytes, tenant: str, replaced: Entry[KnownBody] | None) -> None:
        conversation, wire = known.conversation, known.conversation.wire
        if (was_held := replaced is not None and replaced.value is not None) or conversation.has_replies:
            self._lookups["hit" if was_held else "miss"] += 1
        keys: list[Hashable] = []
        if known.end >= _STRIDE:
            known.digest = _digest(body, known.end)
            keys.append(_place(body, known.end - known.end % _STRIDE, wire, tenant))
        first = max(len(conversation) - _PAIR_FROM_THE_END, conversation.lead)
        if len(pair := conversation.messages[first : first + 2]) == 2:
            keys.append((tenant, wire, hash(pair[0].raw), hash(pair[1].raw)))
        size = conversation.size + sum(map(len, known.fields_before.values())) + _OVERHEAD
        known.entry = self._live.put(keys, known, size, conversation.shelf, replaced)


def _place(body: bytes, offset: int, wire: Wire, tenant: str) -> Hashable:
    return tenant, wire, offset, hash(body[offset - _SAMPLE : offset])


def _digest(body: bytes, end: int) -> int:
    return xxh3_128_intdigest(memoryview(body)[:end], _SEED)
