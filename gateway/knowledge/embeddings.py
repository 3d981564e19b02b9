"""Texts to unit vectors, by the configured model."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import msgspec
import numpy as np

from gateway.call import Call
from gateway.config.knowledge import EmbeddingSettings
from gateway.knowledge import local_model
from gateway.knowledge.remote import QUICK_SECONDS, Answered, Remote
from gateway.knowledge.vector_index import Vectors
from gateway.upstream.own_client import CallFailed
from middleware.cache import ByteCache
from middleware.codec import fingerprint, printable

_BATCH_SECONDS = 60
_TOO_MANY = (400, 413, 422)
# Two, so that a question need not wait behind a batch of old turns.
_local_work = ThreadPoolExecutor(2, "embedding")


class _Embedding(msgspec.Struct):
    embedding: list[float]
    index: int = 0


class _Embedded(Answered):
    data: list[_Embedding]


class Embeddings:
    def __init__(self, remote: Remote, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._remote = remote
        self._call_sizes: dict[EmbeddingSettings, int] = {}
        self.forget()

    async def of_question(self, call: Call, settings: EmbeddingSettings, text: str) -> Vectors:
        known, text = self._questions, settings.query_prefix + text
        key = fingerprint(f"{call.tenant}\0{settings.space}".encode(), text.encode("utf-8", "replace"))
        if (vector := known.get(key)) is None:
            vector = (await self._embed(call, settings, [text], QUICK_SECONDS))[0]
            known.put(key, vector, vector.nbytes + 150)
        return vector

    async def of_passages(self, call: Call, settings: EmbeddingSettings, texts: Sequence[str]) -> Vectors:
        """A provider that takes fewer texts in a call than `batch` gets smaller calls from then on."""
        if len(texts) <= (size := self._call_sizes.get(settings, len(texts))):
            try:
                prefixed = [settings.passage_prefix + text for text in texts]
                return await self._embed(call, settings, prefixed, _BATCH_SECONDS)
            except CallFailed as error:
                if len(texts) == 1 or error.status not in _TOO_MANY:
                    raise
            size = (len(texts) + 1) // 2
        parts = [await self.of_passages(call, settings, texts[at : at + size]) for at in range(0, len(texts), size)]
        self._call_sizes[settings] = min(size, self._call_sizes.get(settings, size))
        return np.concatenate(parts)

    def forget(self) -> None:
        """A call that is under way writes to the cache that it began with."""
        self._questions: ByteCache[bytes, Vectors] = ByteCache(self._max_bytes)

    async def _embed(self, call: Call, settings: EmbeddingSettings, texts: list[str], timeout: float) -> Vectors:
        texts = [printable(call.redact(text)) for text in texts]
        rows: list[Any]
        if settings.local:
            arguments = call.config.file(settings.model), settings.model, settings.pooling, texts
            rows = await asyncio.get_running_loop().run_in_executor(_local_work, local_model.embed, *arguments)
        else:
            body = {"model": settings.model, "input": texts, "encoding_format": "float"}
            reply = await self._remote.post(call, "embedding", settings, "/v1/embeddings", body, _Embedded, timeout)
            rows = [item.embedding for item in sorted(reply.data, key=lambda item: item.index)]
        if len(rows) != len(texts) or len(set(map(len, rows))) != 1 or not len(rows[0]):
            raise CallFailed("the reply does not hold one vector for each text")
        matrix = np.array(rows, np.float32)
        unit: Vectors = (matrix / np.maximum(np.linalg.norm(matrix, axis=1, keepdims=True), 1e-12)).astype(np.float16)
        return unit
