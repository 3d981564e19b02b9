"""Some credentials serve only a client's own requests. A mode then goes on without the gateway's calls."""

import re
import time

from gateway.call import Call
from gateway.config.settings import UpstreamSettings
from gateway.upstream.own_client import CallFailed
from gateway.upstream.transport import forwards_credential
from middleware.cache import MIB, ByteCache
from middleware.codec import fingerprint
from middleware.wire import MESSAGES

_SUBSCRIPTION_TOKEN = "sk-ant-oat"
# How Anthropic and the sellers of coding plans refuse a call that is not the coding agent's own.
_NOT_ALLOWED = re.compile(r"\AError\Z|only (?:authorized|available) for|OAuth", re.IGNORECASE)
_REFUSAL_SECONDS = 3600
_WARNING = (
    "this credential may not make the gateway's own calls, so the mode goes on without summaries or task states; "
    "set `summary.model` to a model whose key the gateway holds"
)


class Credentials:
    def __init__(self) -> None:
        self._refused: ByteCache[bytes, float] = ByteCache(MIB)
        self._told: ByteCache[tuple[str, str], bool] = ByteCache(MIB)

    def may_call(self, call: Call, upstream: UpstreamSettings) -> bool:
        """Warns the first time that it says no to a tenant."""
        if not forwards_credential(call, upstream):
            return True
        refused_until = self._refused.get(_key(call, upstream)) or 0
        if not call.credential.startswith(_SUBSCRIPTION_TOKEN) and refused_until < time.monotonic():
            return True
        if not (call.calls_nothing or self._told.get((call.tenant, upstream.name))):
            self._told.put((call.tenant, upstream.name), True)
            call.warn(_WARNING)
        return False

    def note_failure(self, call: Call, upstream: UpstreamSettings, error: CallFailed) -> None:
        if call.api == MESSAGES.name and forwards_credential(call, upstream):
            if error.status == 403 or (error.status in (400, 401, 429) and _NOT_ALLOWED.search(error.said)):
                self._refused.put(_key(call, upstream), time.monotonic() + _REFUSAL_SECONDS)


def _key(call: Call, upstream: UpstreamSettings) -> bytes:
    return fingerprint(upstream.name.encode(), call.credential.encode("utf-8", "replace"))
