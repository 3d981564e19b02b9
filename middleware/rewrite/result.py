"""What a rewrite comes to."""

from dataclasses import dataclass, field

from middleware.codec import Json
from middleware.rewrite.prompt import Prompt


@dataclass(slots=True)
class Rewrite:
    prompt: Prompt
    #: The mode applied.
    mode: str
    reason: str
    budget: int | None = None
    decisions: Json = field(default_factory=dict)
    #: Requests running whose history the client itself changed.
    client_rewrites: int = 0
    #: The mode forbids any change, even after an overflow error.
    untouchable: bool = False
