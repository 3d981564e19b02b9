"""A sentence-embedding model run in this process, from ONNX."""

import os
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np

from gateway.background import describe
from gateway.upstream.own_client import CallFailed

_MAX_TOKENS = 512
_loading = Lock()


def embed(folder: Path, name: str, pooling: str, texts: list[str]) -> list[Any]:
    """One text at a time: on a CPU padding costs more than a batch saves, and would make a vector depend on others."""
    with _loading:
        tokenizer, session = _load(folder, name)
    wanted, found = {item.name for item in session.get_inputs()}, []
    for encoding in tokenizer.encode_batch(texts):
        given = {"input_ids": encoding.ids, "attention_mask": encoding.attention_mask}
        given["token_type_ids"] = encoding.type_ids
        output = session.run(None, {key: np.array([given[key]], np.int64) for key in wanted})[0][0]
        found.append(output if output.ndim == 1 else output[0] if pooling == "cls" else output.mean(axis=0))
    return found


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
def _load(folder: Path, name: str) -> tuple[Any, Any]:
    from tokenizers import Tokenizer

    if (onnxruntime := runtime()) is None:
        raise CallFailed("a local model needs the `local` extra: pip install '.[local]'")
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    try:
        tokenizer = Tokenizer.from_file(_file(folder, name, "tokenizer.json"))
        weights = _file(folder, name, "model.onnx" if (folder / "model.onnx").is_file() else "onnx/model.onnx")
        session = onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # the three libraries share no narrower class
        raise CallFailed(
            f"cannot load {name} (it needs tokenizer.json and onnx/model.onnx): {describe(error)}"
        ) from None
    tokenizer.no_padding()
    tokenizer.enable_truncation(_MAX_TOKENS)
    return tokenizer, session


def _file(folder: Path, name: str, file: str) -> str:
    """A copy on disk is used as it is, so that the model cannot change under stored vectors."""
    if folder.is_dir():
        return str(folder / file)
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(name, file)
    return cached if isinstance(cached, str) else hf_hub_download(name, file)
