"""Tries a refused request again where the gateway has a remedy, and remembers the remedy that worked."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace

from gateway.engine.finishing import SAMPLING_FIELDS
from gateway.engine.services import Services
from gateway.engine.stored_history import Continued
from gateway.server.sending import Sent, may_retry, send
from gateway.store.exchange import Exchange
from gateway.upstream import thinking
from gateway.upstream.catalog import Profile, after_overflow
from gateway.upstream.overflow import read_overflow
from middleware.history.request import Envelope
from middleware.rewrite.prompt import Prompt
from middleware.wire.base import MARKERS

_BAD_REQUEST = (400, 422)


async def send_with_recovery(
    services: Services, exchange: Exchange, envelope: Envelope, continued: Continued | None
) -> Sent:
    sent, first = await send(services.transport, exchange, envelope), exchange.profile
    if sent.refusal is None or first is None or not may_retry(exchange):
        return sent
    recovery = _Recovery(services, exchange, continued)
    try:
        while sent.refusal is not None and await recovery.remedy(sent.reply.status, sent.refusal):
            sent.reply.close()
            sent = await send(services.transport, exchange, envelope)
    except BaseException:
        sent.reply.close()
        raise
    if sent.refusal is None and exchange.profile is not None:
        services.catalog.remember(exchange.call, first, exchange.profile)
    return sent


@dataclass(slots=True)
class _Recovery:
    services: Services
    exchange: Exchange
    continued: Continued | None
    _used: set[str] = field(default_factory=set)
    _warnings: list[str] = field(default_factory=list)

    async def remedy(self, status: int, said: bytes) -> bool:
        """True if the prompt has changed, and is worth sending again. Each remedy is used once."""
        rewrite, profile = self.exchange.rewrite, self.exchange.profile
        assert rewrite is not None and profile is not None
        remedies: list[Callable[[int, bytes, Prompt, Profile], Awaitable[str | None]]] = [self._shrink]
        if status in _BAD_REQUEST and not read_overflow(status, said):
            remedies = [self._ask_to_drop, self._remove_thinking, self._unmark, self._unkey, self._unsample]
        for remedy in remedies:
            if remedy.__name__ not in self._used and (done := await remedy(status, said, rewrite.prompt, profile)):
                self._used.add(remedy.__name__)
                self._warnings.append(done)
                for warning in self._warnings:
                    self.exchange.call.warn(f"the upstream refused {warning}")
                return True
        return False

    async def _shrink(self, status: int, said: bytes, prompt: Prompt, profile: Profile) -> str | None:
        if (overflow := read_overflow(status, said)) is None:
            return None
        exchange, first, warnings = self.exchange, self.exchange.rewrite, self.exchange.call.warnings.copy()
        taught = after_overflow(profile, overflow, prompt.tokens)
        if (await self._rewrite(prompt, taught)).tokens >= prompt.tokens:
            exchange.rewrite, exchange.profile, exchange.call.warnings = first, profile, warnings
            return None
        return f"the prompt as too long; it was retried for a window of {taught.window} tokens"

    async def _ask_to_drop(self, status: int, said: bytes, prompt: Prompt, profile: Profile) -> str | None:
        if profile.stale_thinking or not (
            thinking.refuses_stale_thinking(prompt, said) and thinking.can_ask_to_drop(prompt)
        ):
            return None
        await self._rewrite(prompt, replace(profile, stale_thinking="drop_block"))
        return "thinking blocks bound to an earlier history; it was asked to drop them"

    async def _remove_thinking(self, status: int, said: bytes, prompt: Prompt, profile: Profile) -> str | None:
        cannot_drop = "thinking" in prompt.fields and (b"block_binding" in said or b"beta" in said)
        if not (cannot_drop or thinking.refuses_stale_thinking(prompt, said)):
            return None
        second = await self._rewrite(prompt, replace(profile, stale_thinking="remove"))
        thinking.remove_thinking(second, second.indexes())  # whatever was thought to be valid, too
        changed = second.body() != prompt.body()
        return "thinking blocks bound to an earlier history; it was retried without them" if changed else None

    async def _unmark(self, status: int, said: bytes, prompt: Prompt, profile: Profile) -> str | None:
        if profile.markers == "none" or MARKERS[profile.markers][0].encode() not in said:
            return None
        second = await self._rewrite(prompt, replace(profile, markers="none"))
        return "cache markers; it was retried without them" if second.body() != prompt.body() else None

    async def _unkey(self, status: int, said: bytes, prompt: Prompt, profile: Profile) -> str | None:
        if "prompt_cache_key" not in prompt.fields or b"prompt_cache_key" not in said:
            return None
        await self._rewrite(prompt, replace(profile, takes_cache_key=False))
        return "prompt_cache_key; it was retried without it"

    async def _unsample(self, status: int, said: bytes, prompt: Prompt, profile: Profile) -> str | None:
        """Whatever the error says, since some name no field."""
        if prompt.fields.keys().isdisjoint(SAMPLING_FIELDS):
            return None
        await self._rewrite(prompt, replace(profile, takes_sampling=False))
        return "the request; it was retried without the mode's sampling"

    async def _rewrite(self, prompt: Prompt, profile: Profile) -> Prompt:
        exchange = self.exchange
        exchange.call.warnings.clear()
        rewrite = await self.services.rewriter.rewrite(exchange.call, prompt.request, profile)
        exchange.rewrite = self.continued.noted(exchange.call, rewrite) if self.continued else rewrite
        exchange.profile = profile
        return exchange.rewrite.prompt
