"""Which collections a tenant may search."""

from gateway.config.settings import Settings


def is_allowed(settings: Settings, tenant: str, name: str) -> bool:
    """By the allow-lists. Whoever has none may search any collection that is on nobody's."""
    own = settings.tenants[tenant].allowed_collections if tenant in settings.tenants else None
    if (allowed := settings.knowledge.allowed_collections if own is None else own) is not None:
        return name in allowed
    return not any(name in (other.allowed_collections or ()) for other in settings.tenants.values())


def may_search(settings: Settings, tenant: str, name: str) -> bool:
    only = settings.knowledge.restricted.get(name)
    return (only is None or tenant in only) and is_allowed(settings, tenant, name)


def searchers(settings: Settings, name: str) -> list[str] | None:
    """The named tenants that may search it, or None if every client may."""
    named = list(dict.fromkeys((*settings.knowledge.restricted.get(name, ()), *settings.tenants)))
    allowed = [tenant for tenant in named if may_search(settings, tenant, name)]
    if may_search(settings, "", name):
        return None if allowed == named else [*allowed, "(unnamed keys)"]
    return allowed
