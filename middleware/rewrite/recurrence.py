"""How much of a client's prompt comes back in its next request, which is all that is worth a cache marker.

A marker is a bet: the write costs a premium, and only a read repays it. A client that appends wins every time. One that
moves a note, wraps its latest turn, slides a window, stamps the time or pauses too long would lose every time. So each
request is compared with the one before it, and a prefix that has not recurred is bet on only out of earlier winnings.
With nothing to compare, as after a restart, a client is taken to append, unless its request shows otherwise.
"""

import re
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from middleware.cache import MIB, ByteCache
from middleware.history.continuity import previous_end
from middleware.history.conversation import Conversation
from middleware.prices import Prices
from middleware.rewrite.prompt import Prompt
from middleware.rewrite.savings import lasting_tokens

# A request is filed under this many of its last and first prefixes, and looked for by this many of its last replies.
_LAST_FILED, _FIRST_FILED, _REPLIES_SOUGHT = 64, 8, 8
# A cut, and the summary that missed it.
_MOST_MISSES = 2
_COMPACTED = 0.75
# A client's standing falls with each request that nothing led up to, and rises with each that is then continued.
_STANDING, _CONTINUED, _ONE_OFF, _UNDER_WAY = 8.0, 4.0, 1.0, 1 / 16
_CLOCK = re.compile(r"\d:\d\d:\d\d|\d{4}-\d\d-\d\d[T ]\d\d:\d\d")


class Outlook(NamedTuple):
    #: The tools and the system prompt are expected to recur.
    head: bool
    #: So are the messages before this position.
    until: int
    #: So is the record, though the cuts come too often for what follows it.
    record: bool = False


@dataclass(slots=True)
class _Seen:
    """One request, and the account of its conversation so far."""

    at: float
    end: int
    tokens: int
    shape: str
    #: Where it parts from the request before it, and how many of that one's messages did not come back.
    shared: int = 0
    tail: int = 0
    outlook: Outlook = Outlook(False, 0)
    #: The size of the prefix that it had cached.
    cached: int = 0
    #: What markers have saved, in uncached tokens.
    credit: float = 0
    #: Requests running whose prefix did recur, or did not; and all writes that were never read.
    hits: int = 0
    misses: int = 0
    lost: int = 0
    is_stranger: bool = False


class Recurrence:
    def __init__(self) -> None:
        self._requests: ByteCache[Hashable, _Seen] = ByteCache(24 * MIB)
        self._heads: ByteCache[int, float] = ByteCache(2 * MIB)
        self._standings: ByteCache[Hashable, float] = ByteCache(MIB)

    def outlook(self, prompt: Prompt, client: Hashable, prices: Prices, now: float, remember: bool = True) -> Outlook:
        """`client` stands for all else that tells one cache, or one way of rewriting, from another."""
        conversation, fields = prompt.request.conversation, prompt.request.envelope.fields
        system = [message.digest for message in conversation.messages[: conversation.lead]]
        head = hash((client, *system, *map(fields.get, conversation.wire.prompt_fields)))
        seen = _Seen(now, _settled_end(conversation), prompt.request.tokens, prompt.shape)
        head_recurs = now - (self._heads.get(head) or -prices.ttl_seconds - 1) <= prices.ttl_seconds
        standing = self._standings.get(client) or 0.0

        earlier = self._by_prefix(head, conversation, seen) or self._by_content(client, conversation)
        if earlier is None:
            seen.is_stranger = True
            hopeful = standing > -_STANDING and not _looks_unstable(conversation, head_recurs)
            _bet(prompt, seen, seen.end if hopeful else 0, prices)
            if prices.cacheable(prompt.tokens) and (_may_go_on(prompt) or not head_recurs):
                standing -= _UNDER_WAY if len(conversation) - conversation.lead > 4 else _ONE_OFF
        else:
            standing += _CONTINUED if earlier.is_stranger and seen.shared else 0
            _follow(prompt, earlier, seen, prices)
        if remember:
            self._heads.put(head, now)
            self._standings.put(client, min(max(standing, -2 * _STANDING), 0))
            self._file(client, head, conversation, seen)
        return seen.outlook._replace(head=head_recurs or seen.outlook.head)

    def _by_prefix(self, head: int, conversation: Conversation, seen: _Seen) -> _Seen | None:
        for position in range(seen.end, conversation.lead, -1):
            if earlier := self._requests.get((head, conversation.links[position])):
                seen.shared, seen.tail = position, earlier.end - position
                return earlier
        return None

    def _by_content(self, client: Hashable, conversation: Conversation) -> _Seen | None:
        """The request before, where the system prompt or the start of the history has changed since."""
        keys = [conversation.chain[previous_end(conversation) or 0], *islice(_replies(conversation), _REPLIES_SOUGHT)]
        return next(filter(None, (self._requests.get((client, key)) for key in keys)), None)

    def _file(self, client: Hashable, head: int, conversation: Conversation, seen: _Seen) -> None:
        first = max(seen.shared, conversation.lead + 1)
        for position in range(first, seen.end + 1):
            if position < first + _FIRST_FILED or position > seen.end - _LAST_FILED:
                self._requests.put((head, conversation.links[position]), seen)
        if seen.end > conversation.lead:
            for key in (conversation.chain[seen.end], *islice(_replies(conversation), 1)):
                self._requests.put((client, key), seen, 200)


