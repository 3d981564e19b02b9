"""The mode, budget and collections of a request, from the most specific place that names one."""

from gateway.call import Call
from gateway.knowledge.service import DEFAULT
from middleware.routing.modes import Mode


def named_mode(call: Call, session_mode: str | None) -> tuple[Mode, str]:
    config = call.config
    if call.mode:
        return config.modes[call.mode], f"named by {call.mode_source}"
    if session_mode and (mode := config.modes.find(session_mode)):
        return mode, "named earlier in the session"
    if (tenant := config.settings.tenants.get(call.tenant)) and tenant.mode:
        return config.modes[tenant.mode], "the tenant's default"
    if name := config.model_settings(call.model).mode:
        return config.modes[name], "the model's default"
    return config.modes[config.settings.mode], "the default"


def default_budget(call: Call) -> int | None:
    settings = call.config.settings
    tenant = settings.tenants.get(call.tenant)
    return (tenant and tenant.budget) or call.config.model_settings(call.model).budget or settings.budget


def named_collections(call: Call, mode: Mode) -> tuple[str, ...]:
    """The header's; else the mode's own; else what the settings name, and `default` too where the mode has it."""
    settings, own = call.config.settings, mode.definition.collections
    tenant = settings.tenants.get(call.tenant)
    named = (tenant and tenant.collections) or settings.knowledge.collections
    return call.collections or (own if own and own != (DEFAULT,) else tuple(dict.fromkeys((*named, *own))))
