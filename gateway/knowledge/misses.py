"""Why a search found nothing, and what would change that."""

import unicodedata
from collections import Counter
from collections.abc import Sequence

from sqlalchemy import ColumnElement, select

from gateway.store.database import Database
from gateway.store.knowledge_schema import collections, fields, passages
from middleware.retrieval.filters import Filter

BY_MEANING = "`kb add --multilingual` also finds paraphrases and other languages"
_SAMPLED = 20
_NAMED = 12


async def scripts_of(database: Database, collection: int) -> frozenset[str]:
    """Those that a sample of its passages is written in."""
    own = select(passages.c.text).where(passages.c.collection == collection)
    ends = [await database.rows(own.order_by(order).limit(_SAMPLED)) for order in (passages.c.id, passages.c.id.desc())]
    counts = (scripts(row.text) for rows in ends for row in rows)
    return frozenset(name for count in counts for name, _ in count.most_common(1))


def scripts(text: str) -> Counter[str]:
    """How many of its first letters are LATIN, CJK and so on."""
    names = (unicodedata.name(letter, "").partition(" ")[0] for letter in text[:300] if letter.isalpha())
    return Counter("CJK" if name in ("HIRAGANA", "KATAKANA") else name for name in names)


async def known_values(database: Database, names: Sequence[str], conditions: Filter) -> str:
    """What the filter could have asked for."""
    among = fields.c.collection.in_(select(collections.c.id).where(collections.c.name.in_(names)))

    async def listed(column: str, *where: ColumnElement[bool]) -> str:
        query = select(fields.c[column]).where(among, *where).distinct()
        return ", ".join(row[0] for row in await database.rows(query.order_by(fields.c[column]).limit(_NAMED)))

    said = []
    for name, _ in conditions:
        if values := await listed("value", fields.c.name == name):
            said.append(f"The values of {name} include: {values}.")
        else:
            said.append(f"No passage has the field {name}; the fields are: {await listed('name') or 'none'}.")
    return " ".join(said)
