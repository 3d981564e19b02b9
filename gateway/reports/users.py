"""Reading users' memory, for apps, the dashboard and the command line."""

from sqlalchemy import func, select

from gateway.reports.matching import matches
from gateway.reports.queries import as_dicts
from gateway.store.database import Database, utc
from gateway.store.schema import logs, user_items, users
from gateway.store.users import User
from middleware.codec import Json, printable
from middleware.errors import ClientError


async def find_user(database: Database, user_id: str, tenant: str | None) -> User:
    """The tenant need be named only where several have used the id, or none has yet."""
    if tenant:
        return User(printable(tenant), printable(user_id))
    user_id = printable(user_id)
    holders = (select(table.c.tenant).where(table.c.user_id == user_id) for table in (users, logs))
    found = sorted(row[0] for row in await database.rows(next(holders).union(*holders).limit(6)))
    if not found:
        raise ClientError(f"There is no user {user_id[:100]!r}.", "user_not_found", status=404)
    if len(found) > 1:
        problem = f"Several tenants have a user {user_id[:100]!r}. Name the tenant: {', '.join(found)}."
        raise ClientError(problem, "ambiguous_user", param="tenant", status=409)
    return User(found[0], user_id)


async def list_users(database: Database, tenant: str | None, search: str | None, limit: int) -> list[Json]:
    """Those with something remembered, the latest first."""
    held = (user_items.c.user_key == users.c.key) & user_items.c.text.is_not(None)
    items = select(func.count(user_items.c.id.distinct())).where(held).scalar_subquery().label("items")
    latest = select(users.c.key).where(users.c.user_id.is_not(None))
    latest = latest.where(users.c.tenant == printable(tenant)) if tenant else latest
    latest = latest.where(users.c.user_id.icontains(printable(search), autoescape=True)) if search else latest
    query = select(users.c.user_id.label("user"), users.c.tenant, items, users.c.updated_at)
    newest = users.c.updated_at.desc()
    return await as_dicts(database, query.where(users.c.key.in_(latest.order_by(newest).limit(limit))).order_by(newest))


async def user_memory(
    database: Database, user: User, limit: int, before: int | None = None, search: str | None = None
) -> Json:
    """Newest first. `next` is the `before` of the following page."""
    held = (user_items.c.user_key == user.key) & user_items.c.text.is_not(None)
    total = (await database.rows(select(func.count(user_items.c.id.distinct())).where(held)))[0][0]
    numbers = select(func.max(user_items.c.number)).where(held).group_by(user_items.c.id)
    query = select(user_items).where(held, user_items.c.number.in_(numbers))
    query = query.where(user_items.c.number < before) if before else query
    query = query.where(matches(printable(search), [user_items.c.text])) if search else query
    rows = await as_dicts(database, query.order_by(user_items.c.number.desc()).limit(limit + 1))
    following = rows[limit - 1]["number"] if len(rows) > limit else None
    return {"user": user.id, "total": total, "items": list(map(_item, rows[:limit])), "next": following}


async def user_item(database: Database, user: User, item_id: int) -> Json | None:
    held = (user_items.c.user_key == user.key) & user_items.c.text.is_not(None) & (user_items.c.id == item_id)
    rows = await as_dicts(database, select(user_items).where(held).order_by(user_items.c.number.desc()).limit(1))
    return _item(rows[0]) if rows else None


def _item(row: Json) -> Json:
    return {
        "id": row["id"],
        "text": row["text"],
        "date": utc(row["said_at"]).isoformat(timespec="seconds") + "Z",
        "source": "app" if row["by_app"] else "conversation",
        "session_id": row["session_id"],
    }
