"""What every way of reaching an upstream gives back."""

from collections.abc import Awaitable, Callable, Iterable
from typing import NamedTuple, Protocol

Headers = list[tuple[str, str]]


class Head(NamedTuple):
    status: int
    headers: Headers
    #: None for an event stream.
    length: int | None


#: Takes an answer's head, and then each piece of its body.
Emit = Callable[[Head | bytes], Awaitable[None]]


class Reply(Protocol):
    """An upstream's answer, whichever way it was reached."""

    @property
    def status(self) -> int: ...

    def headers(self) -> Iterable[tuple[str, str]]: ...

    @property
    def is_event_stream(self) -> bool: ...

    @property
    def length(self) -> int | None:
        """The size of the decoded body, when it is known in advance."""

    async def read_some(self) -> bytes:
        """Whatever has arrived; empty at the end."""

    def close(self) -> None:
        """Cancels the call, if it is still going."""
