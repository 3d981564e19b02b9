"""Adds to a user's memory, and corrects it, on behalf of the app or the operator."""

from gateway.reports.users import user_item
from gateway.store.database import Database
from gateway.store.schema import user_items
from gateway.store.user_deletion import no_such_item
from gateway.store.users import Saying, User, changing
from gateway.upstream.tokenizers import load_tokenizer
from middleware.codec import Json
from middleware.errors import ClientError
from middleware.memory.user_items import item_key, item_text

MAX_TEXT = 2000


async def write_item(database: Database, user: User, text: str, limit: int, item_id: int | None = None) -> Json:
    """With `item_id`, the text takes that item's place, and the old one is not remembered again."""
    if not 0 < len(text := text.strip()) <= MAX_TEXT:
        raise ClientError(f"An item must have from 1 to {MAX_TEXT:,} characters.", "invalid_text", param="text")
    saying = Saying(item_key(user.key, text), item_text(text), load_tokenizer().count(item_text(text)))
    async with changing(database, user) as changes:
        if item_id is not None and not await changes.forget(user_items.c.id == item_id):
            raise no_such_item(item_id)
        item_id = await changes.write(saying, limit, item_id)
    if (item := await user_item(database, user, item_id)) is None:
        raise no_such_item(item_id)
    return item
