"""Which log rows are failures: those with a failing status, and those whose 200 held an error.

The second kind has no cost. One that has a cost was summed as served when written, and is taken away as such.
"""

from collections.abc import Mapping
from typing import Any

from sqlalchemy import ColumnElement, FromClause

from gateway.store.schema import logs


def failed_sql(table: str) -> str:
    return f"({table}.status >= 400 OR ({table}.error IS NOT NULL AND {table}.cost IS NULL))"


def failed(table: FromClause = logs) -> ColumnElement[bool]:
    return (table.c.status >= 400) | (table.c.error.is_not(None) & table.c.cost.is_(None))


def has_failed(row: Mapping[str, Any]) -> bool:
    return bool(row["status"] >= 400 or (row["error"] is not None and row["cost"] is None))
