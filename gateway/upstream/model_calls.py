"""The gateway's own model calls. Each is logged with its cost, whether or not it worked."""

import re
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar
from urllib.parse import quote

from gateway.background import describe
from gateway.call import Call
from gateway.config.aliases import resolve_alias
from gateway.config.settings import UpstreamSettings
from gateway.upstream.catalog import Catalog, Profile, upstream_model
from gateway.upstream.own_client import CallFailed, Target, UpstreamDown, post
from gateway.upstream.providers import is_openai_reasoner, may_reason
from gateway.upstream.transport import Transport, may_spend
from middleware.codec import Json, printable
from middleware.wire import CHAT, WIRES, Wire, wire_at
from middleware.wire.answer import Answer

T = TypeVar("T")

_TEMPERATURE = 0.2
# Reasoning is paid from the same cap as the reply.
_REASONING_TOKENS = 4000
_SMALLEST_CAP = 16  # the Responses API refuses less
_THINKING = re.compile(r"\A.*</think>", re.DOTALL)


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

    async def ask(self, call: Call, question: Question, parse: Callable[[str], T]) -> T:
        """Raises CallFailed, as may `parse`, unless the reply is complete and usable."""


class ModelCalls:
    def __init__(self, transport: Transport, catalog: Catalog, record: Callable[[OwnCall], None]) -> None:
        self._transport = transport
        self._catalog = catalog
        self._record = record

    async def profile(self, call: Call, model: str | None) -> Profile:
        return await self._catalog.profile(call, *_target(call, model))

    async def ask(self, call: Call, question: Question, parse: Callable[[str], T]) -> T:
        profile, started = await self.profile(call, question.model), time.perf_counter()
        status, answer = None, Answer()
        try:
            answer = await self._send(call, question, profile)
            status = 200
            return parse(_usable_text(answer))
        except CallFailed as error:
            status, answer.error = status or error.status, describe(error)
            if isinstance(error, UpstreamDown) and error.status:
                # This cause is shown to the tenant's other conversations, so it quotes nothing.
                raise UpstreamDown(f"the upstream answered {status}", status) from None
            raise
        finally:
            count, prices = profile.tokenizer.count, profile.prices
            cost = 0.0
            if status == 200:
                prompt = answer.prompt_tokens or count(question.instruction) + count(question.material)
                completion = answer.completion_tokens or count(answer.text)
                cost = prices.cost(prompt, answer.cached_tokens or 0, completion, answer.written_tokens or 0)
            model, seconds = _target(call, question.model)[1], time.perf_counter() - started
            estimated = status == 200 and not answer.prompt_tokens
            self._record(
                OwnCall(call, question.purpose, model, status, answer, seconds, cost, prices.dollars, estimated)
            )

    async def _send(self, call: Call, question: Question, profile: Profile) -> Answer:
        upstream, model = _target(call, question.model)
        wire, path = _endpoint(call, upstream, model)
        body = _body(wire, model, upstream_model(upstream, model), question, call.redact(question.material), profile)
        target = Target(upstream, path, question.purpose)
        try:
            return wire.read_answer(await post(self._transport, call, target, body, question.timeout))
        except CallFailed as error:
            if error.status != 400 or (second := _for_a_reasoning_model(body, error.said)) == body:
                raise
        return wire.read_answer(await post(self._transport, call, target, second, question.timeout))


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
        wire = WIRES[upstream.api or CHAT.name]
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
    cap = max(question.reply_tokens, _SMALLEST_CAP)
    if may_reason(known_as):
        cap += min(_REASONING_TOKENS, profile.window // 8)  # some servers count the cap against the window
    body: dict[str, Any] = {"model": model, wire.field: messages}
    body |= wire.reply_cap(cap, is_openai_reasoner(known_as))
    if profile.takes_sampling:
        body["temperature"] = _TEMPERATURE
    return body | question.extra


def _for_a_reasoning_model(body: Json, error: str) -> Json:
    """A name, such as an Azure deployment's, need not tell what the model is; its refusal does."""
    if "max_completion_tokens" not in error and "temperature" not in error:
        return body
    changed = {name: value for name, value in body.items() if name != "temperature"}
    if "max_completion_tokens" in error and "max_tokens" in body:
        changed["max_completion_tokens"] = changed.pop("max_tokens") + _REASONING_TOKENS
    return changed


def _usable_text(answer: Answer) -> str:
    if answer.error:
        raise CallFailed("the upstream answered 200", 200, answer.error)
    if answer.finish_reason in ("length", "content_filter"):
        raise CallFailed(f"the reply was cut off ({answer.finish_reason})")
    text = printable(_THINKING.sub("", answer.text)).strip()
    if not text or text.startswith("<think>"):
        raise CallFailed("the reply was empty")
    return text
