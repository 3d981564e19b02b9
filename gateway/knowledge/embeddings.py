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
from middleware.cache import MIB, ByteCache
from middleware.codec import fingerprint, printable

_BATCH_SECONDS = 60
# Two, so that a question need not wait behind a batch of old turns.
_local_work = ThreadPoolExecutor(2, "embedding")


class _Embedding(msgspec.Struct):
    embedding: list[float]
    index: int = 0


class _Embedded(Answered):
    data: list[_Embedding]


class Embeddings:
    def __init__(self, remote: Remote) -> None:
        self._remote = remote
        self._known: ByteCache[bytes, Vectors] = ByteCache(48 * MIB)

    async def of_question(self, call: Call, settings: EmbeddingSettings, text: str) -> Vectors:
        vector: Vectors = (await self._remembered(call, settings, [settings.query_prefix + text], QUICK_SECONDS))[0]
        return vector

    async def of_turns(self, call: Call, settings: EmbeddingSettings, texts: Sequence[str]) -> Vectors:
        """Only texts not seen before go to the model."""
        prefixed = [settings.passage_prefix + text for text in texts]
        return await self._remembered(call, settings, prefixed, _BATCH_SECONDS)

    async def of_passages(self, call: Call, settings: EmbeddingSettings, texts: Sequence[str]) -> Vectors:
        return await self._embed(call, settings, [settings.passage_prefix + text for text in texts], _BATCH_SECONDS)

    async def _remembered(self, call: Call, settings: EmbeddingSettings, texts: list[str], timeout: float) -> Vectors:
        scope = f"{call.tenant}\0{settings.space}".encode()
        keys = {text: fingerprint(scope, text.encode("utf-8", "replace")) for text in texts}
        found = {text: vector for text, key in keys.items() if (vector := self._known.get(key)) is not None}
        missing = [text for text in keys if text not in found]
        for start in range(0, len(missing), settings.batch):
            batch = missing[start : start + settings.batch]
            for text, vector in zip(batch, await self._embed(call, settings, batch, timeout), strict=True):
                found[text] = vector.copy()
                self._known.put(keys[text], found[text], vector.nbytes + 150)
        return np.stack([found[text] for text in texts])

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
