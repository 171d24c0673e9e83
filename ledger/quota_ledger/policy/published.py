"""Models' published prices as rates, for `quota-ledger rates`. Needs the `prices` extra, and no network."""

import json
from collections.abc import Iterator
from datetime import UTC, datetime
from decimal import ROUND_CEILING, Decimal, localcontext
from typing import NamedTuple

import genai_prices
from genai_prices import types
from genai_prices.data_snapshot import get_snapshot

from quota_ledger.errors import InvalidRequest
from quota_ledger.policy.fields import check_name
from quota_ledger.policy.rates import (
    INPUT_UNITS,
    SMALLEST_PRICE,
    Rate,
    check_rate_name,
    inline_table,
    parse_price,
)
from quota_ledger.values import MAX_AMOUNT

SOURCE = f"genai-prices {genai_prices.__version__}"

# The package's key for each unit that `llm.usage_of` reports.
_UNITS = {
    "input_mtok": "input",
    "cache_read_mtok": "cached_input",
    "cache_write_mtok": "cache_write",
    "cache_write_1h_mtok": "cache_write_1h",
    "output_mtok": "output",
    "input_audio_mtok": "audio_input",
    "output_audio_mtok": "audio_output",
    "web_searches_kcount": "web_search",
}
_PRICED_PER = {"mtok": 1_000_000, "kcount": 1_000}

Published = Decimal | types.TieredPrices


class RateTable(NamedTuple):
    toml: str
    notes: list[str]
    """The prices that it cannot express. They are also its comments."""


def rate_table(
    models: list[str],
    *,
    resource: str,
    per_dollar: str,
    markup: str,
    provider: str | None,
    variant: str | None,
) -> RateTable:
    """Takes the command's arguments as they were typed."""
    try:
        check_name(resource)
    except ValueError as error:
        raise InvalidRequest(f"--resource: {error}") from None
    units, percent = _number("--per-dollar", per_dollar), _number("--markup", markup.removesuffix("%"))
    if not units:
        raise InvalidRequest("--per-dollar: must be more than 0")

    key = json.dumps(resource) if "." in resource else resource
    lines = [f"# From {SOURCE}, at {units:f} a dollar plus {percent:f}%.", f"[resources.{key}.rates]"]
    notes = []
    for name, model in _named(models, variant).items():
        rate, left_out = published_rate(model, units * (1 + percent / 100), provider, variant)
        notes += [f"{name}: {note}" for note in left_out]
        lines += [f"# {name}: {note}" for note in left_out]
        lines.append(f'"{name}" = {inline_table(rate.model_dump(mode="json"))}')
    return RateTable("\n".join(lines), notes)


def _number(flag: str, text: str) -> Decimal:
    try:
        return parse_price(text.replace("_", ""))
    except ValueError:
        raise InvalidRequest(f"{flag}: must be a number, 0 or more, such as 1000 or 12.5") from None


def _named(arguments: list[str], variant: str | None) -> dict[str, str]:
    """Each rate's name, with the model that prices it."""
    models: dict[str, str] = {}
    for argument in arguments:
        name, _, model = argument.rpartition("=")
        name = name or (f"{model}:{variant}" if variant else model)
        try:
            check_rate_name(name)
        except ValueError as error:
            raise InvalidRequest(f"{name[:200]!r}: {error}; name it with RATE=MODEL") from None
        if models.setdefault(name, model) != model:
            raise InvalidRequest(f"{name}: names both {models[name]!r} and {model!r}")
    return models


