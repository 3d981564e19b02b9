"""Every setting, with its default. docs/settings.md describes them."""

from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

import msgspec

from gateway.config.knowledge import KnowledgeSettings
from gateway.config.users import History, UserSettings
from middleware.cache import DEFAULT_CACHE_MB, MIB
from middleware.cuts.pins import Pins
from middleware.routing.rules import Routing, Trigger
from middleware.schema import Count, Positive, Seconds, Section

Markers = Literal["auto", "none", "cache_control", "breakpoint"]
Price = Annotated[float, msgspec.Meta(ge=0)]
Wait = Annotated[float, msgspec.Meta(ge=0, le=1.8)]


class PriceList(Section, frozen=True):
    """Dollars per million tokens."""

    input: Annotated[float, msgspec.Meta(gt=0)]
    output: Price | None = None
    cache_read: Price | None = None
    cache_write: Price | None = None


class PriceTier(PriceList, frozen=True, kw_only=True):
    #: It prices the whole of a request whose prompt has more tokens than this.
    above: Positive


class TieredPrices(PriceList, frozen=True):
    tiers: tuple[PriceTier, ...] = ()


class ModelFacts(Section, frozen=True):
    """What the operator knows better than the gateway can find out."""

    window: Positive | None = None
    prices: TieredPrices | None = None
    cache_markers: Markers | None = None
    cache_min_tokens: Count | None = None
    cache_ttl: Seconds | None = None
    prompt_cache_key: bool | None = None
    #: A Hugging Face tokenizer.json.
    tokenizer: str | None = None
    #: The model's tokens for each one that the gateway counts.
    margin: Annotated[float, msgspec.Meta(ge=1, le=4)] | None = None
    media_tokens: Count | None = None
    page_tokens: Positive | None = None
    takes_sampling: bool | None = None


class ModelSettings(ModelFacts, frozen=True):
    mode: str | None = None
    budget: Positive | None = None


class UpstreamSettings(ModelFacts, frozen=True, kw_only=True):
    name: str
    #: Names or shell-style patterns.
    models: tuple[str, ...] = ("*",)
    url: str | None = None
    #: A litellm model such as `anthropic/claude-sonnet-4-5`; `*` stands for the request's model.
    litellm: str | None = None
    #: More arguments for litellm, such as `aws_region_name`.
    litellm_options: dict[str, Any] = {}
    key: str | None = None
    #: Send the client's own credential here.
    forward_key: bool = False
    #: The API for the gateway's own calls; by default, the one that the client used.
    api: Literal["chat", "responses", "messages"] | None = None

    def __post_init__(self) -> None:
        if self.url is None and self.litellm is None:
            raise ValueError("an upstream needs a url or a litellm model")
        if self.url is not None:
            parts = urlsplit(self.url)
            if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
                raise ValueError("the URL must start with http:// or https:// and name a host")
            if parts.username:
                raise ValueError("the URL must hold no credential; use `key`")

    @property
    def holds_key(self) -> bool:
        """litellm finds credentials in the environment by itself."""
        return self.key is not None or (self.litellm is not None and not self.forward_key)


class Alias(Section, frozen=True):
    model: str
    mode: str | None = None


class TenantSettings(Section, frozen=True):
    #: Gateway keys. They are never sent upstream.
    keys: tuple[Annotated[str, msgspec.Meta(min_length=8)], ...] = ()
    #: Clients' own provider keys, as `sha256:HEX`, so that a rotated key keeps its tenant.
    provider_keys: tuple[Annotated[str, msgspec.Meta(pattern="^sha256:[0-9a-f]{64}$")], ...] = ()
    mode: str | None = None
    budget: Positive | None = None
    collections: tuple[str, ...] = ()
    #: All that it may search.
    allowed_collections: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        if self.allowed_collections is not None and (barred := set(self.collections) - set(self.allowed_collections)):
            raise ValueError(f"`collections` names {min(barred)!r}, which is not in `allowed_collections`")


class SummarySettings(Section, frozen=True):
    model: str | None = None
    prompt: str | None = None
    wait: Wait = 1.5
    timeout: Seconds = 120
    chunk_tokens: Annotated[int, msgspec.Meta(ge=500)] = 16_000
    #: More fields for the call, such as `reasoning_effort`.
    request: dict[str, Any] = {}


class TaskDefinition(Section, frozen=True):
    description: str = ""
    triggers: Trigger = Trigger()
    #: A JSON schema of an object.
    slots: dict[str, Any] = {}


class TaskSettings(Section, frozen=True):
    model: str | None = None
    wait: Wait = 1.5
    timeout: Seconds = 60
    request: dict[str, Any] = {}
    #: With none declared, `task` mode lets the model name the slots.
    declared: dict[str, TaskDefinition] = {}


class OwnCallSettings(Section, frozen=True):
    """The ceiling on the tokens that summaries, task states and the classifier read for a tenant in an hour."""

    #: Of the tokens that its clients send.
    share: Annotated[float, msgspec.Meta(ge=0)] = 0.5
    allowance: Count = 250_000


class LogSettings(Section, frozen=True):
    #: False keeps only metadata: no message, answer or question.
    content: bool = True
    #: False also stores no summary, task state, turn vector, user's memory or history.
    derived: bool = True
    #: 0 keeps everything.
    retention_days: Seconds = 30
    max_rows: Positive | None = None


class Timeouts(Section, frozen=True):
    connect: Seconds = 10
    #: The longest silence from an upstream, or from a client that should be reading. There is no total limit.
    idle: Seconds = 600
    #: How long streams may go on after SIGTERM.
    drain: Seconds = 60


class Settings(Section, frozen=True):
    upstream: str = "https://api.openai.com/v1"
    upstreams: tuple[UpstreamSettings, ...] = ()
    host: str = "127.0.0.1"
    port: Annotated[int, msgspec.Meta(ge=0, le=65535)] = 8400
    db: str = "context-gateway.db"
    workers: Positive = 1
    #: For each worker.
    cache_mb: Positive = DEFAULT_CACHE_MB
    admin_token: str | None = None
    #: Host names, besides loopback and IP addresses, under which /ui and /admin answer.
    admin_hosts: tuple[str, ...] = ()
    mode: str = "auto"
    budget: Positive | None = None
    cache_markers: Markers = "auto"
    shadow: bool = False
    max_body_bytes: Positive = 64 * MIB
    timeouts: Timeouts = Timeouts()
    pins: Pins = Pins()
    models: dict[str, ModelSettings] = {}
    aliases: dict[str, Alias] = {}
    #: /v1/models lists `MODEL:MODE` for each of these.
    listed_modes: tuple[str, ...] = ()
    tenants: dict[str, TenantSettings] = {}
    modes: dict[str, dict[str, Any]] = {}
    routing: Routing = Routing()
    summary: SummarySettings = SummarySettings()
    tasks: TaskSettings = TaskSettings()
    own_calls: OwnCallSettings = OwnCallSettings()
    users: UserSettings = UserSettings()
    history: History = "sent"
    knowledge: KnowledgeSettings = KnowledgeSettings()
    log: LogSettings = LogSettings()
