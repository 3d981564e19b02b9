"""What each provider accepts. Anything not listed gets no marker and no extra field."""

import re
from dataclasses import dataclass, replace
from urllib.parse import urlsplit

from gateway.config.settings import UpstreamSettings
from middleware.wire import MarkerForm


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

    def marker_form(self, model: str, takes_breakpoints: bool) -> MarkerForm:
        if self.cache_control and re.search(self.cache_control, model, re.IGNORECASE):
            return "cache_control"
        return "breakpoint" if self.openai_caching and takes_breakpoints else "none"


_UNKNOWN = Provider("", lists_windows=True)
_OVER_HTTP = (
    Provider("openai", ("api.openai.com",), openai_caching=True),
    Provider(
        "azure",
        ("openai.azure.com", "cognitiveservices.azure.com", "services.ai.azure.com"),
        openai_caching=True,
    ),
    Provider(
        "openrouter",
        ("openrouter.ai",),
        r"(?:^|/)~?(anthropic/|qwen/|openai/gpt-(5\.[6-9]|[6-9]))",
        lists_windows=True,
    ),
    Provider(
        "dashscope",
        ("dashscope.aliyuncs.com", "dashscope-intl.aliyuncs.com", "dashscope-us.aliyuncs.com"),
        r"(?:^|/)qwen[\d.]*-(max|plus|flash|coder)",
    ),
    # Anthropic's OpenAI-compatible endpoint does not cache. Its native API, through litellm, does.
    Provider("anthropic", ("api.anthropic.com",)),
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
    pattern = r"gemini-(?:2\.5|[3-9])|deepseek-(?:r1|v[4-9])|qwen[3-9]|qwq|glm-(?:4\.[5-9]|[5-9])|gpt-oss|thinking"
    return refuses_sampling(model) or re.search(pattern, model, re.IGNORECASE) is not None


def is_openai_reasoner(model: str) -> bool:
    return re.search(_OPENAI_REASONERS, model) is not None
