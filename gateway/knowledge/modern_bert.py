"""A ModernBERT encoder, run from its safetensors file.

The libraries that run this form bring PyTorch, and ONNX needs an extra. A test compares its output with the figures on
the multilingual model's card.
"""

import json
from pathlib import Path
from typing import Any, cast

import ml_dtypes  # noqa: F401  (teaches numpy bfloat16)
import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open
from threadpoolctl import threadpool_limits

Floats = NDArray[np.float32]

_WORDS = "embeddings.tok_embeddings.weight"
_FAR = np.float32(-1e9)


class ModernBert:
    def __init__(self, config_file: str, weights_file: str) -> None:
        config = self._config = json.loads(Path(config_file).read_bytes())
        has_biases = any(config.get(f"{part}_bias") for part in ("attention", "mlp", "norm"))
        if (config.get("model_type"), config.get("hidden_activation")) != ("modernbert", "silu") or has_biases:
            raise ValueError("a model of its type needs onnx/model.onnx and the `local` extra: pip install '.[local]'")
        threadpool_limits(1, "blas")  # on a busy machine its threads spin for each other, and take six times as long
        # The vocabulary is most of a multilingual model. It stays a mapped file, which workers share.
        self._file = cast(Any, safe_open(weights_file, "np"))
        self._words = self._file.get_slice(_WORDS)
        names = set(self._file.keys()) - {_WORDS}
        self._weights: dict[str, Floats] = {name: self._file.get_tensor(name).astype(np.float32) for name in names}

    def __call__(self, ids: list[int]) -> Floats:
        """A vector for each token."""
        state = self._norm(np.array([self._words[token] for token in ids], np.float32), "embeddings.norm")
        views = {is_global: self._view(len(ids), is_global) for is_global in (True, False)}
        for number in range(self._config["num_hidden_layers"]):
            layer, view = f"layers.{number}", views[number % self._config["global_attn_every_n_layers"] == 0]
            state = state + self._attend(self._norm(state, f"{layer}.attn_norm") if number else state, layer, *view)
            opened, gate = np.split(self._linear(self._norm(state, f"{layer}.mlp_norm"), f"{layer}.mlp.Wi"), 2, -1)
            state = state + self._linear(opened * (0.5 + 0.5 * np.tanh(0.5 * opened)) * gate, f"{layer}.mlp.Wo")
        return self._norm(state, "final_norm")

    def _view(self, tokens: int, is_global: bool) -> tuple[Floats, Floats, Floats]:
        """The cosines and sines that rotate each position, and what hides distant tokens from a local layer."""
        config, positions = self._config, np.arange(tokens)
        half = config["hidden_size"] // config["num_attention_heads"] // 2
        base = config["global_rope_theta" if is_global else "local_rope_theta"]
        angles = np.tile(np.outer(positions, base ** (-np.arange(half) / half)), 2)
        reach = tokens if is_global else config["local_attention"] // 2
        mask = (abs(positions[:, None] - positions) > reach) * _FAR
        return np.cos(angles).astype(np.float32), np.sin(angles).astype(np.float32), mask

    def _attend(self, state: Floats, layer: str, cosines: Floats, sines: Floats, mask: Floats) -> Floats:
        heads = self._linear(state, f"{layer}.attn.Wqkv").reshape(
            len(state), 3, self._config["num_attention_heads"], -1
        )
        parts = heads.transpose(1, 2, 0, 3)
        first, second = np.split(parts[:2], 2, -1)
        query, key = parts[:2] * cosines + np.concatenate([-second, first], -1) * sines
        scores = query * query.shape[-1] ** -0.5 @ key.swapaxes(1, 2) + mask
        scores = np.exp(scores - scores.max(-1, keepdims=True))
        attended = (scores @ parts[2] / scores.sum(-1, keepdims=True)).swapaxes(0, 1).reshape(state.shape)
        return self._linear(attended, f"{layer}.attn.Wo")

    def _linear(self, state: Floats, name: str) -> Floats:
        return state @ self._weights[f"{name}.weight"].T

    def _norm(self, state: Floats, name: str) -> Floats:
        spread = np.sqrt(state.var(-1, keepdims=True) + self._config["norm_eps"])
        scaled: Floats = (state - state.mean(-1, keepdims=True)) / spread * self._weights[f"{name}.weight"]
        return scaled
