"""One message, whatever wire format it came in."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from middleware.codec import Json, fingerprint, loads
from middleware.text.tokens import MESSAGE_FRAMING, Tokenizer

Role = Literal["system", "user", "assistant", "tool"]


class ToolCall(NamedTuple):
    id: str
    name: str
    arguments: str


class ToolResult(NamedTuple):
    call_id: str
    text: str


@dataclass(slots=True)
class Content:
    """What a wire format reads out of a message."""

    role: Role
    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    #: Some formats answer parallel calls in one message.
    results: tuple[ToolResult, ...] = ()
    name: str = ""
    #: Images, audio and files, each as (a string that identifies it, whether it is low detail).
    media: tuple[tuple[str, bool], ...] = ()
    #: Text that takes room in the prompt but is nobody's words, such as reasoning.
    hidden: str = ""
    #: The client placed a cache marker here.
    marked: bool = False
    #: Stands for history held upstream, so it can never be dropped.
    essential: bool = False

    def transcript(self) -> str:
        """The message as plain text, for people and for the gateway's own model calls."""
        calls = [f"{call.name}({call.arguments})" for call in self.calls]
        return "\n".join(filter(None, [self.text, *calls, *["[media]"] * len(self.media)]))


@dataclass(slots=True, eq=False)
class Message:
    """The bytes that came, and a read-only view of them."""

    raw: bytes
    content: Content
    role: Role
    text: str
    tokens: int
    #: Hash of the exact bytes.
    id: bytes
    #: Hash of the meaning: equal when a client resends the message in another shape.
    digest: bytes
    #: Values computed from this message alone, kept so that each is computed once.
    derived: dict[Any, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, raw: bytes, content: Content, tokenizer: Tokenizer, tokens: int | None = None) -> "Message":
        meaning = [content.role, content.text]
        for call in content.calls:
            meaning += call.name, call.arguments
        meaning += [source for source, _ in content.media]
        digest = fingerprint("\0".join(meaning).encode("utf-8", "replace"))
        if tokens is None:
            tokens = _count(content, tokenizer)
        return cls(raw, content, content.role, content.text, tokens, fingerprint(raw), digest)

    def data(self) -> Json:
        """A fresh copy to edit."""
        data: Json = loads(self.raw)
        return data

    @property
    def size(self) -> int:
        """Bytes of memory, with room for what is derived later."""
        return 5 * len(self.raw) + 900


_LOW_DETAIL_TOKENS = 85


def _count(content: Content, tokenizer: Tokenizer) -> int:
    tokens = MESSAGE_FRAMING + tokenizer.count(content.text)
    if content.hidden or content.name:
        tokens += tokenizer.count(content.hidden) + tokenizer.count(content.name)
    for call in content.calls:
        tokens += MESSAGE_FRAMING + tokenizer.count(call.name) + tokenizer.count(call.arguments)
    for _, low_detail in content.media:
        tokens += _LOW_DETAIL_TOKENS if low_detail else tokenizer.media_tokens
    return tokens
