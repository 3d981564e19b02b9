"""The gateway's own model calls. Each is logged with its cost, whether or not it worked."""

import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, TypeVar
from urllib.parse import quote

from gateway.background import describe
from gateway.call import Call
from gateway.config.aliases import resolve_alias
from gateway.config.settings import UpstreamSettings
from gateway.upstream.catalog import Catalog, Profile
from gateway.upstream.credentials import Credentials
from gateway.upstream.own_client import CallFailed, Target, UpstreamDown, post
from gateway.upstream.providers import is_anthropic_base, is_openai_reasoner, upstream_model
from gateway.upstream.quirks import Quirk, adapted, quirks_in_answer, quirks_in_refusal
from gateway.upstream.transport import Transport, may_spend
from middleware.cache import MIB, ByteCache
from middleware.codec import Json, printable
from middleware.text.reasoning import without_reasoning
from middleware.wire import CHAT, MESSAGES, WIRES, Wire, wire_at
from middleware.wire.answer import Answer
from middleware.wire.message import Message

T = TypeVar("T")

_TEMPERATURE = 0.2
# Reasoning is paid from the same cap as the reply.
_REASONING_TOKENS = 4000
_SMALLEST_CAP = 16  # the Responses API refuses less
_STREAM = re.compile(rb"\s*(?:data|event|id|retry)?:")


class Repeated(NamedTuple):
    """The start of a forwarded request, in the client's wire format."""

    fields: Json
    #: The history that is among the fields, for counting.
    messages: Sequence[Message]
    overhead: int

    def __repr__(self) -> str:
        return repr(self.fields)

    @property
    def tokens(self) -> int:
        return self.overhead + sum(message.tokens for message in self.messages)


@dataclass(frozen=True, slots=True)
class Question:
    purpose: str
    instruction: str
    material: str
    reply_tokens: int
    #: None is the client's own model.
    model: str | None = None
    timeout: float = 60
    extra: Json = field(default_factory=dict)
    #: Sent before the instruction, in place of any material.
    repeats: Repeated | None = field(default=None, repr=False)

    def tokens(self, count: Callable[[str], int]) -> int:
        return count(self.instruction) + (self.repeats.tokens if self.repeats else count(self.material))


@dataclass(frozen=True, slots=True)
class OwnCall:
    call: Call
    purpose: str
    model: str
    status: int | None
    answer: Answer
    seconds: float
    cost: float
    dollars_per_token: float | None
    estimated: bool


class Models(Protocol):
    async def profile(self, call: Call, model: str | None) -> Profile: ...

    def may_ask(self, call: Call, model: str | None) -> bool:
        return True

    async def ask(self, call: Call, question: Question, parse: Callable[[str], T]) -> T:
        """Raises CallFailed, as may `parse`, unless the reply is complete and usable."""


