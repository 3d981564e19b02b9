from typing import NamedTuple


class Prices(NamedTuple):
    """A model's prices as multiples of one uncached input token, and how its prefix cache behaves."""

    read: float = 0.1
    write: float = 1.0
    output: float = 4.0
    #: Dollars for one uncached input token, when known.
    dollars: float | None = None
    min_cached: int = 1024
    ttl_seconds: float = 300

    def cacheable(self, tokens: int) -> int:
        return tokens if tokens >= self.min_cached else 0

    def cost(self, prompt: int, cached: int = 0, completion: int = 0, written: int = 0) -> float:
        plain = max(prompt - cached - written, 0)
        return plain + cached * self.read + written * self.write + completion * self.output