def published_rate(
    name: str, per_dollar: Decimal, provider: str | None = None, variant: str | None = None
) -> tuple[Rate, list[str]]:
    """Today's rate for a model, and a note on each of its prices that a rate cannot express."""
    now = datetime.now(UTC)
    model = _find(name, provider, needs_own_prices=variant is not None)
    everything = vars(model.get_prices(now, _context(model, variant, now)))
    published: dict[str, Published] = {
        key: everything[key] for key in _UNITS if everything.get(key) is not None
    }
    if not any(_dollars(price, 0) for key, price in published.items() if key.endswith("_mtok")):
        raise InvalidRequest(f"{name}: {SOURCE} prices its tokens at zero; write its rate by hand")

    notes = [f"no unit for {key} (${_dollars(price, 0)})" for key, price in _others(everything)]
    notes += _timed_prices(model, now)
    starts = _tier_starts(published)
    notes += (
        f"a rate has one `above`, so the prices above {start} tokens are left out" for start in starts[1:]
    )

    def table(input_tokens: int) -> dict[str, Decimal]:
        prices = {}
        for key, price in published.items():
            with localcontext(prec=80):
                exact = _dollars(price, input_tokens) * per_dollar / _PRICED_PER[key.rpartition("_")[2]]
                prices[_UNITS[key]] = exact.quantize(SMALLEST_PRICE, ROUND_CEILING)
            if exact > MAX_AMOUNT:
                raise InvalidRequest(f"{name}: its price for {_UNITS[key]} is too large; lower --per-dollar")
            if exact != prices[_UNITS[key]]:
                notes.append(f"{_UNITS[key]} is rounded up to 12 decimal places")
        return prices

    keys: dict[str, object] = {**(base := table(0))}
    if starts:
        threshold = starts[0]
        # Kinds of input are always listed, or they would fall back on the higher `input`.
        above = table(threshold + 1).items()
        keys["above"] = {"tokens": threshold} | {
            unit: price for unit, price in above if unit in INPUT_UNITS or price != base[unit]
        }
    return Rate.model_validate(keys), list(dict.fromkeys(notes))


def _find(name: str, provider_id: str | None, *, needs_own_prices: bool) -> types.ModelInfo:
    snapshot = get_snapshot()
    try:
        provider = snapshot.find_provider(name.lower(), provider_id, None)
    except LookupError:
        cause = (
            f"has no provider {provider_id!r}" if provider_id else "cannot tell its provider; add --provider"
        )
        raise InvalidRequest(f"{name}: {SOURCE} {cause}") from None
    # A provider may borrow the maker's standard prices, but not its variants.
    model = provider.find_model(name, all_providers=None if needs_own_prices else snapshot.providers)
    if model is None:
        raise InvalidRequest(f"{name}: {SOURCE} has no such prices from {provider.id}")
    if name.lower() not in {known.lower() for known in (model.id, *_spellings(model.match))}:
        raise InvalidRequest(
            f"{name}: {SOURCE} only matches it loosely, as {model.id}; "
            f"if that is the same model, write {name}={model.id}"
        )
    return model


def _spellings(match: types.MatchLogic) -> Iterator[str]:
    if isinstance(match, types.ClauseOr):
        for clause in match.or_:
            yield from _spellings(clause)
    elif isinstance(match, types.ClauseEquals):
        yield match.equals


def _context(model: types.ModelInfo, variant: str | None, now: datetime) -> dict[str, str] | None:
    """The package gives the standard prices for a context that it does not know, so this insists."""
    if variant is None:
        return None
    offered = {
        "+".join(each.when.values()): each.when
        for each in model.price_variants or ()
        if each.constraint is None or each.constraint.active(now)
    }
    if variant not in offered:
        raise InvalidRequest(f"--variant: {model.id} has {', '.join(offered) or 'none'}, not {variant!r}")
    return offered[variant]


def _dollars(price: Published, input_tokens: int) -> Decimal:
    if isinstance(price, Decimal):
        return price
    return next((tier.price for tier in reversed(price.tiers) if input_tokens > tier.start), price.base)


def _tier_starts(published: dict[str, Published]) -> list[int]:
    tiered = (price for price in published.values() if isinstance(price, types.TieredPrices))
    return sorted({tier.start for price in tiered for tier in price.tiers})


def _others(prices: dict[str, Published | None]) -> Iterator[tuple[str, Published]]:
    return ((key, price) for key, price in prices.items() if key not in _UNITS and price is not None)


def _timed_prices(model: types.ModelInfo, now: datetime) -> Iterator[str]:
    for conditional in model.prices if isinstance(model.prices, list) else ():
        match conditional.constraint:
            case types.TimeOfDateConstraint(start_time=start, end_time=end):
                yield f"other prices apply from {start:%H:%M} to {end:%H:%M} UTC; these are for this hour"
            case types.StartDateConstraint(start_date=day) if day > now.date():
                yield f"its prices change on {day}"
