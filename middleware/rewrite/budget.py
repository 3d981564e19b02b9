"""How many tokens the prompt may hold, and how the layers share them."""

from collections.abc import Sequence
from typing import NamedTuple

CEILING_SHARE = 0.7
MIN_REPLY_TOKENS = 800
# In a tiny budget, no one floor may take more than this share.
_LARGEST_FLOOR = 0.4


def ceiling(window: int, reply_tokens: int) -> int:
    """Clients often ask for a reply as long as the window, so the prompt always gets a tenth of it."""
    return max(min(int(window * CEILING_SHARE), window - max(reply_tokens, MIN_REPLY_TOKENS)), window // 10, 1)


class Claim(NamedTuple):
    floor: int
    limit: int
    roomy: int
    priority: int


def share(available: int, claims: Sequence[Claim]) -> tuple[int, ...]:
    """Floors go out by priority, so the lowest gives way first. The rest is shared in proportion."""
    granted = [0] * len(claims)
    left = max(available, 0)
    for index in sorted(range(len(claims)), key=lambda index: -claims[index].priority):
        granted[index] = min(claims[index].floor, claims[index].limit, left, int(max(available, 0) * _LARGEST_FLOOR))
        left -= granted[index]
    for targets in ([claim.limit for claim in claims], [claim.roomy for claim in claims]):
        left = _top_up(granted, targets, left)
    return tuple(granted)


def _top_up(granted: list[int], targets: Sequence[int], left: int) -> int:
    wanted = [max(target - have, 0) for target, have in zip(targets, granted, strict=True)]
    total = sum(wanted)
    for index, want in enumerate(wanted):
        granted[index] += want if total <= left else want * left // total
    return max(left - total, 0)
