"""Works out each log row's costs, from what earlier requests have left in the provider's cache."""

from dataclasses import dataclass
from datetime import UTC
from typing import Any, NamedTuple

from sqlalchemy import select
from sqlalchemy.ext.asyncio import AsyncConnection

from gateway.store.outcome import failed, has_failed
from gateway.store.schema import logs
from middleware.cache import MIB, ByteCache
from middleware.prices import Prices
from middleware.rewrite.result import outgrew
from middleware.rewrite.savings import (
    CLIENT_TRIMS,
    FIRST_REQUEST,
    MODEL_CHANGED,
    PROVIDER_MISS,
    Footprint,
    Usage,
    account,
    reusable,
)

_KEYS_PER_QUERY = 2000
# One history may be sent under several system prompts, modes or models, and each has a cache of its own.
_WAYS_PER_HISTORY = 4


@dataclass(slots=True)
class Unsettled:
    """What the ledger needs to know of a request, besides its row."""

    footprint: Footprint
    #: Where the conversation's previous request would have been filed.
    previous_key: bytes | None
    head_tokens: int
    prices: Prices
    usage: Usage
    client_rewrote: bool
    #: What the provider billed besides the request itself. It is taken to be the same with no gateway.
    billed_apart: float = 0


class _Previous(NamedTuple):
    model: str
    miss_cause: str | None
    footprint: Footprint

    @property
    def way(self) -> tuple[str, str, bytes]:
        return self.model, self.footprint.mode, self.footprint.system_key


class Ledger:
    def __init__(self, max_bytes: int) -> None:
        self._requests: ByteCache[bytes, tuple[_Previous, ...]] = ByteCache(max_bytes)
        self._systems: ByteCache[tuple[bytes, str], float] = ByteCache(2 * MIB)

    async def settle(self, connection: AsyncConnection, entries: list[tuple[dict[str, Any], Unsettled]]) -> None:
        """Another process may have served the previous request, so what is not remembered is looked up."""
        own = {row["history_key"] for row, _ in entries}
        wanted = {item.previous_key for _, item in entries if item.previous_key} - own
        await self._load(connection, [key for key in wanted if self._requests.get(key) is None])
        for row, item in entries:
            if row["predicted_cached_tokens"] is None:  # a batch that is tried again keeps its figures
                self._settle(row, item)

    def _settle(self, row: dict[str, Any], item: Unsettled) -> None:
        now, prices = item.footprint._replace(outgrew=outgrew(row["reason"])), item.prices

        def reuse(previous: _Previous) -> int:
            return reusable(now, previous.footprint, 0, prices)[0]

        before = (self._requests.get(item.previous_key) if item.previous_key else None) or ()
        repeated = self._requests.get(row["history_key"]) or ()
        fresh = [same for same in repeated if now.at - same.footprint.at <= prices.ttl_seconds]
        compared = max((one for one in (*fresh, *before) if one.model == row["model"]), key=reuse, default=None)
        system = (now.system_key, row["model"])
        head = item.head_tokens if now.at - (self._systems.get(system) or 0) <= prices.ttl_seconds else 0
        has_cache = not (compared and compared.miss_cause == PROVIDER_MISS)
        usage = Usage(completion=item.usage.completion) if row["shadow"] else item.usage
        costs = account(now, compared.footprint if compared else None, head, prices, usage, has_cache)
        row["predicted_cached_tokens"] = costs.predicted_cached
        if has_failed(row):
            return
        if (cause := costs.miss_cause) == FIRST_REQUEST:
            cause = MODEL_CHANGED if before or fresh else CLIENT_TRIMS if item.client_rewrote else cause
        cost, baseline = costs.cost + item.billed_apart, costs.baseline + item.billed_apart
        row.update(cost=cost, baseline_cost=baseline, miss_cause=cause, estimated=costs.estimated)
        self._systems.put(system, now.at)
        self._file(row["history_key"], _Previous(row["model"], cause, now))

    def _file(self, history_key: bytes, latest: _Previous) -> None:
        others = [other for other in self._requests.get(history_key) or () if other.way != latest.way]
        ways = (latest, *others)[:_WAYS_PER_HISTORY]
        self._requests.put(history_key, ways, 600 * len(ways))

    async def _load(self, connection: AsyncConnection, keys: list[bytes]) -> None:
        for start in range(0, len(keys), _KEYS_PER_QUERY):
            among = logs.c.history_key.in_(keys[start : start + _KEYS_PER_QUERY])
            for row in await connection.execute(select(logs).where(among, ~failed()).order_by("request_id")):
                sizes = (row.tokens_before, row.tokens_after, row.stable_tokens)
                at = row.created_at.replace(tzinfo=UTC).timestamp()
                seen = Footprint(at, row.mode, row.system_key, row.shape, row.turn_key, *sizes)
                self._file(row.history_key, _Previous(row.model, row.miss_cause, seen))
