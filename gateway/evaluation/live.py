"""A real upstream as the answering model, the summariser and the extractor. Every reply is kept, so a run resumes."""

import asyncio
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import fields
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit

import msgspec

from gateway.background import Tasks
from gateway.call import Call
from gateway.config import Config
from gateway.config.aliases import resolve_alias
from gateway.errors import UsageError
from gateway.upstream.catalog import Catalog, Profile
from gateway.upstream.listing import Listings
from gateway.upstream.model_calls import ModelCalls, Models, OwnCall, Question
from gateway.upstream.own_client import CallFailed, Target, TooSlow, post
from gateway.upstream.providers import is_openai_reasoner, refuses_sampling, upstream_model
from gateway.upstream.transport import Transport
from middleware.codec import dumps, fingerprint, loads, printable
from middleware.rewrite.prompt import Prompt

T = TypeVar("T")

KEY_VARIABLE = "CONTEXT_GATEWAY_API_KEY"
_RETRY_SECONDS = (0.5, 2, 8)
_ANSWER_TOKENS = 400
_REASONING_TOKENS = 4000
# In place of a status: one of the gateway's own calls ran past its timeout, as it would when serving, or a verdict
# could not be read.
_NO_USE = 0
# Failures of one prompt. Any other error would meet the next one too, and says nothing about a mode.
_REFUSALS = (400, 413, 422, _NO_USE)
_KEY_FIELDS = ("purpose", "instruction", "material", "reply_tokens", "model", "timeout", "extra")


class _Unusable(CallFailed):
    pass


class Journaled(msgspec.Struct, omit_defaults=True):
    key: str = ""
    status: int | None = None
    text: str = ""
    error: str | None = None
    #: Of one of the gateway's own calls, in uncached input tokens.
    cost: float = 0


class Journal:
    """Replies by the hash of what was asked. A changed mode or case asks again only for the prompts that changed."""

    def __init__(self, path: Path, fresh: bool) -> None:
        self.path = path
        self.replies: dict[str, Journaled] = {}
        for row in path.read_bytes().split(b"\n") if path.is_file() and not fresh else ():
            with suppress(msgspec.DecodeError, UnicodeError):  # a run that was killed leaves half a line
                reply = msgspec.json.decode(row, type=Journaled)
                self.replies[reply.key] = reply
        self.earlier = set(self.replies)

    def add(self, reply: Journaled) -> None:
        self.replies[reply.key] = reply
        if reply.status == 200:  # a refusal costs nothing to get again, and its cause may be mended by then
            with self.path.open("ab") as file:
                file.write(b"\n" + msgspec.json.encode(reply))


