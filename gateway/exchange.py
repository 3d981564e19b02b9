from dataclasses import dataclass, field

from gateway.call import Call
from gateway.rewriter import Rewrite
from gateway.upstream.answer import Answer
from gateway.upstream.catalog import Profile

#: nginx's status for a client that left before the answer was complete.
CLIENT_LEFT = 499


@dataclass(slots=True)
class Exchange:
    """All that happened to one chat request, filled in as it goes, and then logged."""

    call: Call
    api: str
    profile: Profile | None = None
    rewrite: Rewrite | None = None
    status: int = CLIENT_LEFT
    error: str | None = None
    streamed: bool = False
    answer: Answer = field(default_factory=Answer)
    overhead_ms: float | None = None
    ttft_ms: float | None = None
