"""Ties each log row to its conversation's previous request, and works out its costs."""

from dataclasses import dataclass
from datetime import UTC
from typing import Any, NamedTuple

from sqlalchemy import select
from sqlalchemy.ext.asyncio import AsyncConnection

from gateway.store.schema import logs
from middleware.cache import MIB, ByteCache
from middleware.prices import Prices
from middleware.savings import CLIENT_TRIMS, FIRST_REQUEST, PROVIDER_MISS, Footprint, Usage, account

_KEYS_PER_QUERY = 2000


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


class _Previous(NamedTuple):
    request_id: str
    conversation_id: str
    model: str
    miss_cause: str | None
    footprint: Footprint


class Ledger:
    def __init__(self) -> None:
        self._requests: ByteCache[bytes, _Previous] = ByteCache(12 * MIB)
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
        now, prices = item.footprint, item.prices
        earlier = self._requests.get(item.previous_key) if item.previous_key else None
        if earlier:
            row["previous_request_id"], row["previous_mode"] = earlier.request_id, earlier.footprint.mode
            row["conversation_id"] = row["session_id"] or earlier.conversation_id
        repeated = self._requests.get(row["history_key"])
        compared = repeated if repeated and now.at - repeated.footprint.at <= prices.ttl_seconds else earlier
        compared = compared if compared and compared.model == row["model"] else None
        system = (now.system_key, row["model"])
        head = item.head_tokens if now.at - (self._systems.get(system) or 0) <= prices.ttl_seconds else 0
        has_cache = not (compared and compared.miss_cause == PROVIDER_MISS)
        usage = Usage(completion=item.usage.completion) if row["shadow"] else item.usage
        costs = account(now, compared.footprint if compared else None, head, prices, usage, has_cache)
        row["predicted_cached_tokens"] = costs.predicted_cached
        if row["status"] >= 400:
            return
        cause = CLIENT_TRIMS if item.client_rewrote and costs.miss_cause == FIRST_REQUEST else costs.miss_cause
        row.update(cost=costs.cost, baseline_cost=costs.baseline, miss_cause=cause, estimated=costs.estimated)
        self._systems.put(system, now.at)
        filed = _Previous(row["request_id"], row["conversation_id"], row["model"], cause, now)
        self._requests.put(row["history_key"], filed, 600)

    async def _load(self, connection: AsyncConnection, keys: list[bytes]) -> None:
        for start in range(0, len(keys), _KEYS_PER_QUERY):
            among = logs.c.history_key.in_(keys[start : start + _KEYS_PER_QUERY])
            for row in await connection.execute(select(logs).where(among, logs.c.status < 400).order_by("request_id")):
                sizes = (row.tokens_before, row.tokens_after, row.stable_tokens)
                at = row.created_at.replace(tzinfo=UTC).timestamp()
                seen = Footprint(at, row.mode, row.system_key, row.shape, row.turn_key, *sizes)
                filed = _Previous(row.request_id, row.conversation_id, row.model, row.miss_cause, seen)
                self._requests.put(row.history_key, filed, 600)