class Live(Models):
    def __init__(self, model: str, key: str, journal: Journal, transport: Transport, catalog: Catalog) -> None:
        self.model = model
        self.catalog = catalog
        self.journal = journal
        self.reused: set[str] = set()
        self._key = key
        self.transport = transport
        self._own_cost = 0.0
        self._stopped: UsageError | None = None

    def authorise(self, call: Call) -> None:
        call.credential, call.has_gateway_key = self._key, not self._key  # the operator may spend their own keys
        call.headers = [("Authorization", f"Bearer {self._key}")] if self._key else []

    def take_own_cost(self) -> float:
        """What the gateway's own calls cost since last time. They fail open, so their fatal errors surface here."""
        if self._stopped:
            raise self._stopped
        cost, self._own_cost = self._own_cost, 0.0
        return cost

    async def profile(self, call: Call, model: str | None) -> Profile:
        upstream = call.config.upstream_for(model) if model else call.upstream
        return await self.catalog.profile(call, upstream, model or call.model)

    async def ask(self, call: Call, question: Question, parse: Callable[[str], T]) -> T:
        try:
            reply = await self._ask(call, question, str)
        except UsageError as error:
            self._stopped = error
            raise CallFailed(str(error)) from None
        self._own_cost += reply.cost
        return parse(_text_of(reply))

    async def ask_unbilled(self, call: Call, question: Question, parse: Callable[[str], T]) -> T:
        """For the evaluation's own sake. A reply that `parse` refuses is not kept, so the next run asks again."""
        return parse(_text_of(await self._ask(call, question, parse)))

    async def _ask(self, call: Call, question: Question, check: Callable[[str], object]) -> Journaled:
        def checked(text: str) -> str:
            try:
                check(text)
            except CallFailed as error:
                raise _Unusable(str(error)) from None
            return text

        async def send() -> Journaled:
            made: list[OwnCall] = []
            try:
                text = await ModelCalls(self.transport, self.catalog, made.append).ask(call, question, checked)
            except CallFailed as error:
                status = _NO_USE if isinstance(error, TooSlow | _Unusable) else made[0].status
                return Journaled(status=status, error=str(error), cost=made[0].cost)
            return Journaled(status=200, text=text, cost=made[0].cost)

        return await self._reply(call, _signature(question), send)

    async def answer(self, call: Call, prompt: Prompt) -> Journaled:
        wire, known_as = prompt.request.envelope.wire, upstream_model(call.upstream, call.model)
        cap = _ANSWER_TOKENS + (_REASONING_TOKENS if refuses_sampling(known_as) else 0)
        body = loads(prompt.body())
        body.pop("prompt_cache_key", None)  # it differs by mode, and equal prompts should share one answer
        body |= wire.reply_cap(cap, is_openai_reasoner(known_as))
        if (await self.profile(call, None)).takes_sampling and "top_p" not in body:
            body.setdefault("temperature", 0)
        target, timeout = Target(call.upstream, f"/v1/{wire.path}", None), call.config.settings.timeouts.idle

        async def send() -> Journaled:
            try:
                answer = wire.read_answer(await post(self.transport, call, target, body, timeout))
            except CallFailed as error:
                return Journaled(status=error.status, error=str(error))
            if answer.error or not (answer.text or answer.finish_reason):
                return Journaled(error=f"the upstream answered 200: {answer.error or 'no completion'}")
            return Journaled(status=200, text=answer.text)

        return await self._reply(call, dumps(body), send)

    async def _reply(self, call: Call, asked: bytes, send: Callable[[], Awaitable[Journaled]]) -> Journaled:
        key = fingerprint(dumps([call.upstream.url, call.upstream.litellm, call.model]), asked).hex()
        if key in self.journal.earlier:
            self.reused.add(key)
        if known := self.journal.replies.get(key):
            return known
        reply = await send()
        for seconds in _RETRY_SECONDS:
            if reply.status is not None and reply.status not in (408, 429) and reply.status < 500:
                break
            await asyncio.sleep(seconds)
            reply = await send()
        reply.key, reply.text = key, printable(call.redact(reply.text))
        reply.error = reply.error and printable(call.redact(reply.error))
        if reply.status != 200 and reply.status not in _REFUSALS:
            hint = f" The key is read from {KEY_VARIABLE}, or from the variable that --key-env names."
            cause = f"{reply.error}.{hint if reply.status in (401, 403) else ''}"
            raise UsageError(f"The run stopped at a call to {call.model}: {cause} The same command resumes it.")
        self.journal.add(reply)
        return reply


def _signature(question: Question) -> bytes:
    """Saved journals are keyed by this, so its form is fixed: any other field is added only where it is set."""
    values = ((item.name, getattr(question, item.name)) for item in fields(question))
    named = ", ".join(f"{name}={value!a}" for name, value in values if name in _KEY_FIELDS or value)
    return f"Question({named})".encode()


def _text_of(reply: Journaled) -> str:
    if reply.error:
        raise CallFailed(reply.error)
    return reply.text


@asynccontextmanager
async def open_live(config: Config, model: str, key_variable: str | None, journal: Journal) -> AsyncIterator[Live]:
    key = _key(config, model, key_variable)
    transport, tasks = Transport(config.settings.timeouts), Tasks()
    try:
        yield Live(model, key, journal, transport, Catalog(Listings(transport, tasks)))
    finally:
        await tasks.finish(0)
        await transport.close()


def _key(config: Config, model: str, variable: str | None) -> str:
    """OpenAI's own variable is read only for OpenAI, so that its key never reaches another provider by default."""
    if variable:
        if not os.environ.get(variable):
            raise UsageError("--key-env takes the name of an environment variable, and that one is not set.")
        return os.environ[variable].strip()
    upstream = config.upstream_for(resolve_alias(config, model)[0])
    is_openai = urlsplit(upstream.url or "").hostname == "api.openai.com"
    return (os.environ.get(KEY_VARIABLE) or (os.environ.get("OPENAI_API_KEY", "") if is_openai else "")).strip()
