"""What is known about a model: window, tokenizer, prices and marker form."""

import asyncio
import dataclasses
import math
import re
import time
from dataclasses import dataclass
from typing import Any, Literal

from gateway.call import Call
from gateway.config import Config
from gateway.config.settings import ModelFacts, UpstreamSettings
from gateway.upstream import providers
from gateway.upstream.listing import Listings
from gateway.upstream.litellm_files import ModelRow, find_model
from gateway.upstream.overflow import Overflow
from gateway.upstream.pricing import prices_of
from gateway.upstream.providers import upstream_model
from gateway.upstream.tokenizers import DEFAULT_ENCODING, encoding_of, load_tokenizer
from middleware.cache import MIB, ByteCache
from middleware.history.request import Request
from middleware.prices import Prices
from middleware.text.tokens import Tokenizer
from middleware.wire import CHAT, MESSAGES, MarkerForm

GUESSED_WINDOW = 128_000
GUESS = "a guess"
_FIXED_STEP = 256
_LESSON_SECONDS = 6 * 3600
_LEARNED = ("window", "window_source", "margin", "markers", "takes_cache_key", "takes_sampling", "stale_thinking")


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
    may_reason: bool = False
    #: What has worked against the refusal of thinking blocks that were written for another history.
    stale_thinking: Literal["drop_block", "remove"] | None = None

    @property
    def usable_window(self) -> int:
        """The window in the gateway's own tokens."""
        return int(self.window / self.margin)

    def prices_for_history(self, request: Request) -> Prices:
        """For deciding on cuts. What precedes the history goes in steps, so that a clock in it moves no cut."""
        fixed = request.head_tokens
        return self.prices.for_history(fixed - fixed % _FIXED_STEP, self.margin)


class Catalog:
    def __init__(self, listings: Listings | None = None) -> None:
        self._listings = listings
        self._profiles: ByteCache[tuple[Config, str, str, str], Profile] = ByteCache(2 * MIB)
        self._lessons: ByteCache[tuple[Any, ...], tuple[float, dict[str, Any]]] = ByteCache(2 * MIB)

    async def profile(self, call: Call, upstream: UpstreamSettings, model: str) -> Profile:
        api = call.api if upstream is call.upstream else upstream.api or CHAT.name
        key = (call.config, upstream.name, model, api)
        if (profile := self._profiles.get(key)) is None:
            # The first request for a model may have to load its tokenizer.
            profile = await asyncio.to_thread(static_profile, call.config, upstream, model, api)
            self._profiles.put(key, profile, 500 + len(model))
        if profile.ask_upstream and self._listings and (listed := await self._listings.window(call, upstream, model)):
            profile = dataclasses.replace(profile, window=listed, window_source="the upstream's listing")
        if not (lesson := self._lesson(call, upstream, model)):
            return profile
        taught = dataclasses.replace(profile, **lesson)
        return dataclasses.replace(
            taught, window=min(taught.window, profile.window), margin=max(taught.margin, profile.margin)
        )

    def remember(self, call: Call, first: Profile, taught: Profile) -> None:
        """What a recovery changed. By tenant: one client's unusual content should not change everyone's prompts."""
        changed = {name: getattr(taught, name) for name in _LEARNED if getattr(taught, name) != getattr(first, name)}
        lesson = self._lesson(call, call.upstream, call.model) | changed
        self._lessons.put((call.tenant, call.upstream.url, call.model), (time.monotonic(), lesson), 500)

    def _lesson(self, call: Call, upstream: UpstreamSettings, model: str) -> dict[str, Any]:
        held = self._lessons.get((call.tenant, upstream.url, model))
        return held[1] if held and time.monotonic() - held[0] < _LESSON_SECONDS else {}


def after_overflow(profile: Profile, overflow: Overflow, sent_tokens: int) -> Profile:
    """The profile as an overflow error corrects it."""
    margin = profile.margin
    if overflow.counted:
        margin = max(margin, math.ceil(10 * overflow.counted / max(sent_tokens, 1)) / 10)
    window = min(overflow.limit or profile.window, profile.window)
    if (window, margin) == (profile.window, profile.margin):
        window = int(sent_tokens * margin * 0.9)  # no new figure: all that is known is "less"
    window = min(window, profile.window)
    return dataclasses.replace(profile, window=window, margin=margin, window_source="an overflow error")


def static_profile(config: Config, upstream: UpstreamSettings, model: str, api: str = CHAT.name) -> Profile:
    """All that can be known without asking the upstream."""
    own = config.model_settings(model)
    given = {name: getattr(own, name) for name in ModelFacts.__struct_fields__}
    facts = ModelFacts(**{name: getattr(upstream, name) if value is None else value for name, value in given.items()})
    model = upstream_model(upstream, model)
    provider = providers.provider_of(upstream)
    model = "" if providers.stands_in_for_claude(provider, model) else model
    row = find_model(model, provider.name) or ModelRow()
    encoding = encoding_of(model)
    source = config.file(facts.tokenizer) if facts.tokenizer else encoding or DEFAULT_ENCODING
    exact = facts.tokenizer is not None or encoding is not None

    markers = facts.cache_markers or config.settings.cache_markers
    newer_gpt = bool(row.supports_prompt_cache_breakpoint) or (
        provider.name == "azure" and providers.is_newer_gpt(model)
    )
    if markers == "auto":
        markers = provider.marker_form(model, newer_gpt, api)
    elif markers == "breakpoint" and api == MESSAGES.name:
        markers = "cache_control"  # the only form that this API has
    samples = row.supports_sampling_params is not False and not providers.refuses_sampling(model)
    takes_key = provider.openai_caching and encoding is not None
    media = _media_tokens(model) if facts.media_tokens is None else facts.media_tokens
    return Profile(
        window=facts.window or row.max_input_tokens or GUESSED_WINDOW,
        window_source="the settings" if facts.window else "litellm's table" if row.max_input_tokens else GUESS,
        margin=facts.margin or (1.0 if exact else providers.token_margin(model)),
        tokenizer=load_tokenizer(source, media, facts.page_tokens or _page_tokens(model)),
        prices=prices_of(
            facts, row, provider, markers, markers == "breakpoint" or (provider.openai_caching and newer_gpt)
        ),
        markers=markers,
        takes_cache_key=api != MESSAGES.name
        and (takes_key if facts.prompt_cache_key is None else facts.prompt_cache_key),
        takes_sampling=samples if facts.takes_sampling is None else facts.takes_sampling,
        ask_upstream=facts.window is None and provider.lists_windows,
        may_reason=providers.may_reason(model) or (bool(row.supports_reasoning) and "claude" not in model),
    )


def _page_tokens(model: str) -> int | None:
    """Claude is given each page's text and its picture; Gemini only the picture."""
    return 3000 if "claude" in model else 560 if "gemini" in model else None


def _media_tokens(model: str) -> int | None:
    if "claude" in model:
        return 1600
    return 3000 if re.search(r"gpt-(?:5\.[2-9]|[6-9])", model) else None
