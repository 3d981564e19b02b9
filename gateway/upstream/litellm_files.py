"""Data that ships in the litellm wheel, read without importing litellm, which takes seconds."""

import re
from collections import defaultdict
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import msgspec

_HAS_TIERS = b'k_tokens"'
_TIER_FIELD = re.compile(r"(\w+?)_above_(\d+)k_tokens")


class Rates(msgspec.Struct, frozen=True, gc=False):
    """Dollars a token."""

    input_cost_per_token: float | None = None
    output_cost_per_token: float | None = None
    cache_read_input_token_cost: float | None = None
    cache_creation_input_token_cost: float | None = None
    explicit_cache_read_input_token_cost: float | None = None
    #: The sizes of prompt that they apply to.
    range: tuple[float, ...] = (0,)


class ModelRow(Rates, frozen=True, gc=False):
    litellm_provider: str = ""
    max_input_tokens: int | None = None
    prompt_cache_min_tokens: int | None = None
    supports_reasoning: bool | None = None
    supports_sampling_params: bool | None = None
    supports_prompt_cache_breakpoint: bool | None = None
    tiered_pricing: tuple[Rates, ...] = ()

    def rates(self) -> list[tuple[int, Rates]]:
        """Each with the size of prompt above which it applies."""
        steps = [step for step in (self, *self.tiered_pricing) if step.input_cost_per_token and step.range]
        return sorted({int(step.range[0]): step for step in steps}.items())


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
    return {name: _with_tiers(row) if _HAS_TIERS in bytes(row) else decode(row) for name, row in rows.items()}


def find_model(model: str, provider: str) -> ModelRow | None:
    """A fine-tuned or vendor-prefixed name falls back to its base model."""
    table = model_table()
    base = model.split(":")[1] if model.startswith("ft:") else model
    bare = base.rpartition("/")[2]
    names = (f"{provider}/{model}", model, base, f"{provider}/{bare}", bare, f"openrouter/{model}")
    return next((table[name] for name in names if name in table), None)


def _with_tiers(raw: msgspec.Raw) -> ModelRow:
    """The table also states tiers as fields, such as `input_cost_per_token_above_200k_tokens`."""
    row = msgspec.json.decode(raw)
    tiers: dict[int, dict[str, Any]] = defaultdict(dict)
    for name, price in row.items():
        if name.endswith("k_tokens") and (found := _TIER_FIELD.fullmatch(name)):
            tiers[1000 * int(found[2])][found[1]] = price
    row.setdefault("tiered_pricing", [{**prices, "range": [above]} for above, prices in tiers.items()])
    return msgspec.convert(row, ModelRow, strict=False)
