"""The `users` block of the settings. docs/users.md describes it."""

from typing import Annotated, Literal

import msgspec

from middleware.schema import Seconds, Section

#: `stored` needs a session id; `matched` also joins requests that have none, by their messages.
History = Literal["sent", "stored", "matched"]


class UserSettings(Section, frozen=True):
    #: Another header that holds the id, where X-Context-User is not sent.
    header: Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z0-9_-]+$")] | None = None
    #: Take the id from the body where no header has one.
    from_body: bool = False
    #: 0 keeps everything.
    retention_days: Seconds = 365
    max_items: Annotated[int, msgspec.Meta(ge=10, le=100_000)] = 25_000

    def __post_init__(self) -> None:
        if self.header and any(word in self.header.lower() for word in ("authorization", "api-key", "context-key")):
            raise ValueError("the user's id is stored, so its header must not be one that holds a credential")
