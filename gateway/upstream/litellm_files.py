"""Data that ships in the litellm wheel, read without importing litellm, which takes seconds."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path

import msgspec


class ModelRow(msgspec.Struct, frozen=True, gc=False):
    litellm_provider: str = ""
    max_input_tokens: int | None = None
    input_cost_per_token: float | None = None
    output_cost_per_token: float | None = None
    cache_read_input_token_cost: float | None = None
    cache_creation_input_token_cost: float | None = None
    prompt_cache_min_tokens: int | None = None
    supports_reasoning: bool | None = None
    supports_sampling_params: bool | None = None
    supports_prompt_cache_breakpoint: bool | None = None


def package_folder() -> Path:
    spec = find_spec("litellm")
    assert spec is not None and spec.origin is not None
    return Path(spec.origin).parent


@cache
def model_table() -> dict[str, ModelRow]:
    data = (package_folder() / "model_prices_and_context_window_backup.json").read_bytes()
    rows = msgspec.json.decode(data, type=dict[str, msgspec.Raw])
    del rows["sample_spec"]  # prose in the place of numbers
    decode = msgspec.json.Decoder(ModelRow, strict=False).decode
    return {name: decode(row) for name, row in rows.items()}


def find_model(model: str, provider: str) -> ModelRow | None:
    """A fine-tuned or vendor-prefixed name falls back to its base model."""
    table = model_table()
    base = model.split(":")[1] if model.startswith("ft:") else model
    names = (f"{provider}/{model}", model, base, base.rpartition("/")[2], f"openrouter/{model}")
    return next((table[name] for name in names if name in table), None)
