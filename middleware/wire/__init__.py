"""Wire formats: adapters between a provider's JSON and the one conversation model."""

from middleware.wire.base import MarkerForm, Wire
from middleware.wire.chat import ChatCompletions
from middleware.wire.responses import Responses

CHAT = ChatCompletions()
RESPONSES = Responses()
WIRES: dict[str, Wire] = {wire.name: wire for wire in (CHAT, RESPONSES)}

__all__ = ["CHAT", "RESPONSES", "WIRES", "MarkerForm", "Wire"]
