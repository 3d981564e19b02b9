"""A model's prices, from the settings or from litellm's table."""

from gateway.config.settings import ModelFacts, PriceList
from gateway.upstream.litellm_files import ModelRow, Rates
from gateway.upstream.providers import Provider
from middleware.prices import Prices, Tier
from middleware.wire import MarkerForm

_USUAL = Prices()
_MARKED_WRITE = 1.25


def prices_of(facts: ModelFacts, row: ModelRow, provider: Provider, markers: MarkerForm, long_lived: bool) -> Prices:
    """`long_lived` marks the models whose cache lasts half an hour."""
    marked, self_hosted = markers != "none", not provider.name and not row.litellm_provider
    if listed := facts.prices:
        steps = [(0, listed), *((tier.above, tier) for tier in listed.tiers)]
        rates, unstated_read = [(above, _per_token(step)) for above, step in steps], _USUAL.read
    else:
        # A priced model with no cache price has no cache, unless its provider has one rate for all.
        rates, unstated_read = row.rates(), (provider.marked_read if marked else provider.unmarked_read) or 1.0
    short = _USUAL._replace(write=_MARKED_WRITE if marked else 1.0)
    if rates and (dollars := rates[0][1].input_cost_per_token):
        tier, tiers = Tier(0, 1.0, unstated_read, short.write, short.output), []
        for above, step in sorted(rates, key=lambda item: item[0]):
            tiers.append(tier := _tier(above, step, dollars, tier, None if listed else provider, marked))
        short = Prices(*tiers[0][2:], dollars=dollars, tiers=tuple(tiers[1:]))
    minimum = row.prompt_cache_min_tokens or (0 if self_hosted and not marked else 1024)
    return short._replace(
        min_cached=minimum if facts.cache_min_tokens is None else facts.cache_min_tokens,
        ttl_seconds=facts.cache_ttl or (1800 if long_lived or (self_hosted and markers != "cache_control") else 300),
    )


def _per_token(listed: PriceList) -> Rates:
    given = (listed.input, listed.output, listed.cache_read, listed.cache_write)
    input, output, read, write = (None if price is None else price / 1e6 for price in given)
    return Rates(input, output, read, write)


def _tier(above: int, rates: Rates, unit: float, lower: Tier, provider: Provider | None, marked: bool) -> Tier:
    """A price that is not stated keeps the ratio to input that it has in the tier below."""
    price = rates.input_cost_per_token or lower.input * unit
    read, write = rates.cache_read_input_token_cost, rates.cache_creation_input_token_cost or None
    if provider and provider.marked_read:
        # Two caches: the table's read price is the automatic one's, and only the marked one charges for writes.
        explicit = rates.explicit_cache_read_input_token_cost or price * provider.marked_read
        read, write = (explicit, write) if marked else (read, price)

    def multiple(stated: float | None, below: float) -> float:
        return round((below / lower.input * price if stated is None else stated) / unit, 4)

    output = multiple(rates.output_cost_per_token, lower.output)
    return Tier(above, round(price / unit, 4), multiple(read, lower.read), multiple(write, lower.write), output)
