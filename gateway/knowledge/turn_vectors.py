"""How close old turns are to a question. Each vector comes from memory, else the database, else the model."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable, Sequence
from contextlib import suppress
from functools import partial

import numpy as np

from gateway.background import Tasks
from gateway.call import Call
from gateway.config.knowledge import EmbeddingSettings
from gateway.knowledge.embeddings import Embeddings
from gateway.knowledge.vector_index import Vectors
from gateway.store.database import STORE_ERRORS
from gateway.store.turn_vectors import StoredVectors
from gateway.upstream.own_client import CallFailed
from middleware.cache import ByteCache
from middleware.codec import fingerprint
from middleware.layers.needs import SimilarityNeed

_STORED_AS = np.dtype("<f2")
# How long the database may take before the model is asked instead. A question is soon embedded; old turns are not.
_QUESTION_WAIT, _TURNS_WAIT = 0.3, 3.0
Embed = Callable[[Sequence[str]], Awaitable[Vectors]]


class TurnVectors:
    def __init__(self, embeddings: Embeddings, store: StoredVectors | None, tasks: Tasks, max_bytes: int) -> None:
        self._embeddings = embeddings
        self._store = store
        self._tasks = tasks
        self._known: ByteCache[tuple[str, bytes], Vectors] = ByteCache(max_bytes // 2)
        self._matrices: ByteCache[Hashable, Vectors] = ByteCache(max_bytes // 2)
        self._gathering: dict[Hashable, asyncio.Task[Vectors]] = {}

    async def similarities(self, call: Call, model: EmbeddingSettings, need: SimilarityNeed) -> list[float]:
        async def embed(texts: Sequence[str]) -> Vectors:
            return np.stack([await self._embeddings.of_question(call, model, text) for text in texts])

        asked = self._vectors(call, model, model.query_prefix, [need.question], embed, _QUESTION_WAIT)
        question, turns = await asyncio.gather(asked, self._of_turns(call, model, need))
        if question.shape[1] != turns.shape[1]:
            raise await self._start_over(call, model)
        return await asyncio.to_thread(lambda: list((turns.astype(np.float32) @ question[0]).tolist()))

    async def _of_turns(self, call: Call, model: EmbeddingSettings, need: SimilarityNeed) -> Vectors:
        """Requests that come while a cut's turns are being embedded wait for the same work."""
        key = call.tenant, _variant(model), need.key
        if (turns := self._matrices.get(key)) is not None:
            return turns
        embed = partial(self._embeddings.of_passages, call, model)
        gather = partial(self._vectors, call, model, model.passage_prefix, need.texts, embed, _TURNS_WAIT)
        if call.calls_nothing:
            return await gather()
        if (task := self._gathering.get(key)) is None:
            task = self._gathering[key] = self._tasks.spawn(gather())
            task.add_done_callback(lambda _: self._gathering.pop(key))
        turns = await asyncio.shield(task)
        self._matrices.put(key, turns, turns.nbytes)
        return turns

    async def _vectors(
        self, call: Call, model: EmbeddingSettings, prefix: str, texts: Sequence[str], embed: Embed, wait: float
    ) -> Vectors:
        variant, tenant = _variant(model), f"{call.tenant}\0".encode()
        keys = [fingerprint(tenant, (prefix + text).encode("utf-8", "replace")) for text in texts]
        text_of = dict(zip(keys, texts, strict=True))
        found = {key: vector for key in text_of if (vector := self._known.get((variant, key))) is not None}
        # Even what is in memory is looked up, so that a row that expired while in use is written again.
        stored = await self._stored(variant, list(text_of), wait)
        found |= stored
        save = self._saver(call, variant, [key for key in text_of if key not in stored])
        save({key: vector for key, vector in found.items() if key not in stored})
        missing = [key for key in text_of if key not in found]
        for start in range(0, len(missing), model.batch):
            batch = missing[start : start + model.batch]
            made = dict(zip(batch, map(np.copy, await embed([text_of[key] for key in batch])), strict=True))
            for key, vector in made.items():
                self._known.put((variant, key), vector, vector.nbytes + 150)
            save(made)
            found |= made
        if len({len(vector) for vector in found.values()}) > 1:
            raise await self._start_over(call, model)
        return np.stack([found[key] for key in keys])

    async def _stored(self, variant: str, keys: Sequence[bytes], wait: float) -> dict[bytes, Vectors]:
        if self._store:
            with suppress(*STORE_ERRORS):  # paying twice is better than going without
                rows = await self._tasks.within(wait, self._store.find(variant, keys))
                return {key: np.frombuffer(value, _STORED_AS) for key, value in rows.items()}
        return {}

    def _saver(self, call: Call, variant: str, keys: Sequence[bytes]) -> Callable[[dict[bytes, Vectors]], None]:
        """Reserves `keys`, and gives a function that stores their vectors. No request waits for either."""
        if (store := self._store) is None or call.calls_nothing or not keys:
            return lambda _: None
        reserved = self._tasks.spawn(store.reserve(call, variant, keys))

        async def fill(vectors: dict[bytes, Vectors]) -> None:
            await asyncio.shield(reserved)
            await store.fill(variant, {key: vector.astype(_STORED_AS).tobytes() for key, vector in vectors.items()})

        def save(vectors: dict[bytes, Vectors]) -> None:
            if vectors:
                self._tasks.spawn(fill(vectors))

        return save

    async def _start_over(self, call: Call, model: EmbeddingSettings) -> CallFailed:
        """Another model now answers to the same name, and the old vectors would otherwise outlast every restart."""
        if self._store and not call.calls_nothing:
            with suppress(*STORE_ERRORS):
                await self._tasks.within(_TURNS_WAIT, self._store.discard(call.tenant, _variant(model)))
        self._known.clear()
        self._matrices.clear()
        self._embeddings.forget()
        return CallFailed("the model's vectors have changed in size, so the turns will be embedded again")


def _variant(model: EmbeddingSettings) -> str:
    return fingerprint(f"{model.space}\0{model.url or ''}\0{model.local}".encode())[:8].hex()
