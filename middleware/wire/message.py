"""One message, whatever wire format it came in."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from json.encoder import encode_basestring, encode_basestring_ascii
from typing import Any, Literal, NamedTuple

import msgspec

from middleware.codec import Json, fingerprint, loads
from middleware.text.reasoning import without_reasoning
from middleware.text.tokens import MESSAGE_FRAMING, Tokenizer
from middleware.wire.media import UNKNOWN, Extent

Role = Literal["system", "user", "assistant", "tool"]


class ToolCall(NamedTuple):
    id: str
    name: str
    arguments: str


class ToolResult(NamedTuple):
    call_id: str
    text: str
    #: None where the format does not say.
    failed: bool | None = None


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
    #: It can never be dropped.
    essential: bool = False
    why_essential: str = "stands for history held upstream"
    #: It is valid only after the assistant's message before it, so no cut may fall between them.
    continues: bool = False
    #: What the client, and not the user, wrote into a user's message. It is part of `hidden`.
    reminders: tuple[str, ...] = ()
    #: The pages and seconds of its media, where those can be read.
    extent: Extent = UNKNOWN
    #: An estimate for encrypted text.
    opaque_tokens: int = 0

    def transcript(self, text: str | None = None) -> str:
        """The message as plain text, for people and for the gateway's own model calls."""
        calls = [f"{call.name}({call.arguments})" for call in self.calls]
        return "\n".join(filter(None, [self.text if text is None else text, *calls, *["[media]"] * len(self.media)]))


@dataclass(slots=True, eq=False)
class Message:
    """The bytes that came, and a read-only view of them."""

    _raw: "bytes | _Frame"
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
        digest = _digest(content, first_form=False)
        if tokens is None:
            tokens = _count(content, tokenizer)
        return cls(raw, content, content.role, content.text, tokens, fingerprint(raw), digest)

    @property
    def raw(self) -> bytes:
        raw = self._raw
        return raw if isinstance(raw, bytes) else raw.head + raw.encode(self.text) + raw.tail

    def rest(self) -> int:
        """Once it is out of the prompt, its bytes give way to a frame around its text. Returns the memory saved."""
        raw = self._raw
        if isinstance(raw, bytes) and len(raw) > _WORTH_A_FRAME and self.text:
            before = self.size
            for encode in (_plain, _escaped):
                head, text, tail = raw.partition(encode(self.text))
                if text:
                    shared = len(head) + len(tail) < _WORTH_A_FRAME
                    self._raw = (_shared_frame if shared else _Frame)(head, encode, tail)
                    # A fresh copy lacks the UTF-8 form that counting has left attached to the string.
                    self.text = self.content.text = self.text[:1] + self.text[1:]
                    return before - self.size
        return 0

    @property
    def said(self) -> str:
        """The text less a reply's reasoning."""
        return without_reasoning(self.text) if self.role == "assistant" else self.text

    @property
    def first_digest(self) -> bytes:
        """The form under which the first release stored state: with no speaker's name, and arguments as they came."""
        return _digest(self.content, first_form=True) if self.content.calls or self.content.name else self.digest

    def data(self) -> Json:
        """A fresh copy to edit."""
        data: Json = loads(self.raw)
        return data

    @property
    def size(self) -> int:
        """Bytes of memory, with room for what is derived later."""
        content, raw = self.content, self._raw
        size = len(raw) if isinstance(raw, bytes) else len(raw.head) + len(raw.tail)
        if content.calls or content.results or content.media or content.hidden:
            return 2 * (size + sys.getsizeof(self.text)) + 1800
        return size + sys.getsizeof(self.text) + 950


class Bulky(Message):
    """A long message of the gateway's own that is sent often and seldom read, so only its bytes are kept."""

    __slots__ = ("_read",)

    def __init__(self, whole: Message, read: Callable[[Json], Content]) -> None:
        self._raw, self._read, self.derived = whole.raw, read, {}
        self.role, self.tokens, self.id, self.digest = whole.role, whole.tokens, whole.id, whole.digest

    @property
    def content(self) -> Content:  # type: ignore[override]
        return self._read(self.data())

    @property
    def text(self) -> str:  # type: ignore[override]
        return self.content.text

    @property
    def size(self) -> int:
        return len(self.raw) * 3 // 2  # the encoder leaves its buffer with room to spare


class _Frame(NamedTuple):
    """With a message's text, it gives back the exact bytes."""

    head: bytes
    encode: Callable[[str], bytes]
    tail: bytes


def _plain(text: str) -> bytes:
    return encode_basestring(text).encode("utf-8", "backslashreplace")


def _escaped(text: str) -> bytes:
    return encode_basestring_ascii(text).encode()


_shared_frame = lru_cache(maxsize=64)(_Frame)
_WORTH_A_FRAME = 128
_LOW_DETAIL_TOKENS = 85
# Gemini's rates, which are the highest.
_SOUND_TOKENS_A_SECOND, _VIDEO_TOKENS_A_SECOND = 32, 300


def _digest(content: Content, first_form: bool) -> bytes:
    meaning = [content.role, content.text]
    for call in content.calls:
        meaning += call.name, call.arguments if first_form else _canonical(call.arguments)
    meaning += [source for source, _ in content.media]
    if content.name and content.role != "tool" and not first_form:
        meaning.append(f"by {content.name}")
    return fingerprint("\0".join(meaning).encode("utf-8", "replace"))


def _canonical(arguments: str) -> str:
    """Clients parse a call's arguments and write them out again, with spacing, escapes and an order of their own."""
    try:
        return msgspec.json.encode(msgspec.json.decode(arguments), order="sorted").decode()
    except (msgspec.MsgspecError, UnicodeError, RecursionError):
        return arguments


def _count(content: Content, tokenizer: Tokenizer) -> int:
    tokens = MESSAGE_FRAMING + tokenizer.count(content.text)
    if content.hidden or content.name:
        tokens += tokenizer.count(content.hidden) + tokenizer.count(content.name)
    for call in content.calls:
        tokens += MESSAGE_FRAMING + tokenizer.count(call.name) + tokenizer.count(call.arguments)
    if content.media or content.extent is not UNKNOWN:
        tokens += _media_tokens(content, tokenizer)
    return tokens + content.opaque_tokens + MESSAGE_FRAMING * len(content.results[1:])


def _media_tokens(content: Content, tokenizer: Tokenizer) -> int:
    flat = sum(_LOW_DETAIL_TOKENS if low_detail else tokenizer.media_tokens for _, low_detail in content.media)
    extent = content.extent
    timed = extent.sound_seconds * _SOUND_TOKENS_A_SECOND + extent.video_seconds * _VIDEO_TOKENS_A_SECOND
    # The flat rate of one item already stands for its first page or so.
    return flat + max(extent.pages * tokenizer.page_tokens + round(timed) - tokenizer.media_tokens, 0)
