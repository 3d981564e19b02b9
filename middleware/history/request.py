"""Reads request bodies. A client resends nearly the same bytes each turn, so only the new end is parsed."""

import json
import os
from collections import Counter
from dataclasses import dataclass
from typing import Any

import msgspec

from middleware.cache import DEFAULT_SIZES, ByteCache, CacheSizes
from middleware.codec import dumps, has_more_values, join_object, loads, split_array, split_object
from middleware.errors import ClientError
from middleware.history.conversation import Conversation
from middleware.history.known import WORTH_REMEMBERING, KnownBodies, KnownBody
from middleware.history.live import Entry
from middleware.text.tokens import Tokenizer
from middleware.wire import Wire
from middleware.wire.message import Message

MAX_MESSAGES = 100_000
MAX_VALUES = 1_000_000
_OPENING_BYTES = 512
# Takes the place of the known messages. It is random, so no client's own list can open with it.
_STAND_IN = b'["%b"' % os.urandom(8).hex().encode()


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
    def head_tokens(self) -> int:
        """Of the tools and the leading system messages."""
        return self.overhead + self.conversation.totals[self.conversation.lead]

    @property
    def client_marked(self) -> bool:
        fields = self.envelope.fields
        tools = fields.get("tools", b"")
        in_tools = b'"cache_control"' in tools or b'"prompt_cache_breakpoint"' in tools
        return self.conversation.client_marked or "cache_control" in fields or in_tools


class Reader:
    """Two steps, because the model named in the envelope decides how the messages are counted."""

    def __init__(self, sizes: CacheSizes = DEFAULT_SIZES, lookups: Counter[str] | None = None) -> None:
        self._known = KnownBodies(sizes.conversations, Counter() if lookups is None else lookups)
        self._messages: ByteCache[tuple[Any, ...], list[Message]] = ByteCache(sizes.texts // 2)
        self._overheads: ByteCache[tuple[Tokenizer, bytes], int] = ByteCache(sizes.texts // 8)

    def find(self, body: bytes, wire: Wire, tenant: str) -> KnownBody | None:
        """The earlier body that `body` continues."""
        return self._known.continued_by(body, wire, tenant)

    def open(self, body: bytes, wire: Wire, tenant: str, known: KnownBody | None = None) -> Envelope:
        # The parser cannot be interrupted, and millions of tiny values would keep every other request waiting.
        if len(body) - (known.end if known else 0) > MAX_VALUES and has_more_values(body, MAX_VALUES):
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
        earlier = len(known.conversation) - len(known.opening) if known else 0
        if (count := len(opening) + earlier + len(raws)) > MAX_MESSAGES:
            problem = f"The request has {count:,} messages; the limit is {MAX_MESSAGES:,}."
            raise ClientError(problem, "too_many_messages", status=413, param=wire.field)
        if known and known.conversation.tokenizer is tokenizer and known.opening == opening:
            new = [message for raw in raws for message in _parsed(raw, wire, tokenizer)]
            conversation, replaced = known.conversation.extended(new) if new else known.conversation, known.entry
        else:
            held = known.conversation.messages[len(known.opening) :] if known else []
            raws = [*opening, *[message.raw for message in held], *raws]
            conversation, replaced = self._rebuilt(envelope, raws, tokenizer)
        if len(envelope.body) >= WORTH_REMEMBERING:
            names = list(envelope.fields)
            before = {name: envelope.fields[name] for name in names[: names.index(wire.field)]}
            latest = KnownBody(envelope.history_end, before, opening, conversation)
            self._known.file(latest, envelope.body, envelope.tenant, replaced)
        overhead = 0
        for name in envelope.fields.keys() & wire.prompt_fields:
            overhead += self._overhead(envelope.fields[name], tokenizer)
        return Request(envelope, conversation, overhead)

    def _rebuilt(
        self, envelope: Envelope, raws: list[bytes], tokenizer: Tokenizer
    ) -> tuple[Conversation, Entry[KnownBody] | None]:
        """Something earlier has changed, such as a clock in the system prompt. What has not is taken over."""
        wire = envelope.wire
        conversation = Conversation.empty(wire, tokenizer, envelope.tenant)
        like = self._known.like(raws, wire, envelope.tenant) if len(envelope.body) >= WORTH_REMEMBERING else None
        held = like.value.conversation if like and like.value else conversation
        same = {message.raw: message for message in held.messages} if held.tokenizer is tokenizer else {}
        messages: list[Message] = []
        for raw in raws:
            messages += [same[raw]] if raw in same else self._entry(raw, wire, tokenizer)
        lead, system = held.lead, messages[: held.lead]
        if same and messages[lead : len(held)] == held.messages[lead:] and all(m.role == "system" for m in system):
            return held.with_lead(system).extended(messages[len(held) :]), like
        # Another conversation may merely have had the same few messages.
        if 2 * sum([raw in same for raw in raws]) < len(same):
            return conversation.extended(messages), None
        conversation.shelf = packed.unpacked() if like and (packed := like.packed) else held.shelf
        return conversation.extended(messages), like

    def _entry(self, raw: bytes, wire: Wire, tokenizer: Tokenizer) -> list[Message]:
        key = (wire, tokenizer, raw)
        if (messages := self._messages.get(key)) is None:
            messages = _parsed(raw, wire, tokenizer)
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


def _parsed(raw: bytes, wire: Wire, tokenizer: Tokenizer) -> list[Message]:
    if not raw.startswith(b"{"):
        problem = f"Every entry of '{wire.field}' must be a JSON object."
        raise ClientError(problem, "invalid_messages", param=wire.field)
    try:
        return [Message.of(piece, wire.read(loads(piece)), tokenizer) for piece in wire.pieces(raw)]
    except (ValueError, RecursionError) as error:
        raise _malformed(error) from None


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
    rest = opening + body[known.end :]
    try:
        fields = split_object(rest)
    except (msgspec.DecodeError, ValueError):
        return None  # reading the whole body reports the right byte offset
    array = fields[wire.field]
    if not array.startswith(_STAND_IN):
        return None  # the field is repeated, and its last value counts
    end = known.end + len(array[:-1].rstrip()) - len(_STAND_IN)
    if not known.fields_before.keys().isdisjoint(fields):
        end = 0
    fields = {**known.fields_before, **fields, wire.field: b"[]"}
    return Envelope(body, wire, tenant, fields, True, split_array(array)[1:], known, end)


def _history_end(body: bytes, wire: Wire, history: bytes) -> int:
    if len(body) < WORTH_REMEMBERING:
        return 0
    start = body.find(history[:_OPENING_BYTES])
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
