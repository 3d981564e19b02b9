"""A sentence-embedding model run in this process, from ONNX or safetensors."""

import os
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np

from gateway.background import describe
from gateway.config.knowledge import EmbeddingSettings
from gateway.upstream.own_client import CallFailed

#: What `kb add --multilingual` turns on. docs/knowledge.md says why.
MULTILINGUAL = EmbeddingSettings(
    model="ibm-granite/granite-embedding-97m-multilingual-r2", local=True, pooling="cls", unrelated=0.73, weight=0.5
)
_MAX_TOKENS = 512
_ONNX, _SAFETENSORS = "onnx/model.onnx", "model.safetensors"
_loading = Lock()

#: From a tokenizer's encoding to a vector for each token, or one for them all.
Encoder = Callable[[Any], Any]


def embed(folder: Path, name: str, pooling: str, texts: list[str]) -> list[Any]:
    """One text at a time: on a CPU padding costs more than a batch saves, and would make a vector depend on others."""
    tokenizer, encoder = load(folder, name)
    outputs = map(encoder, tokenizer.encode_batch(texts))
    return [each if each.ndim == 1 else each[0] if pooling == "cls" else each.mean(axis=0) for each in outputs]


def load(folder: Path, name: str) -> tuple[Any, Encoder]:
    """It is downloaded at its first use."""
    with _loading:
        return _load(folder, name)


def runtime() -> Any:
    """onnxruntime, or None if it is not installed."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    try:
        import onnxruntime
    except ImportError:
        return None
    onnxruntime.disable_telemetry_events()
    return onnxruntime


@lru_cache(maxsize=2)
def _load(folder: Path, name: str) -> tuple[Any, Encoder]:
    from tokenizers import Tokenizer

    try:
        weights = _weights(folder, name)
        tokenizer = Tokenizer.from_file(_file(folder, name, "tokenizer.json"))
        path = _file(folder, name, weights)
        encoder = (
            _from_safetensors(_file(folder, name, "config.json"), path) if weights == _SAFETENSORS else _from_onnx(path)
        )
    except Exception as error:  # the libraries share no narrower class
        raise CallFailed(f"cannot load {name}: {describe(error)}") from None
    tokenizer.no_padding()
    tokenizer.enable_truncation(_MAX_TOKENS)
    return tokenizer, encoder


def _from_safetensors(config: str, weights: str) -> Encoder:
    from gateway.knowledge.modern_bert import ModernBert

    bert = ModernBert(config, weights)
    return lambda encoding: bert(encoding.ids)


def _from_onnx(weights: str) -> Encoder:
    onnxruntime = runtime()
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])
    wanted = {item.name for item in session.get_inputs()}

    def encode(encoding: Any) -> Any:
        given = {"input_ids": encoding.ids, "attention_mask": encoding.attention_mask}
        given["token_type_ids"] = encoding.type_ids
        return session.run(None, {key: np.array([given[key]], np.int64) for key in wanted})[0][0]

    return encode


def _weights(folder: Path, name: str) -> str:
    """The file to run: one that is on disk, and ONNX before safetensors, as it is quicker."""
    forms = [_ONNX, _SAFETENSORS] if runtime() else [_SAFETENSORS]
    if folder.is_dir():
        held = [form for form in (["model.onnx"] if runtime() else []) + forms if (folder / form).is_file()]
    else:
        from huggingface_hub import list_repo_files, try_to_load_from_cache

        held = [form for form in forms if isinstance(try_to_load_from_cache(name, form), str)]
        held = held or sorted(set(forms) & set(list_repo_files(name)), key=forms.index)
    if not held:
        raise ValueError(f"it needs {_SAFETENSORS}, or {_ONNX} and the `local` extra: pip install '.[local]'")
    return held[0]


def _file(folder: Path, name: str, file: str) -> str:
    """A copy on disk is used as it is, so that the model cannot change under stored vectors."""
    if folder.is_dir():
        return str(folder / file)
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(name, file)
    return cached if isinstance(cached, str) else hf_hub_download(name, file)