def _follow(prompt: Prompt, earlier: _Seen, seen: _Seen, prices: Prices) -> None:
    conversation = prompt.request.conversation
    # Requests that another worker served in between have kept the cache alive, as far as anyone here knows.
    unseen_between = earlier.end < (previous_end(conversation) or 0) and earlier.end < seen.end - 2
    fresh = seen.at - earlier.at <= prices.ttl_seconds
    alive = unseen_between or (fresh and seen.shape == earlier.shape)
    recurs = alive and seen.shared > 0
    read = earlier.cached if recurs and earlier.outlook.until <= seen.shared else 0
    seen.credit = earlier.credit + read * (1 - prices.read)
    seen.hits, seen.misses = (earlier.hits + 1, 0) if recurs else (0, earlier.misses + 1)
    seen.lost = earlier.lost + (earlier.cached > 0 and not read)

    affordable = seen.credit >= prompt.tokens * (prices.write - 1)
    if not seen.shared:
        slid = seen.end <= earlier.end + 1 and seen.tokens > _COMPACTED * earlier.tokens
        until = seen.end if affordable and seen.misses == 1 and not slid else 0
    elif read or (recurs and seen.hits >= seen.lost) or (affordable and seen.misses <= _MOST_MISSES):
        moves_along = seen.tail == earlier.tail and seen.shared > earlier.shared
        until = max(seen.end - seen.tail, seen.shared) if moves_along or not seen.tail else seen.shared
    else:
        until = 0
    _bet(prompt, seen, until, prices, read)
    if not until and fresh and seen.shared and lasting_tokens(seen.shape, earlier.shape):
        seen.outlook = Outlook(False, 0, record=True)


def _bet(prompt: Prompt, seen: _Seen, until: int, prices: Prices, read: int = 0) -> None:
    conversation = prompt.request.conversation
    if until:
        until = until if _may_go_on(prompt) else conversation.lead
        seen.outlook = Outlook(True, until)
        seen.cached = prices.cacheable(prompt.tokens - conversation.tokens(until, len(conversation)))
        seen.credit -= max(seen.cached - read, 0) * (prices.write - 1)


def _may_go_on(prompt: Prompt) -> bool:
    """A lone question may never be continued."""
    conversation = prompt.request.conversation
    return _settled_end(conversation) - conversation.lead > 1 or prompt.request.envelope.has_tools


def _settled_end(conversation: Conversation) -> int:
    """Before a prefill, which the reply replaces, and before an instruction that trails the question."""
    end = len(conversation)
    while end > conversation.lead and conversation.messages[end - 1].role in ("assistant", "system"):
        end -= 1
    return end


def _looks_unstable(conversation: Conversation, head_recurs: bool) -> bool:
    """A long history that opens in mid-turn has been trimmed, and a clock in the system prompt will move."""
    lead, messages = conversation.lead, conversation.messages
    if len(conversation) - lead > _FIRST_FILED and messages[lead].role != "user":
        return True
    return not head_recurs and any(_CLOCK.search(message.text) for message in messages[:lead])


def _replies(conversation: Conversation) -> Iterator[bytes]:
    """Latest first, each with what it answers, since a short reply alone tells no conversation apart."""
    messages = conversation.messages
    for index in range(_settled_end(conversation) - 1, conversation.lead, -1):
        if messages[index].role == "assistant":
            yield messages[index - 1].digest + messages[index].digest
