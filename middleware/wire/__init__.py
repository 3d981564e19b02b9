"""Wire formats: adapters between a provider's JSON and the one conversation model."""

from middleware.codec import Json
from middleware.wire.anthropic import Messages
from middleware.wire.anthropic_blocks import blocks_of, kind_of
from middleware.wire.base import MarkerForm, Wire
from middleware.wire.chat import ChatCompletions
from middleware.wire.responses import Responses

CHAT = ChatCompletions()
RESPONSES = Responses()
MESSAGES = Messages()
WIRES: dict[str, Wire] = {wire.name: wire for wire in (CHAT, RESPONSES, MESSAGES)}
#: After the path of the Messages API.
COUNT_TOKENS = "/count_tokens"
_ONLY_IN_MESSAGES = ("tool_use", "tool_result", "image", "document")


def wire_at(path: str) -> Wire | None:
    """The format of a request to this path, under any base URL."""
    path = path.rstrip("/")
    if path.endswith(COUNT_TOKENS):
        return MESSAGES if MESSAGES.serves(path.removesuffix(COUNT_TOKENS)) else None
    return next((wire for wire in WIRES.values() if wire.serves(path)), None)


def wire_of(body: Json) -> Wire:
    """The format of a request in a file. One with only plain turns reads the same as Chat Completions."""
    if not isinstance(messages := body.get("messages"), list):
        return RESPONSES if "input" in body and "messages" not in body else CHAT
    blocks = (block for message in messages if isinstance(message, dict) for block in blocks_of(message))
    return MESSAGES if body.get("system") or any(kind_of(block) in _ONLY_IN_MESSAGES for block in blocks) else CHAT


__all__ = ["CHAT", "COUNT_TOKENS", "MESSAGES", "RESPONSES", "WIRES", "MarkerForm", "Wire", "wire_at", "wire_of"]
