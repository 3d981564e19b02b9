"""One client request, as the rest of the gateway sees it once its headers are read."""

import os
import time
from dataclasses import dataclass, field

from gateway.config import Config
from gateway.config.settings import UpstreamSettings
from middleware.retrieval.filters import Filter

# A shorter credential is a placeholder such as "none", and hiding it would mangle ordinary text.
_SHORTEST_SECRET = 12
REDACTED = "[credential]"


def new_request_id() -> str:
    """Sorts by time, which keeps the log's index compact."""
    return f"{time.time_ns() // 1000:013x}{os.urandom(5).hex()}"


@dataclass(slots=True)
class Call:
    config: Config
    upstream: UpstreamSettings
    tenant: str = "anonymous"
    request_id: str = field(default_factory=new_request_id)
    model: str = ""
    #: The path and query as the client sent them, less any /m/MODE.
    path: str = "/v1/chat/completions"
    #: The name of the request's wire format.
    api: str = "chat"
    #: The client's headers that may go upstream, credentials included.
    headers: list[tuple[str, str]] = field(default_factory=list)
    credential: str = ""
    #: Any further ones that came with it.
    other_credentials: tuple[str, ...] = ()
    has_gateway_key: bool = False
    #: A gateway key that came in its own header, which leaves the credential the client's, for its provider.
    separate_key: str = ""
    session_id: str | None = None
    #: The id came in X-Session-Id. Other clients' session headers only group rows.
    session_is_ours: bool = False
    #: The app's id for its end user, where memory across conversations is asked for.
    user_id: str | None = None
    #: The client sends only its latest messages.
    restores_history: bool = False
    mode: str | None = None
    mode_source: str = "the header"
    budget: int | None = None
    collections: tuple[str, ...] | None = None
    filter: Filter = ()
    dry_run: bool = False
    is_admin: bool = False
    #: The request is big enough that work on it should leave the event loop.
    heavy: bool = False
    started: float = field(default_factory=time.perf_counter)
    created_at: float = field(default_factory=time.time)
    warnings: list[str] = field(default_factory=list)

    @property
    def calls_nothing(self) -> bool:
        """No model call, and no change to stored state."""
        return self.dry_run or self.config.settings.shadow

    @property
    def credential_is_ours(self) -> bool:
        """It is a gateway key, which no upstream may see."""
        return self.has_gateway_key and not self.separate_key

    def seconds_left(self, wait: float) -> float:
        """All waits of one request count from its start, so together they stay under two seconds."""
        return max(self.started + wait - time.perf_counter(), 0)

    def redact(self, text: str) -> str:
        for secret in (self.credential, self.separate_key, self.upstream.key, *self.other_credentials):
            if secret and len(secret) >= _SHORTEST_SECRET:
                text = text.replace(secret, REDACTED)
        return text

    def warn(self, text: str) -> None:
        if text not in self.warnings:
            self.warnings.append(text)
