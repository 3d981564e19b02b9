"""The mode and budget of a request, from the most specific place that names one."""

from gateway.call import Call
from gateway.store.sessions import SessionState
from middleware.routing.modes import Mode


def named_mode(call: Call, session: SessionState) -> tuple[Mode, str]:
    config = call.config
    if call.mode:
        return config.modes[call.mode], f"named by {call.mode_source}"
    if session.mode and (mode := config.modes.find(session.mode)):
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
