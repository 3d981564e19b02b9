from dataclasses import dataclass

from gateway.call import Call
from gateway.upstream.answer import AnswerReader
from gateway.upstream.catalog import Profile
from middleware.rewrite.result import Rewrite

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
    #: Holds the answer's bytes, which are parsed when the row is made.
    reader: AnswerReader | None = None
    #: Readings of `time.perf_counter`.
    sent_at: float | None = None
    ended_at: float | None = None
