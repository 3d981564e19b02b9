"""The `knowledge` block of the settings. docs/knowledge.md describes it."""

from typing import Annotated, Literal
from urllib.parse import urlsplit

import msgspec

from middleware.schema import Seconds, Section, Share


class Endpoint(Section, frozen=True, kw_only=True):
    url: str | None = None
    key: str | None = None

    def __post_init__(self) -> None:
        if self.url is not None:
            parts = urlsplit(self.url)
            if parts.scheme not in ("http", "https") or not parts.hostname or parts.username:
                raise ValueError("the URL must start with http:// or https://, name a host and hold no credential")


class EmbeddingSettings(Endpoint, frozen=True, kw_only=True):
    """Without `url` or `local`, the upstream that serves `model` is called."""

    model: str
    #: Run it here, from ONNX: `model` is a folder or a Hugging Face name.
    local: bool = False
    query_prefix: str = ""
    passage_prefix: str = ""
    pooling: Literal["mean", "cls"] = "mean"
    #: Texts in one call.
    batch: Annotated[int, msgspec.Meta(ge=1, le=2048)] = 32
    #: The cosine that unrelated texts reach with this model.
    unrelated: Annotated[float, msgspec.Meta(ge=0, le=0.95)] = 0.25
    #: The share of the ranking that meaning decides; words decide the rest.
    weight: Share = 0.4
    #: Also use it to recall old turns.
    recall: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.local and (self.url or self.key):
            raise ValueError("a local model takes no url or key")

    @property
    def space(self) -> str:
        """Vectors can be compared only when this is the same."""
        pooling = "(cls)" if self.pooling == "cls" else ""
        return " ".join(filter(None, (self.model, pooling, self.passage_prefix.strip())))


class RerankSettings(Endpoint, frozen=True, kw_only=True):
    model: str
    candidates: Annotated[int, msgspec.Meta(ge=2, le=50)] = 12
    floor: Share = 0


class RetrieverSettings(Endpoint, frozen=True, kw_only=True):
    url: str
    #: It answers for these in place of the database. Shell-style patterns.
    collections: tuple[str, ...] = ("*",)
    #: It has no version to tell a change by, so its answers expire.
    cache_seconds: Seconds = 60


class KnowledgeSettings(Section, frozen=True):
    #: Searched by every mode that has a passages layer, when the request names none.
    collections: tuple[str, ...] = ()
    #: By collection, the only tenants that may search it.
    restricted: dict[str, tuple[str, ...]] = {}
    #: All that a client may search whose tenant has no such list.
    allowed_collections: tuple[str, ...] | None = None
    #: By the start of a source, the web address that stands for it.
    links: dict[str, Annotated[str, msgspec.Meta(pattern="^https?://")]] = {}
    passage_tokens: Annotated[int, msgspec.Meta(ge=30, le=2000)] = 250
    #: The share of the question that a passage must cover.
    floor: Share = 0.12
    #: By the word that the documents use, what users say for it.
    synonyms: dict[str, tuple[str, ...]] = {}
    wait: Annotated[float, msgspec.Meta(gt=0, le=1.8)] = 1.5
    embedding: EmbeddingSettings | None = None
    rerank: RerankSettings | None = None
    retriever: RetrieverSettings | None = None
