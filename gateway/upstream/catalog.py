"""What is known about a model: window, tokenizer, prices and marker form."""

import asyncio
import dataclasses
import math
import re
import time
from dataclasses import dataclass
from typing import Any

from gateway.call import Call
from gateway.config import Config
from gateway.config.settings import ModelFacts, UpstreamSettings
from gateway.upstream import providers
from gateway.upstream.listing import Listings
from gateway.upstream.litellm_files import ModelRow, find_model
from gateway.upstream.overflow import Overflow
from gateway.upstream.tokenizers import DEFAULT_ENCODING, encoding_of, load_tokenizer
from middleware.cache import MIB, ByteCache
from middleware.prices import Prices
from middleware.text.tokens import Tokenizer
from middleware.wire import MarkerForm

GUESSED_WINDOW = 128_000
GUESS = "a guess"
_LESSON_SECONDS = 6 * 3600


@dataclass(frozen=True, slots=True)
class Profile:
    window: int
    window_source: str
    margin: float
    tokenizer: Tokenizer
    prices: Prices
    markers: MarkerForm
    takes_cache_key: bool
    takes_sampling: bool
    #: Whether the upstream's own listing may know the window.
    ask_upstream: bool = False

    @property
    def usable_window(self) -> int:
        """The window in the gateway's own tokens."""
        return int(self.window / self.margin)


class Catalog:
    def __init__(self, listings: Listings | None = None) -> None:
        self._listings = listings
        self._profiles: ByteCache[tuple[Config, str, str], Profile] = ByteCache(2 * MIB)
        self._lessons: ByteCache[tuple[Any, ...], tuple[float, int, float]] = ByteCache(2 * MIB)

    async def profile(self, call: Call, upstream: UpstreamSettings, model: str) -> Profile:
        key = (call.config, upstream.name, model)
        if (profile := self._profiles.get(key)) is None:
            # The first request for a model may have to load its tokenizer.
            profile = await asyncio.to_thread(static_profile, call.config, upstream, model)
            self._profiles.put(key, profile, 500 + len(model))
        if profile.ask_upstream and self._listings and (listed := await self._listings.window(call, upstream, model)):
            profile = dataclasses.replace(profile, window=listed, window_source="the upstream's listing")
        lesson = self._lessons.get((call.tenant, upstream.url, model))
        if lesson and time.monotonic() - lesson[0] < _LESSON_SECONDS:
            return _taught(profile, *lesson[1:])
        return profile

    def remember(self, call: Call, taught: Profile) -> None:
        """Kept by tenant: one client's unusual content should not shrink everyone's prompts."""
        lesson = (time.monotonic(), taught.window, taught.margin)
        self._lessons.put((call.tenant, call.upstream.url, call.model), lesson, 500)


def after_overflow(profile: Profile, overflow: Overflow, sent_tokens: int) -> Profile:
    """The profile as an overflow error corrects it."""
    margin = profile.margin
    if overflow.counted:
        margin = max(margin, math.ceil(10 * overflow.counted / max(sent_tokens, 1)) / 10)
    window = min(overflow.limit or profile.window, profile.window)
    if (window, margin) == (profile.window, profile.margin):
        window = int(sent_tokens * margin * 0.9)  # no new figure: all that is known is "less"
    return _taught(profile, window, margin)


def _taught(profile: Profile, window: int, margin: float) -> Profile:
    window, margin = min(window, profile.window), max(margin, profile.margin)
    return dataclasses.replace(profile, window=window, margin=margin, window_source="an overflow error")


def upstream_model(upstream: UpstreamSettings, model: str) -> str:
    """The name under which the provider knows the model."""
    if upstream.litellm is None:
        return model
    prefix = upstream.litellm.partition("*")[0]
    return upstream.litellm.replace("*", model.removeprefix(prefix))


def static_profile(config: Config, upstream: UpstreamSettings, model: str) -> Profile:
    """All that can be known without asking the upstream."""
    own = config.model_settings(model)
    given = {name: getattr(own, name) for name in ModelFacts.__struct_fields__}
    facts = ModelFacts(**{name: getattr(upstream, name) if value is None else value for name, value in given.items()})
    model = upstream_model(upstream, model)
    provider = providers.provider_of(upstream)
    row = find_model(model, provider.name) or ModelRow()
    encoding = encoding_of(model)
    source = config.file(facts.tokenizer) if facts.tokenizer else encoding or DEFAULT_ENCODING
    exact = facts.tokenizer is not None or encoding is not None

    markers = facts.cache_markers or config.settings.cache_markers
    if markers == "auto":
        markers = provider.marker_form(model, bool(row.supports_prompt_cache_breakpoint))
    samples = row.supports_sampling_params is not False and not providers.refuses_sampling(model)
    takes_key = provider.openai_caching and encoding is not None
    return Profile(
        window=facts.window or row.max_input_tokens or GUESSED_WINDOW,
        window_source="the settings" if facts.window else "litellm's table" if row.max_input_tokens else GUESS,
        margin=facts.margin or (1.0 if exact else providers.token_margin(model)),
        tokenizer=load_tokenizer(source, _media_tokens(model) if facts.media_tokens is None else facts.media_tokens),
        prices=_prices(facts, row, markers, self_hosted=not provider.name and not row.litellm_provider),
        markers=markers,
        takes_cache_key=takes_key if facts.prompt_cache_key is None else facts.prompt_cache_key,
        takes_sampling=samples if facts.takes_sampling is None else facts.takes_sampling,
        ask_upstream=facts.window is None and provider.lists_windows,
    )


def _media_tokens(model: str) -> int | None:
    if "claude" in model:
        return 1600
    return 3000 if re.search(r"gpt-(?:5\.[2-9]|[6-9])", model) else None


def _prices(facts: ModelFacts, row: ModelRow, markers: MarkerForm, self_hosted: bool) -> Prices:
    if listed := facts.prices:
        dollars: float | None = listed.input / 1e6
        base, read, write, output = listed.input, listed.cache_read, listed.cache_write, listed.output
    else:
        dollars = row.input_cost_per_token or None
        base, read = dollars or 1.0, row.cache_read_input_token_cost
        write, output = row.cache_creation_input_token_cost, row.output_cost_per_token
        if dollars is None:
            read = write = output = None
        elif read is None:
            read = base  # a priced model with no cache price has no cache
    minimum = row.prompt_cache_min_tokens or (0 if self_hosted and markers == "none" else 1024)
    return Prices(
        read=0.1 if read is None else round(read / base, 4),
        write=round(write / base, 4) if write else 1.0 if markers == "none" else 1.25,
        output=4.0 if output is None else round(output / base, 4),
        dollars=dollars,
        min_cached=minimum if facts.cache_min_tokens is None else facts.cache_min_tokens,
        ttl_seconds=facts.cache_ttl or (1800 if markers == "breakpoint" or self_hosted else 300),
    )
