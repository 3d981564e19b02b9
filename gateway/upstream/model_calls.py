"""The gateway's own model calls. Each is logged with its cost, whether or not it worked."""

import asyncio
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
from gateway.upstream.answer import Answer, read_answer
from gateway.upstream.catalog import Catalog, Profile, upstream_model
from gateway.upstream.providers import may_reason, reply_cap_field
from gateway.upstream.transport import TRANSPORT_ERRORS, Transport, account_headers, may_spend, read_up_to
from middleware.cache import MIB
from middleware.codec import Json, dumps, printable
from middleware.errors import RequestError
from middleware.wire import CHAT, RESPONSES, WIRES, Wire

T = TypeVar("T")

_TEMPERATURE = 0.2
# Reasoning is paid from the same cap as the reply.
_REASONING_TOKENS = 4000
_SMALLEST_CAP = 16  # the Responses API refuses less
_THINKING = re.compile(r"\A.*</think>", re.DOTALL)


class CallFailed(Exception):
    """The call gave nothing that may be stored."""


class UpstreamDown(CallFailed):
    """The cause is not in this conversation, so the tenant's other calls would fail too."""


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
            async with asyncio.timeout(question.timeout):
                status, answer = await self._send(call, question, profile)
            return parse(_usable_text(status, answer))
        except (CallFailed, RequestError, *TRANSPORT_ERRORS) as error:
            timed_out = isinstance(error, TimeoutError)
            answer.error = f"no answer in {question.timeout:g} s" if timed_out else _cause(error)
            if status is None:
                raise UpstreamDown(answer.error) from None
            if status in (401, 403, 404, 429) or status >= 500:
                raise UpstreamDown(f"the upstream answered {status}") from None
            raise CallFailed(answer.error) from None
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

    async def _send(self, call: Call, question: Question, profile: Profile) -> tuple[int, Answer]:
        upstream, model = _target(call, question.model)
        wire, path = _endpoint(call, upstream, model)
        body = _body(wire, model, upstream_model(upstream, model), question, call.redact(question.material), profile)
        headers = account_headers(call)
        headers += [("Content-Type", "application/json"), ("X-Context-Purpose", question.purpose)]

        async def post(body: Json) -> tuple[int, Answer]:
            reply = await self._transport.post(call, upstream, path, dumps(body), headers)
            try:
                return reply.status, read_answer((await read_up_to(reply, 4 * MIB))[0])
            finally:
                reply.close()

        status, answer = await post(body)
        if status == 400 and (second := _for_a_reasoning_model(body, answer.error or "")) != body:
            return await post(second)
        return status, answer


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
    used = RESPONSES if path.rstrip("/").endswith(RESPONSES.path) else CHAT
    wire, base = WIRES[upstream.api or used.name], path.rstrip("/").removesuffix(used.path)
    if model != call.model:
        base = re.sub(r"(?<=/deployments/)[^/]+", lambda _: quote(model), base)
    return wire, base + wire.path + f"?{query}" * bool(query)


def _body(wire: Wire, model: str, known_as: str, question: Question, material: str, profile: Profile) -> Json:
    # One user message, since some chat templates have no system role.
    messages = [{"role": "user", "content": f"{question.instruction}\n\n{material}"}]
    cap = max(question.reply_tokens, _SMALLEST_CAP)
    if may_reason(known_as):
        cap += min(_REASONING_TOKENS, profile.window // 8)  # some servers count the cap against the window
    body: dict[str, Any] = {"model": model, wire.field: messages}
    body |= {reply_cap_field(known_as): cap} if wire is CHAT else {"max_output_tokens": cap, "store": False}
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


def _usable_text(status: int, answer: Answer) -> str:
    if status != 200 or answer.error:
        raise CallFailed(f"the upstream answered {status}" + (f": {answer.error}" if answer.error else ""))
    if answer.finish_reason in ("length", "content_filter"):
        raise CallFailed(f"the reply was cut off ({answer.finish_reason})")
    text = printable(_THINKING.sub("", answer.text)).strip()
    if not text or text.startswith("<think>"):
        raise CallFailed("the reply was empty")
    return text


def _cause(error: Exception) -> str:
    """A client error's own text can hold the URL, and with it a key in the query."""
    return describe(error) if isinstance(error, CallFailed | RequestError | OSError) else type(error).__name__
