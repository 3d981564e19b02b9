"""Hourly sums of the log, changed in the same transaction as its rows, so that no report has to read them all.

The sums are worked out by the database, from one definition: for a batch that is written, for rows that are
deleted, and for a report on the rows themselves.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    FromClause,
    Insert,
    Select,
    Table,
    cast,
    extract,
    literal_column,
    select,
    true,
    union_all,
)

from gateway.store.database import Database, Statement
from gateway.store.outcome import failed_sql
from gateway.store.schema import HISTOGRAMS, call_totals, logs, model_calls, request_totals
from middleware.cache import MIB, ByteCache
from middleware.codec import dumps

HOUR = 3600
#: The `period` of the sums since the database was made. Deletions leave them alone, as counters must only grow.
LIFETIME = 0
_CALLS_LOCK = 0x6374_7803
_CALL_REQUEST = model_calls.columns.keys().index("request_id")


@dataclass(frozen=True, eq=False)
class Rollup:
    rows: Table
    source: FromClause
    totals: Table
    #: SQL for each column of `totals`: those that group, and those that are summed.
    keys: dict[str, str]
    sums: dict[str, str]

    def of_rows(self, *which: ColumnElement[bool], step: int = HOUR) -> Select[*tuple[Any, ...]]:
        """What `totals` would hold for these rows, in periods of `step` seconds."""
        keys = [period_of(self.rows.c.created_at, step).label("period")]
        keys += [literal_column(sql, self.totals.c[name].type).label(name) for name, sql in self.keys.items()]
        sums = [_sql(f"coalesce(sum({sql}), 0)").label(name) for name, sql in self.sums.items()]
        by_place = [_sql(place + 1) for place in range(len(keys))]
        return select(*keys, *sums).select_from(self.source).where(*which).group_by(*by_place)

    def change(self, database: Database, which: ColumnElement[bool], sign: int = 1, lifetime: bool = True) -> Insert:
        """Adds these rows to the totals, or takes them away."""
        found = self.of_rows(which).subquery()
        factors = [select(_sql(factor).label("factor")) for factor in (1, LIFETIME)[: 1 + lifetime]]
        copies = union_all(*factors).subquery()
        keys = [(found.c.period * copies.c.factor).label("start"), *(found.c[name] for name in self.keys)]
        sums = [_sql(f"{sign} * sum({name})") for name in self.sums]
        # One order of keys in every process, so that PostgreSQL writers cannot deadlock.
        changes = select(*keys, *sums).select_from(found.join(copies, true())).group_by(*keys).order_by(*keys)
        insert = database.insert(self.totals).from_select(["period", *self.keys, *self.sums], changes)
        added = {name: self.totals.c[name] + insert.excluded[name] for name in self.sums}
        statement: Insert = insert.on_conflict_do_update(index_elements=["period", *self.keys], set_=added)
        return statement


def period_of(moment: ColumnElement[Any], step: int) -> ColumnElement[int]:
    seconds = literal_column(str(step), BigInteger)
    return cast(extract("epoch", moment), BigInteger) // seconds * seconds


def _sql(text: object) -> ColumnElement[Any]:
    return literal_column(str(text))


def _when(condition: str, value: str = "1") -> str:
    return f"CASE WHEN {condition} THEN {value} END"


def _served(value: str) -> str:
    """A failed request counts only as a failure."""
    return _when(f"NOT {failed_sql('logs')}", value)


# The usage that a shadow row reports is that of the untouched request, and not of what the mode would have sent.
_REPORTED = "NOT shadow AND prompt_tokens > 0"
REQUESTS = Rollup(
    logs,
    logs,
    request_totals,
    keys={
        "mode": "coalesce(mode, '')",
        "shadow": "shadow",
        "priced": "dollars_per_token IS NOT NULL",
        "miss_cause": "coalesce(miss_cause, '')",
    },
    sums={
        "number": "1",
        "failed": _when(failed_sql("logs")),
        "estimated": _when("estimated"),
        "cost": "cost",
        "dollars": "cost * dollars_per_token",
        "baseline_cost": "baseline_cost",
        "baseline_dollars": "baseline_cost * dollars_per_token",
        "tokens_before": _served("tokens_before"),
        "tokens_after": _served("tokens_after"),
        "prompt_tokens": _served(f"coalesce({_when(_REPORTED, 'prompt_tokens')}, tokens_after)"),
        "cached_tokens": _served(f"coalesce({_when(_REPORTED, 'cached_tokens')}, predicted_cached_tokens)"),
        "completion_tokens": _served("completion_tokens"),
        **{f"{name}_count": _when(f"{name}_ms IS NOT NULL") for name in HISTOGRAMS},
        **{f"{name}_ms": f"{name}_ms" for name in HISTOGRAMS},
        **{f"{name}_{top}": _when(f"{name}_ms <= {top}") for name, bounds in HISTOGRAMS.items() for top in bounds},
    },
)
CALLS = Rollup(
    model_calls,
    model_calls.outerjoin(logs, logs.c.request_id == model_calls.c.request_id),
    call_totals,
    keys={
        "mode": "coalesce(logs.mode, '')",
        "shadow": "coalesce(logs.shadow, false)",
        "priced": "model_calls.dollars_per_token IS NOT NULL",
        "purpose": "purpose",
    },
    sums={
        "number": "1",
        "failed": _when("model_calls.error IS NOT NULL"),
        "estimated": _when("model_calls.estimated"),
        "cost": "model_calls.cost",
        "dollars": "model_calls.cost * model_calls.dollars_per_token",
    },
)


class Totals:
    """The writer's side."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._requests_with_calls: ByteCache[str, bool] = ByteCache(2 * MIB)

    def inserts(self, rows: Sequence[dict[str, Any]], calls: Sequence[tuple[Any, ...]]) -> list[Statement]:
        """For these rows of `logs` and `model_calls`, with their sums.

        A call counts under its request's mode, but may be written first. So a request's calls are taken away
        and added again whenever either kind of row arrives.
        """
        add_requests, remove_calls, add_calls = self._statements
        ids = [row["request_id"] for row in rows]
        callers = {call[_CALL_REQUEST] for call in calls}
        for request_id in callers:
            self._requests_with_calls.put(request_id, True)
        if self._requests_with_calls.bytes:
            callers.update(filter(self._requests_with_calls.get, ids))
        database = self._database
        return [
            *(database.locking(_CALLS_LOCK) if callers else ()),
            *self._for(remove_calls, list(callers)),
            *database.inserts(logs, [tuple(row.values()) for row in rows]),
            *database.inserts(model_calls, calls),
            *self._for(add_calls, list(callers)),
            *self._for(add_requests, ids),
        ]

    def _for(self, sql: str, ids: list[str]) -> list[Statement]:
        return [(sql, (dumps(ids).decode() if self._database.is_sqlite else ids,))] if ids else []

    @cached_property
    def _statements(self) -> list[str]:
        """The ids are one parameter, so that the database prepares each statement once for batches of any size."""
        database = self._database
        among = "IN (SELECT value FROM json_each(?))" if database.is_sqlite else "= ANY($1)"
        changes = (
            rollup.change(database, _sql(f"{rollup.rows.name}.request_id {among}"), sign)
            for rollup, sign in ((REQUESTS, 1), (CALLS, -1), (CALLS, 1))
        )
        return [str(change.compile(dialect=database.engine.dialect)) for change in changes]
