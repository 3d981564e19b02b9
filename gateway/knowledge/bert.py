"""A BERT or XLM-RoBERTa encoder, run from its safetensors file. Most models are published in no other form, and the
libraries that run that form bring PyTorch."""

import json
from pathlib import Path
from typing import Any, cast

import ml_dtypes  # noqa: F401  (teaches numpy bfloat16)
import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open

Floats = NDArray[np.float32]

_WORDS = "embeddings.word_embeddings.weight"


class Bert:
    def __init__(self, config_file: str, weights_file: str) -> None:
        config = json.loads(Path(config_file).read_bytes())
        kind = config.get("model_type"), config.get("hidden_act"), config.get("position_embedding_type", "absolute")
        if kind[0] not in ("bert", "roberta", "xlm-roberta") or kind[1:] != ("gelu", "absolute"):
            raise ValueError(f"a model of the type {kind[0]} needs onnx/model.onnx and the `local` extra")
        self._layers, self._heads = config["num_hidden_layers"], config["num_attention_heads"]
        self._epsilon = config["layer_norm_eps"]
        self._first_position = 0 if kind[0] == "bert" else config["pad_token_id"] + 1
        # The vocabulary is nine tenths of a multilingual model. It stays a mapped file, which workers share.
        self._file = cast(Any, safe_open(weights_file, "np"))
        self._words = self._file.get_slice(_WORDS)
        names = set(self._file.keys()) - {_WORDS}
        self._weights: dict[str, Floats] = {name: self._file.get_tensor(name).astype(np.float32) for name in names}

    def __call__(self, ids: list[int]) -> Floats:
        """A vector for each token."""
        positions = self._weights["embeddings.position_embeddings.weight"][self._first_position :][: len(ids)]
        state = np.array([self._words[token] for token in ids], np.float32) + positions
        state = self._norm(state + self._weights["embeddings.token_type_embeddings.weight"][0], "embeddings")
        for layer in (f"encoder.layer.{number}" for number in range(self._layers)):
            state = self._added(state, self._attend(state, layer), f"{layer}.attention.output")
            state = self._added(state, _gelu(self._linear(state, f"{layer}.intermediate.dense")), f"{layer}.output")
        return state

    def _attend(self, state: Floats, layer: str) -> Floats:
        query, key, value = (
            self._linear(state, f"{layer}.attention.self.{part}").reshape(len(state), self._heads, -1).swapaxes(0, 1)
            for part in ("query", "key", "value")
        )
        scores = query * query.shape[-1] ** -0.5 @ key.swapaxes(1, 2)
        scores = np.exp(scores - scores.max(-1, keepdims=True))
        attended: Floats = (scores @ value / scores.sum(-1, keepdims=True)).swapaxes(0, 1).reshape(state.shape)
        return attended

    def _added(self, state: Floats, result: Floats, name: str) -> Floats:
        return self._norm(state + self._linear(result, f"{name}.dense"), name)

    def _linear(self, state: Floats, name: str) -> Floats:
        return state @ self._weights[f"{name}.weight"].T + self._weights[f"{name}.bias"]

    def _norm(self, state: Floats, name: str) -> Floats:
        scaled: Floats = (state - state.mean(-1, keepdims=True)) / np.sqrt(state.var(-1, keepdims=True) + self._epsilon)
        return scaled * self._weights[f"{name}.LayerNorm.weight"] + self._weights[f"{name}.LayerNorm.bias"]


def _gelu(x: Floats) -> Floats:
    """The usual approximation, since numpy has no erf."""
    activated: Floats = 0.5 * x * (1 + np.tanh(x * (0.7978846 + 0.0356774 * x * x)))
    return activated
