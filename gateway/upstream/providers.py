"""What each provider accepts. Anything not listed gets no marker and no extra field."""

import re
from dataclasses import dataclass, replace
from urllib.parse import urlsplit

from gateway.config.settings import UpstreamSettings
from middleware.wire import CHAT, MESSAGES, RESPONSES, MarkerForm

ANTHROPIC_HOST = "api.anthropic.com"


@dataclass(frozen=True)
class Provider:
    #: litellm's name for it.
    name: str
    hosts: tuple[str, ...] = ()
    #: Models that take `cache_control`, as a regular expression.
    cache_control: str | None = None
    #: OpenAI's own models here take `prompt_cache_key` and, from GPT-5.6, breakpoints.
    openai_caching: bool = False
    #: Its model listing tells each model's window.
    lists_windows: bool = False
    #: More models that take `cache_control`, over the Messages API only.
    cache_control_in_messages: str | None = None
    #: The APIs over which it is known to take breakpoints.
    breakpoint_apis: tuple[str, ...] = ()
    #: What a cached token costs with markers and without, where that is one share of the input price for all models.
    marked_read: float | None = None
    unmarked_read: float | None = None

    def marker_form(self, model: str, takes_breakpoints: bool, api: str) -> MarkerForm:
        patterns = (self.cache_control, self.cache_control_in_messages if api == MESSAGES.name else None)
        if any(pattern and re.search(pattern, model, re.IGNORECASE) for pattern in patterns):
            return "cache_control"
        return "breakpoint" if takes_breakpoints and api in self.breakpoint_apis else "none"


_UNKNOWN = Provider("", lists_windows=True, cache_control_in_messages="claude")
_OVER_HTTP = (
    Provider("openai", ("api.openai.com",), openai_caching=True, breakpoint_apis=(CHAT.name, RESPONSES.name)),
    Provider(
        "azure",
        ("openai.azure.com", "cognitiveservices.azure.com", "services.ai.azure.com"),
        openai_caching=True,
        cache_control_in_messages="claude",
        breakpoint_apis=(RESPONSES.name,),
    ),
    Provider(
        "openrouter",
        ("openrouter.ai",),
        r"(?:^|/)~?(anthropic/|qwen/|openai/gpt-(5\.[6-9]|[6-9]))",
        lists_windows=True,
        cache_control_in_messages="claude",
    ),
    Provider(
        "dashscope",
        ("dashscope.aliyuncs.com", "dashscope-intl.aliyuncs.com", "dashscope-us.aliyuncs.com", "maas.aliyuncs.com"),
        r"(?:^|/)qwen[\d.]*-(max|plus|flash|coder)",
        marked_read=0.1,
        unmarked_read=0.2,
    ),
    # Anthropic's OpenAI-compatible endpoint does not cache.
    Provider("anthropic", (ANTHROPIC_HOST,), cache_control_in_messages="."),
    Provider("minimax", ("api.minimax.io", "api.minimaxi.com"), cache_control_in_messages="."),
    Provider("xai", ("api.x.ai",)),
    Provider("deepseek", ("api.deepseek.com",)),
    Provider("gemini", ("generativelanguage.googleapis.com",)),
    Provider("mistral", ("api.mistral.ai",)),
    Provider("moonshot", ("api.moonshot.ai", "api.moonshot.cn")),
    Provider("groq", ("api.groq.com",)),
    Provider("zai", ("api.z.ai", "open.bigmodel.cn")),
)
_OPENAI_REASONERS = r"(?:^|/)(?:o\d|gpt-[5-9])"
_NEW_CLAUDE = r"claude-(?:opus-4[.-][7-9]|[a-z]+-(?:[5-9]|latest))"
_CLAUDE_HOSTS = ("anthropic", "bedrock", "vertex_ai", "azure_ai")


def provider_of(upstream: UpstreamSettings) -> Provider:
    if upstream.litellm is not None:
        name = upstream.litellm.partition("/")[0]
        if name in _CLAUDE_HOSTS:
            return Provider(name, cache_control="claude")
        same = next((provider for provider in _OVER_HTTP if provider.name == name), Provider(name))
        return replace(same, lists_windows=False)
    host = f".{urlsplit(upstream.url).hostname!s}"
    known = (provider for provider in _OVER_HTTP if host.endswith(tuple(f".{name}" for name in provider.hosts)))
    return next(known, _UNKNOWN)


def upstream_model(upstream: UpstreamSettings, model: str) -> str:
    """The name under which the provider knows the model."""
    if upstream.litellm is None:
        return model
    prefix = upstream.litellm.partition("*")[0]
    return upstream.litellm.replace("*", model.removeprefix(prefix))


def is_anthropic_base(url: str) -> bool:
    """Whether it is a base URL as providers publish it for Anthropic's clients."""
    parts = urlsplit(url)
    path = parts.path.rstrip("/")
    return path.removesuffix("/v1").endswith("/anthropic") or (parts.hostname == ANTHROPIC_HOST and not path)


def stands_in_for_claude(provider: Provider, model: str) -> bool:
    """These answer to Claude's names with models of their own, so what is known of Claude does not apply."""
    return provider.name in ("deepseek", "moonshot", "zai", "minimax", "dashscope") and model.startswith("claude")


def is_newer_gpt(model: str) -> bool:
    """From GPT-5.6 on, the cache takes breakpoints and lasts half an hour."""
    return re.search(r"(?:^|/)gpt-(?:5\.[6-9]|[6-9])", model) is not None


def binds_thinking(model: str) -> bool:
    """From Claude 5.1, a thinking block is valid only after the very history that it was written for."""
    return re.search(r"claude-[a-z]+-(?:5[.-][1-9](?!\d)|[6-9]|latest)", model) is not None


def token_margin(model: str) -> float:
    """How far a model's own count may run above tiktoken's."""
    if re.search(_NEW_CLAUDE, model):
        return 1.6
    return 1.25 if "claude" in model else 1.15


def refuses_sampling(model: str) -> bool:
    pattern = rf"{_OPENAI_REASONERS}|{_NEW_CLAUDE}|kimi-k(?:2\.[5-9]|[3-9])|reasoner"
    return re.search(pattern, model, re.IGNORECASE) is not None


def may_reason(model: str) -> bool:
    """Whether the model may think unasked, which it pays for from the reply's cap."""
    pattern = r"gemini-(?:2\.5|[3-9])|deepseek-(?:r1|v[4-9]|flash|pro)|qwen[3-9]|qwq|glm-(?:4\.[5-9]|[5-9])"
    pattern += r"|gpt-oss|thinking|minimax-m|grok-(?:3-mini|[4-9]|code)|magistral"
    return refuses_sampling(model) or re.search(pattern, model, re.IGNORECASE) is not None


def is_openai_reasoner(model: str) -> bool:
    return re.search(_OPENAI_REASONERS, model) is not None
