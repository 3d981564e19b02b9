"""Wire formats: adapters between a provider's JSON and the one conversation model."""

from middleware.wire.base import MarkerForm, Wire
from middleware.wire.chat import ChatCompletions
from middleware.wire.responses import Responses

CHAT = ChatCompletions()
RESPONSES = Responses()
WIRES: dict[str, Wire] = {wire.name: wire for wire in (CHAT, RESPONSES)}


def wire_at(path: str) -> Wire | None:
    """The format of a request to this path, under any base URL."""
    path = path.rstrip("/")
    return next((wire for wire in WIRES.values() if path.endswith(f"/{wire.path}")), None)


__all__ = ["CHAT", "RESPONSES", "WIRES", "MarkerForm", "Wire", "wire_at"]
