"""Reads request bodies. A client resends nearly the same bytes each turn, so only the new end is parsed."""

import json
import os
from dataclasses import dataclass
from typing import Any

import msgspec

from middleware.cache import MIB, ByteCache
from middleware.codec import dumps, has_more_values, join_object, loads, split_array, split_object
from middleware.errors import ClientError
from middleware.history.conversation import Conversation
from middleware.text.tokens import Tokenizer
from middleware.wire import Wire
from middleware.wire.message import Message

MAX_MESSAGES = 100_000
MAX_VALUES = 1_000_000
# A body is filed under the bytes just before a multiple of the stride, where its next turn looks for it.
_STRIDE = 512
_SAMPLE = 96
_WORTH_REMEMBERING = 4096
_MAX_LOOKBACK = 256
# Takes the place of the known messages. It is random, so no client's own list can open with it.
_STAND_IN = b'["%b"' % os.urandom(8).hex().encode()


@dataclass(slots=True)
class KnownBody:
    """An earlier body, up to the end of its last message."""

    key: tuple[Any, ...]
    prefix: memoryview
    fields_before: dict[str, bytes]
    #: Those of the conversation's messages that came from another field.
    opening: list[bytes]
    conversation: Conversation


@dataclass(slots=True)
class Envelope:
    """A body split into its fields, each still the bytes that came."""

    body: bytes
    wire: Wire
    tenant: str
    #: The history's own field is here only to keep its place.
    fields: dict[str, bytes]
    has_history: bool
    new_messages: list[bytes]
    known: KnownBody | None
    #: Where the last message ends in `body`, or 0 if that is not certain.
    history_end: int
    #: Fields that the gateway changed before any rewrite, such as a model's alias.
    replaced: dict[str, Any] | None = None

    def replace(self, name: str, value: Any) -> None:
        self.replaced = {**(self.replaced or {}), name: value}

    def passed_on(self) -> bytes:
        """The body with nothing rewritten."""
        if not self.replaced:
            return self.body
        return join_object(split_object(self.body) | {name: dumps(value) for name, value in self.replaced.items()})

    def get(self, name: str) -> Any:
        raw = self.fields.get(name)
        try:
            return None if raw is None else loads(raw)
        except (ValueError, RecursionError) as error:
            raise _malformed(error) from None

    @property
    def model(self) -> str:
        model = self.get("model")
        return model if isinstance(model, str) else ""

    @property
    def reply_tokens(self) -> int:
        for name in self.wire.reply_fields:
            if name in self.fields and isinstance(cap := self.get(name), int) and cap > 0:
                return cap
        return 0

    @property
    def history_is_upstream(self) -> bool:
        names = self.wire.remote_history_fields
        return bool(names) and any(map(self.get, names))

    @property
    def has_tools(self) -> bool:
        return len(self.fields.get("tools") or self.fields.get("functions") or b"") > len(b"null")


@dataclass(slots=True)
class Request:
    envelope: Envelope
    conversation: Conversation
    #: Tokens outside the messages: tools, response schema, instructions.
    overhead: int

    @property
    def tokens(self) -> int:
        return self.overhead + self.conversation.totals[-1]

    @property
    def client_marked(self) -> bool:
        fields = self.envelope.fields
        tools = fields.get("tools", b"")
        in_tools = b'"cache_control"' in tools or b'"prompt_cache_breakpoint"' in tools
        return self.conversation.client_marked or "cache_control" in fields or in_tools


