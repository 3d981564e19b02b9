"""What a wire format provides, and the handling of content parts that the formats share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Literal

from middleware.codec import Json, dumps, fingerprint, join_array
from middleware.errors import RequestError
from middleware.wire import openai_answers
from middleware.wire.answer import Answer
from middleware.wire.media import UNKNOWN, extent_of
from middleware.wire.message import Content, Role

MarkerForm = Literal["none", "cache_control", "breakpoint"]

MARKERS: dict[str, tuple[str, Json]] = {
    "cache_control": ("cache_control", {"type": "ephemeral"}),
    "breakpoint": ("prompt_cache_breakpoint", {"mode": "explicit"}),
}
_MARKER_FIELDS = tuple(name for name, _ in MARKERS.values())
SEPARATOR = "\n\n"
ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "assistant",
    "tool": "tool",
    "function": "tool",
}
_ERROR_TYPES = {401: "authentication_error", 403: "permission_error"}
_TEXT_PARTS = ("text", "input_text", "output_text")


class Wire(ABC):
    """Both directions of one API. The defaults are OpenAI's."""

    name: str
    #: The request field that holds the history.
    field: str
    #: The request field that holds the leading system message, if that is not in the history.
    system_field: str | None = None
    #: The path below the upstream's base URL.
    path: str
    text_part: str
    #: Request fields that take room in the prompt.
    prompt_fields: tuple[str, ...]
    #: Request fields that cap the reply.
    reply_fields: tuple[str, ...]
    #: Request fields which mean that the history is held upstream.
    remote_history_fields: tuple[str, ...] = ()
    #: Headers that the gateway's own requests need.
    own_headers: tuple[tuple[str, str], ...] = ()

    @abstractmethod
    def read(self, data: Json) -> Content: ...

    @abstractmethod
    def markable(self, data: Json, form: MarkerForm) -> bool: ...

    def replace_arguments(self, data: Json, place: int, arguments: str) -> Json | None:
        """`data` with new arguments for its call number `place`: JSON text, or a custom tool's raw input.

        None where they may not change, as when a signature covers the call.
        """
        return None

    def serves(self, path: str) -> bool:
        return path.endswith(f"/{self.path}")

    def opening(self, fields: dict[str, bytes]) -> list[bytes]:
        """Messages that stand for `system_field`."""
        return []

    def pieces(self, raw: bytes) -> Sequence[bytes]:
        """One entry of the history as messages that each have one speaker."""
        return (raw,)

    def history_fields(self, items: list[bytes], carried: range = range(0)) -> dict[str, bytes]:
        """The request fields for these messages, undoing `opening` and `pieces`. `carried` came over a cut."""
        return {self.field: join_array(items)}

    def why_untouchable(self, get: Callable[[str], Any]) -> str | None:
        """Why a request with these fields must go as it came, if it must."""
        return None

    def editable(self, data: Json) -> bool:
        """Whether the message's text may be replaced."""
        return True

    def without_thinking(self, data: Json) -> Json | None:
        """`data` less its signed reasoning, or None if it has none."""
        return None

    def content_key(self, data: Json) -> str:
        return "content"

    def expand(self, history: bytes) -> bytes:
        """The history field as a JSON array."""
        return history

    def with_text(self, data: Json, before: str = "", after: str = "") -> Json:
        key = self.content_key(data)
        content = data.get(key)
        if isinstance(content, list):
            return {**data, key: [*self._parts(before), *content, *self._parts(after)]}
        return {**data, key: SEPARATOR.join(filter(None, (before, as_text(content), after)))}

    def with_parts(self, data: Json, texts: list[str], after: bool) -> tuple[Json, int]:
        """`data` with a content part for each of `texts`, before or after its own, and the place of the first."""
        key, added = self.content_key(data), [part for text in texts for part in self._parts(text)]
        own = content if isinstance(content := data.get(key), list) else self._parts(as_text(content))
        return {**data, key: [*own, *added] if after else [*added, *own]}, len(own) if after else 0

    def replace_text(self, data: Json, text: str, keep_media: bool) -> Json:
        key = self.content_key(data)
        content = data.get(key)
        if not isinstance(content, list):
            return {**data, key: text}
        first = next(filter(_is_text, content), {"type": self.text_part})
        others = [part for part in content if not _is_text(part)] if keep_media else []
        return {**data, key: [{**first, "text": text}, *others]}

    def replace_result(self, data: Json, place: int, text: str) -> Json:
        """`data` with `text` in the place of one of its tool results."""
        return self.replace_text(data, text, keep_media=False)

    def merge(self, first: Json, second: Json) -> Json:
        """Two user messages as one, for chat templates that demand alternation."""
        one, two = first.get("content"), second.get("content")
        if not isinstance(one, list):
            return self.with_text(second, before=as_text(one))
        return {**second, "content": [*one, *(two if isinstance(two, list) else self._parts(as_text(two)))]}

    def mark(self, data: Json, form: MarkerForm, value: Json | None = None) -> Json | None:
        """`data` with a cache marker on its last text, or None where no marker may go."""
        if not self.markable(data, form):
            return None
        key = self.content_key(data)
        content = data.get(key)
        parts = list(content) if isinstance(content, list) else self._parts(as_text(content))
        for index in reversed(range(len(parts))):
            if _is_text(parts[index]) and as_text(parts[index].get("text")).strip():
                name, usual = MARKERS[form]
                parts[index] = {**parts[index], name: value or usual}
                return {**data, key: parts}
        return None

    def reply_cap(self, tokens: int, reasons: bool) -> Json:
        """The fields of one of the gateway's own requests. `reasons` marks OpenAI's reasoning models."""
        return {self.reply_fields[0]: tokens}

    def key_headers(self, key: str) -> list[tuple[str, str]]:
        return [("Authorization", f"Bearer {key}")]

    def read_into(self, answer: Answer, data: bytes, streamed: bool) -> None:
        """Adds a whole body, or some whole lines of a stream. What cannot be read is passed over."""
        openai_answers.read_into(answer, data, streamed)

    def read_answer(self, body: bytes) -> Answer:
        answer = Answer()
        self.read_into(answer, body, streamed=False)
        return answer

    def shows_output(self, events: bytes) -> bool:
        """Whether this part of a stream holds a token of the reply."""
        return openai_answers.FIRST_TOKEN.search(events) is not None

    def error_body(self, error: RequestError) -> Json:
        kind = "gateway_error" if error.status >= 500 else _ERROR_TYPES.get(error.status, "invalid_request_error")
        return {"error": {"message": str(error), "type": kind, "param": error.param, "code": error.code}}

    def _parts(self, text: str) -> list[Json]:
        return [{"type": self.text_part, "text": text}] if text else []


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    return "" if value is None else dumps(value).decode()


