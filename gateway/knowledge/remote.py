"""Search's own calls over HTTP: embeddings, the reranker and the retriever. Each is logged as a model call."""

import asyncio
import time
from collections.abc import Callable, Sequence
from typing import TypeVar

import msgspec

from gateway.background import describe
from gateway.call import Call
from gateway.config import Config
from gateway.config.knowledge import Endpoint, RerankSettings, RetrieverSettings
from gateway.config.settings import UpstreamSettings
from gateway.upstream.catalog import static_profile
from gateway.upstream.model_calls import OwnCall
from gateway.upstream.own_client import CallFailed, Target, post
from gateway.upstream.transport import Transport, may_spend
from middleware.cache import MIB, ByteCache
from middleware.codec import Json, fingerprint, printable
from middleware.prices import Prices
from middleware.retrieval.passage import Passage
from middleware.retrieval.query import Query
from middleware.wire.answer import Answer

#: A request stops waiting sooner; this only frees the connection.
QUICK_SECONDS = 5.0
_RETRIEVED = 12
_MAX_TEXT, _MAX_LABEL, _MAX_LINK = 20_000, 300, 2000


class _Tokens(msgspec.Struct):
    prompt_tokens: int | None = None
    total_tokens: int | None = None


class Answered(msgspec.Struct, kw_only=True):
    usage: _Tokens | None = None


class _Relevance(msgspec.Struct):
    index: int
    relevance_score: float


class _Reranked(Answered):
    results: list[_Relevance]


class _Hit(msgspec.Struct):
    text: str
    id: str | int | None = None
    title: str | None = None
    source: str | None = None
    url: str | None = None
    score: float | None = None


class _Retrieved(Answered):
    passages: list[_Hit]


T = TypeVar("T", bound=Answered)


class Remote:
    def __init__(self, transport: Transport | None, record: Callable[[OwnCall], None] | None) -> None:
        self._transport = transport
        self._record = record
        self._prices: ByteCache[tuple[Config, str], Prices] = ByteCache(MIB)

    async def rerank(self, call: Call, settings: RerankSettings, query: Query, found: Sequence[Passage]) -> list[float]:
        """A score for each passage, in the form of Cohere, Jina, vLLM and llama.cpp."""
        texts = [f"{passage.title}\n{passage.text}".strip() for passage in found]
        body = {"model": settings.model, "query": call.redact(query.standalone), "documents": texts}
        reply = await self.post(call, "rerank", settings, "/v1/rerank", body, _Reranked)
        scores = {result.index: result.relevance_score for result in reply.results}
        if scores.keys() != set(range(len(found))):
            raise CallFailed("the reply does not score each passage")
        return [scores[index] for index in range(len(found))]

    async def retrieve(
        self, call: Call, settings: RetrieverSettings, query: Query, names: Sequence[str]
    ) -> list[Passage]:
        body: Json = {"query": call.redact(query.standalone), "question": call.redact(query.question)}
        body |= {"collections": names, "tenant": call.tenant, "limit": _RETRIEVED}
        body |= {"filter": dict(call.filter)} if call.filter else {}
        # The transport puts the URL in the place of "/v1".
        path = "/v1/" if settings.url.partition("?")[0].endswith("/") else "/v1"
        hits = (await self.post(call, "retrieval", settings, path, body, _Retrieved)).passages[:_RETRIEVED]
        # Scores past 1, such as BM25's, are taken as shares of the best.
        scale = max([1.0, *(hit.score or 0 for hit in hits)])
        found = {}
        for hit in filter(lambda hit: hit.text.strip(), hits):
            source, title = (printable(str(label or ""))[:_MAX_LABEL] for label in (hit.source or hit.id, hit.title))
            text, score = printable(hit.text[:_MAX_TEXT]), 1 if hit.score is None else max(hit.score / scale, 0)
            key = f"retriever:{fingerprint(source.encode(), text.encode())[:6].hex()}"
            metadata = {"url": [printable(hit.url)]} if hit.url and len(hit.url) <= _MAX_LINK else {}
            found[key] = Passage(key, source, title, text, round(score, 3), metadata, round(score, 3))
        return list(found.values())

    async def post(
        self,
        call: Call,
        purpose: str,
        endpoint: Endpoint,
        path: str,
        body: Json,
        kind: type[T],
        timeout: float = QUICK_SECONDS,
    ) -> T:
        if self._transport is None or call.calls_nothing:
            raise CallFailed("nothing is called in a dry run, a preview or shadow mode")
        model, started = body.get("model", ""), time.perf_counter()
        upstream = _upstream(call, purpose, endpoint, model)
        status, answer = None, Answer()
        try:
            data = await post(self._transport, call, Target(upstream, path, purpose), body, timeout)
            status = 200
            result = _decoded(data, kind)
            answer.prompt_tokens = usage.prompt_tokens or usage.total_tokens if (usage := result.usage) else None
            return result
        except CallFailed as error:
            status, answer.error = status or error.status, describe(error)
            raise
        finally:
            if self._record:
                seconds, tokens = time.perf_counter() - started, answer.prompt_tokens or 0
                dollars = (await self._prices_of(call.config, upstream, model)).dollars if tokens else None
                self._record(OwnCall(call, purpose, model, status, answer, seconds, tokens, dollars, False))

    async def _prices_of(self, config: Config, upstream: UpstreamSettings, model: str) -> Prices:
        if (prices := self._prices.get((config, model))) is None:
            prices = (await asyncio.to_thread(static_profile, config, upstream, model)).prices
            self._prices.put((config, model), prices, 500)
        return prices


def _upstream(call: Call, purpose: str, endpoint: Endpoint, model: str) -> UpstreamSettings:
    """An endpoint with its own URL is never the request's upstream, so it never sees the client's key."""
    if endpoint.url:
        return UpstreamSettings(name=purpose, url=endpoint.url, key=endpoint.key)
    upstream = call.config.upstream_for(model)
    if not (endpoint.key or may_spend(call, upstream)):
        raise CallFailed(f"the upstream {upstream.name!r} needs a gateway key")
    return msgspec.structs.replace(upstream, key=endpoint.key) if endpoint.key else upstream


def _decoded(data: bytes, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(data, type=kind)
    except msgspec.DecodeError as error:
        raise CallFailed(f"its reply is not of the expected form: {describe(error)}") from None