class Reader:
    """Two steps, because the model named in the envelope decides how the messages are counted."""

    def __init__(self, max_bytes: int = 96 * MIB) -> None:
        self._bodies: ByteCache[tuple[Any, ...], KnownBody] = ByteCache(max_bytes * 5 // 8)
        self._messages: ByteCache[tuple[Any, ...], list[Message]] = ByteCache(max_bytes * 5 // 16)
        self._overheads: ByteCache[tuple[Tokenizer, bytes], int] = ByteCache(max_bytes // 16)

    def find(self, body: bytes, wire: Wire, tenant: str) -> KnownBody | None:
        """The earlier body that `body` continues."""
        if len(body) < _WORTH_REMEMBERING:
            return None
        last = len(body) - len(body) % _STRIDE
        for offset in range(last, max(last - _MAX_LOOKBACK * _STRIDE, 0), -_STRIDE):
            known = self._bodies.get((tenant, wire, offset, body[offset - _SAMPLE : offset]))
            if known is not None and body.startswith(known.prefix):
                return known
        return None

    def open(self, body: bytes, wire: Wire, tenant: str, known: KnownBody | None = None) -> Envelope:
        # The parser cannot be interrupted, and millions of tiny values would keep every other request waiting.
        if len(body) - (len(known.prefix) if known else 0) > MAX_VALUES and has_more_values(body, MAX_VALUES):
            problem = f"The request body holds more than {MAX_VALUES:,} JSON values."
            raise ClientError(problem, "too_many_values", status=413)
        try:
            envelope = _resume(body, wire, tenant, known) if known else None
            return envelope or _open(body, wire, tenant)
        except msgspec.ValidationError:
            raise ClientError("The request body must be a JSON object.", "invalid_json") from None
        except (msgspec.DecodeError, ValueError, RecursionError) as error:
            raise _malformed(error) from None

    def read(self, envelope: Envelope, tokenizer: Tokenizer) -> Request:
        wire, known, raws = envelope.wire, envelope.known, envelope.new_messages
        opening = wire.opening(envelope.fields)
        if known and known.conversation.tokenizer is tokenizer and known.opening == opening:
            base = known.conversation
        else:
            base = Conversation.empty(wire, tokenizer, envelope.tenant)
            earlier = known.conversation.messages[len(known.opening) :] if known else ()
            raws = [*opening, *(message.raw for message in earlier), *raws]
        if len(base) + len(raws) > MAX_MESSAGES:
            problem = f"The request has {len(base) + len(raws):,} messages; the limit is {MAX_MESSAGES:,}."
            raise ClientError(problem, "too_many_messages", status=413, param=wire.field)
        new = (message for raw in raws for message in self._entry(raw, wire, tokenizer))
        conversation = base.extended(new) if raws else base
        self._remember(envelope, conversation, opening)
        overhead = 0
        for name in envelope.fields.keys() & wire.prompt_fields:
            overhead += self._overhead(envelope.fields[name], tokenizer)
        return Request(envelope, conversation, overhead)

    def _entry(self, raw: bytes, wire: Wire, tokenizer: Tokenizer) -> list[Message]:
        key = (wire, tokenizer, raw)
        if (messages := self._messages.get(key)) is None:
            if not raw.startswith(b"{"):
                problem = f"Every entry of '{wire.field}' must be a JSON object."
                raise ClientError(problem, "invalid_messages", param=wire.field)
            try:
                messages = [Message.of(piece, wire.read(loads(piece)), tokenizer) for piece in wire.pieces(raw)]
            except (ValueError, RecursionError) as error:
                raise _malformed(error) from None
            self._messages.put(key, messages, sum([message.size for message in messages]))
        return messages

    def _overhead(self, raw: bytes, tokenizer: Tokenizer) -> int:
        if (tokens := self._overheads.get((tokenizer, raw))) is None:
            try:
                tokens = tokenizer.count(_rendered(loads(raw)))
            except (ValueError, RecursionError) as error:
                raise _malformed(error) from None
            self._overheads.put((tokenizer, raw), tokens, len(raw))
        return tokens

    def _remember(self, envelope: Envelope, conversation: Conversation, opening: list[bytes]) -> None:
        end, known = envelope.history_end, envelope.known
        if end < _WORTH_REMEMBERING or (known and known.conversation is conversation):
            return
        if known:
            self._bodies.discard(known.key)
        offset = end - end % _STRIDE
        key = (envelope.tenant, envelope.wire, offset, envelope.body[offset - _SAMPLE : offset])
        names = list(envelope.fields)
        before = {name: envelope.fields[name] for name in names[: names.index(envelope.wire.field)]}
        self._bodies.put(
            key,
            KnownBody(key, memoryview(envelope.body)[:end], before, opening, conversation),
            len(envelope.body) + conversation.size,
        )


def _rendered(value: Any) -> str:
    """Spaced JSON with real characters: at least as long as any provider's own rendering."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False) if value else ""


def _open(body: bytes, wire: Wire, tenant: str) -> Envelope:
    fields = split_object(body)
    history = fields.get(wire.field, b"")
    array = wire.expand(history)
    if not array.startswith(b"["):
        return Envelope(body, wire, tenant, fields, False, [], None, 0)
    messages = split_array(array)
    fields[wire.field] = b"[]"
    end = _history_end(body, wire, history) if messages and array is history else 0
    return Envelope(body, wire, tenant, fields, True, messages, None, end)


def _resume(body: bytes, wire: Wire, tenant: str, known: KnownBody) -> Envelope | None:
    """Parse what follows the known prefix, behind a stand-in for it. None if that would be unsound."""
    opening = b'{"%b":%b' % (wire.field.encode(), _STAND_IN)
    rest = opening + body[len(known.prefix) :]
    try:
        fields = split_object(rest)
    except (msgspec.DecodeError, ValueError):
        return None  # reading the whole body reports the right byte offset
    array = fields[wire.field]
    if not array.startswith(_STAND_IN):
        return None  # the field is repeated, and its last value counts
    end = len(known.prefix) + len(array[:-1].rstrip()) - len(_STAND_IN)
    if not known.fields_before.keys().isdisjoint(fields):
        end = 0
    fields = {**known.fields_before, **fields, wire.field: b"[]"}
    return Envelope(body, wire, tenant, fields, True, split_array(array)[1:], known, end)


def _history_end(body: bytes, wire: Wire, history: bytes) -> int:
    if len(body) < _WORTH_REMEMBERING:
        return 0
    start = body.find(history[:_STRIDE])
    if not body.startswith(history, start):
        return 0
    # The same bytes could sit in another field; the text before the real ones closes into a whole object.
    try:
        before = split_object(body[:start] + b"[0]}")
        after = split_object(b'{"":0' + body[start + len(history) :])
    except (msgspec.DecodeError, ValueError):
        return 0
    sound = list(before.items())[-1] == (wire.field, b"[0]") and before.keys().isdisjoint(after)
    return start + len(history[:-1].rstrip()) if sound else 0


def _malformed(error: Exception) -> ClientError:
    cause = "it is nested too deeply" if isinstance(error, RecursionError) else str(error)
    return ClientError(f"The request body is not valid JSON: {cause}.", "invalid_json")