class ModelCalls:
    def __init__(self, transport: Transport, catalog: Catalog, record: Callable[[OwnCall], None]) -> None:
        self._transport = transport
        self._catalog = catalog
        self._record = record
        self._credentials = Credentials()
        self._quirks: ByteCache[tuple[str, str, str], frozenset[Quirk]] = ByteCache(MIB)

    async def profile(self, call: Call, model: str | None) -> Profile:
        return await self._catalog.profile(call, *_target(call, model))

    def may_ask(self, call: Call, model: str | None) -> bool:
        """False where the client's credential is known not to serve the gateway's calls."""
        return self._credentials.may_call(call, _target(call, model)[0])

    async def ask(self, call: Call, question: Question, parse: Callable[[str], T]) -> T:
        profile, started = await self.profile(call, question.model), time.perf_counter()
        status, answer, spent = None, Answer(), list[Answer]()
        try:
            answer = await self._send(call, question, profile, spent)
            status = 200
            return parse(_usable_text(answer))
        except CallFailed as error:
            status, answer.error = status or error.status, describe(error)
            self._credentials.note_failure(call, _target(call, question.model)[0], error)
            if isinstance(error, UpstreamDown) and error.status:
                # This cause is shown to the tenant's other conversations, so it quotes nothing.
                raise UpstreamDown(f"the upstream answered {status}", status) from None
            raise
        finally:
            cost = sum((_cost(question, profile, paid) for paid in spent), 0.0)
            model, seconds = _target(call, question.model)[1], time.perf_counter() - started
            estimated, dollars = status == 200 and not answer.prompt_tokens, profile.prices.dollars
            self._record(OwnCall(call, question.purpose, model, status, answer, seconds, cost, dollars, estimated))

    async def _send(self, call: Call, question: Question, profile: Profile, spent: list[Answer]) -> Answer:
        """Tries again as long as a failure shows something new about the model. Each answer is added to `spent`."""
        upstream, model = _target(call, question.model)
        wire, path = _endpoint(call, upstream, model)
        body = _body(wire, model, upstream_model(upstream, model), question, call.redact(question.material), profile)
        target, key = Target(upstream, path, question.purpose), (call.tenant, upstream.name, model)
        quirks = self._quirks.get(key) or frozenset([Quirk.THINKS] if profile.may_reason or wire is MESSAGES else [])
        room = min(_REASONING_TOKENS, profile.window // 8)  # some servers count the cap against the window
        while True:
            sent = adapted(wire, body, quirks, room) | question.extra
            try:
                spent.append(answer := _read(wire, await post(self._transport, call, target, sent, question.timeout)))
            except CallFailed as error:
                if error.status not in (400, 422) or (shown := quirks_in_refusal(error.said, sent)) <= quirks:
                    raise
            else:
                if (shown := quirks_in_answer(answer, _visible_text(answer), question.reply_tokens)) <= quirks:
                    if answer.finish_reason != "length" and not answer.error:
                        self._quirks.put(key, quirks, len(model))
                    return answer
            quirks |= shown


def _target(call: Call, named: str | None) -> tuple[UpstreamSettings, str]:
    """The client's own model also stands in for one whose key this client may not spend."""
    if named:
        model, _ = resolve_alias(call.config, named)
        upstream = call.config.upstream_for(model)
        if may_spend(call, upstream) or call.is_admin or call.tenant in call.config.settings.tenants:
            return upstream, model
    return call.upstream, call.model


def _endpoint(call: Call, upstream: UpstreamSettings, model: str) -> tuple[Wire, str]:
    if upstream is not call.upstream or upstream.litellm is not None:
        only_messages = upstream.litellm is None and is_anthropic_base(upstream.url or "")
        wire = WIRES[upstream.api] if upstream.api else MESSAGES if only_messages else CHAT
        return wire, f"/v1/{wire.path}"
    path, _, query = call.path.partition("?")
    used = wire_at(path) or CHAT
    wire, base = WIRES[upstream.api or used.name], path.rstrip("/").removesuffix(used.path)
    if model != call.model:
        base = re.sub(r"(?<=/deployments/)[^/]+", lambda _: quote(model), base)
    return wire, base + wire.path + (f"?{query}" if query else "")


def _body(wire: Wire, model: str, known_as: str, question: Question, material: str, profile: Profile) -> Json:
    # One user message, since some chat templates have no system role.
    messages = [{"role": "user", "content": f"{question.instruction}\n\n{material}"}]
    body: dict[str, Any] = {"model": model, wire.field: messages}
    if repeats := question.repeats:
        asked = {"role": "user", "content": question.instruction}
        body |= {**repeats.fields, wire.field: [*repeats.fields[wire.field], asked]}
    body |= wire.reply_cap(max(question.reply_tokens, _SMALLEST_CAP), is_openai_reasoner(known_as))
    if profile.takes_sampling and wire is not MESSAGES:
        body["temperature"] = _TEMPERATURE
    return body


def _read(wire: Wire, data: bytes) -> Answer:
    answer, streamed = Answer(), _STREAM.match(data) is not None
    wire.read_into(answer, data, streamed)
    if streamed and not (answer.complete or answer.finish_reason or answer.error):
        answer.error = "the stream ended early"
    return answer


def _cost(question: Question, profile: Profile, answer: Answer) -> float:
    count = profile.tokenizer.count
    prompt = answer.prompt_tokens or question.tokens(count)
    completion = answer.completion_tokens or count(answer.text)
    return profile.prices.at(prompt).cost(prompt, answer.cached_tokens or 0, completion, answer.written_tokens or 0)


def _visible_text(answer: Answer) -> str:
    return printable(without_reasoning(answer.text)).strip()


def _usable_text(answer: Answer) -> str:
    if answer.error:
        raise CallFailed("the upstream answered 200", 200, answer.error)
    if answer.finish_reason in ("length", "content_filter", "tool_calls"):
        raise CallFailed(f"the reply was cut off ({answer.finish_reason})")
    if not (text := _visible_text(answer)):
        raise CallFailed("the reply was empty")
    return text
