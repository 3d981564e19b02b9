"""Talking as a named user, and looking for what is left of a text."""

from pathlib import Path
from urllib.parse import quote

from tests.support.conversations import assistant, requests_of, user
from tests.support.gateway import KEY
from tests.test_released_data import is_postgresql, tables


def turns(*texts):
    return [message for text in texts for message in (user(text), assistant("OK."))][:-1]


async def talk(gateway, who, *texts, headers=None, **options):
    """One conversation, turn by turn. Returns the last response."""
    for request in requests_of(turns(*texts)):
        response = await gateway.chat(request, headers={"X-Context-User": who, **(headers or {})}, **options)
    return response


async def items(gateway, who, key=KEY):
    """Oldest first."""
    response = await gateway.http.get(
        f"/gateway/users/{quote(who, safe='')}", headers={"Authorization": f"Bearer {key}"}
    )
    assert response.status == 200, await response.text()
    return (await response.json())["items"][::-1]


async def remembered(gateway, who, key=KEY):
    return [item["text"] for item in await items(gateway, who, key)]


async def is_stored(db, text):
    """In any table, or anywhere in SQLite's files."""
    if is_postgresql(db):
        return text in str(await tables(db))
    return any(text.encode() in path.read_bytes() for path in Path(db).parent.glob(f"{Path(db).name}*"))
