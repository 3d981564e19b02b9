"""The BM25 formula, for passages and for old turns. Each brings its own index, `b` and weights."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Values = NDArray[np.float64]

_K1 = 1.2


def rarity(texts: int, holders: ArrayLike) -> Values:
    """What a term is worth that `holders` of the `texts` hold."""
    holders = np.asarray(holders)
    worth: Values = np.log1p((texts - holders + 0.5) / (holders + 0.5))
    return worth


def norms(lengths: ArrayLike, mean_length: float, b: float) -> Values:
    """`b` is how far a text's length counts against it."""
    found: Values = _K1 * (1 - b + b * np.asarray(lengths) / mean_length)
    return found


def gains(counts: NDArray[Any], norms: Values, weights: Values | float = 1.0) -> Values:
    """For terms that stand `counts` times in texts with these norms."""
    found: Values = weights * (_K1 + 1) * counts / (counts + norms)
    return found
