"""The passages of a collection that a filter lets through, and the nearest of them to a question."""

import numpy as np
from sqlalchemy import or_, select

from gateway.knowledge.vector_index import MOST_NEAREST, Vectors, vector_index
from gateway.store.database import Database
from gateway.store.knowledge_schema import fields, passages, vectors
from middleware.retrieval.filters import Filter
from middleware.retrieval.index import Ids

# So few vectors are compared one by one, since the index might find none of them among its nearest.
_COMPARED_EXACTLY = 2000


async def passing(database: Database, collection: int, conditions: Filter) -> Ids:
    query = select(passages.c.id).where(passages.c.collection == collection)
    for name, values in conditions:
        named = select(fields.c.passage).where(fields.c.collection == collection, fields.c.name == name)
        lacks = [~named.where(fields.c.passage == passages.c.id).exists()] if "" in values else []
        query = query.where(or_(passages.c.id.in_(named.where(fields.c.value.in_(values))), *lacks))
    return np.array([row[0] for row in await database.rows(query)], np.int64)


async def nearest_among(
    database: Database, collection: int, vector: Vectors, count: int, allowed: Ids, total: int
) -> list[int]:
    if len(allowed) > _COMPARED_EXACTLY:
        wider = min(2 * count * total // len(allowed), MOST_NEAREST)
        found = np.array(await vector_index(database, collection).nearest(vector, wider), np.int64)
        return list(found[np.isin(found, allowed)][:count].tolist())
    rows = await database.rows(select(vectors).where(vectors.c.passage.in_(allowed.tolist())))
    held = np.frombuffer(b"".join(row.vector for row in rows), np.float16).reshape(len(rows), len(vector))
    return [rows[index].passage for index in np.argsort(-(held @ vector.astype(np.float32)), kind="stable")[:count]]