def has_marker(data: Any) -> bool:
    return isinstance(data, dict) and any(data.get(name) is not None for name in _MARKER_FIELDS)


def unmarked(part: Json) -> Json:
    return {name: item for name, item in part.items() if name not in _MARKER_FIELDS}


def read_content(role: Role, data: Json, key: str = "content") -> Content:
    value = data.get(key)
    if not isinstance(value, list):
        return Content(role, as_text(value), marked=has_marker(data))
    texts, media, hidden, extent = [], [], [], UNKNOWN
    for part in value:
        if _is_text(part):
            texts.append(as_text(part.get("text")))
        elif isinstance(part, dict) and _is_media(as_text(part.get("type"))):
            image = part.get("image_url")
            detail = (image if isinstance(image, dict) else part).get("detail")
            media.append((fingerprint(dumps(unmarked(part))).hex(), detail == "low"))
            extent += extent_of(part)
        else:
            hidden.append(as_text(part))
    marked = has_marker(data) or any(map(has_marker, value))
    return Content(role, "\n".join(texts), media=tuple(media), hidden="\n".join(hidden), marked=marked, extent=extent)


def _is_text(part: Any) -> bool:
    return isinstance(part, dict) and part.get("type") in _TEXT_PARTS


def _is_media(kind: str) -> bool:
    return any(word in kind for word in ("image", "audio", "video", "file", "document", "screenshot"))
