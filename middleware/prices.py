from typing import NamedTuple


class Tier(NamedTuple):
    """The prices of every token of a request whose prompt is longer than `above`."""

    above: int
    input: float
    read: float
    write: float
    output: float


class Prices(NamedTuple):
    """A model's prices as multiples of one uncached input token, and how its prefix cache behaves."""

    read: float = 0.1
    write: float = 1.0
    output: float = 4.0
    #: Dollars for one uncached input token, when known.
    dollars: float | None = None
    min_cached: int = 1024
    ttl_seconds: float = 300
    #: Lowest first. The unit stays the input token of a short prompt.
    tiers: tuple[Tier, ...] = ()
    input: float = 1.0

    def at(self, prompt: int) -> "Prices":
        """The prices of one request of this size."""
        for tier in reversed(self.tiers):
            if prompt > tier.above:
                return self._replace(input=tier.input, read=tier.read, write=tier.write, output=tier.output)
        return self

    def for_history(self, fixed_tokens: int, margin: float) -> "Prices":
        """With tiers that go by the gateway's count of the history alone, for deciding on cuts."""
        if not self.tiers:
            return self
        return self._replace(tiers=tuple(t._replace(above=int(t.above / margin) - fixed_tokens) for t in self.tiers))

    def cut_repays(self, before: int, after: int, requests: float) -> bool:
        """Whether so many requests, each with `after` tokens in the place of `before`, repay writing the cache anew."""
        whole, short = self.at(before), self.at(after)
        return (before * whole.read - after * short.read) * requests >= after * (short.write - short.read)

    def cacheable(self, tokens: int) -> int:
        return tokens if tokens >= self.min_cached else 0

    def cost(self, prompt: int, cached: int = 0, completion: int = 0, written: int = 0) -> float:
        """At one tier, so that it also prices sums. For one request, call it on `at(prompt)`."""
        plain = max(prompt - cached - written, 0)
        return plain * self.input + cached * self.read + written * self.write + completion * self.output
