"""Rates: what one of each unit of a model or a product costs, in a resource."""

import re
from decimal import Context, Decimal
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    PrivateAttr,
    model_validator,
)

from quota_ledger.policy.fields import Name, at_most
from quota_ledger.values import MAX_AMOUNT, Amount, did_you_mean

MAX_RATES = 5_000  # of one resource
MAX_UNITS = 32  # of one rate, or of one call's usage
PRICE_PLACES = 12
SMALLEST_PRICE = Decimal(f"1e-{PRICE_PLACES}")

INPUT_UNITS = ("input", "cached_input", "cache_write", "cache_write_1h")
"""Their sum is what `above.tokens` is compared with."""

# In this order, since the last falls back on one that may itself have fallen back.
_FALLBACKS = {"cached_input": "input", "cache_write": "input", "cache_write_1h": "cache_write"}
_RATE_NAME = re.compile(r"[A-Za-z0-9_@][A-Za-z0-9_./:@-]{0,127}")
_DECIMAL = re.compile(r"[0-9]{1,40}(\.[0-9]{1,40})?([eE][-+]?[0-9]{1,3})?")
_EXACT = Context(prec=40)  # the application may have changed the thread's own


def check_rate_name(name: str) -> str:
    if not _RATE_NAME.fullmatch(name):
        raise ValueError(
            "a rate's name is 1 to 128 ASCII letters, digits or any of _ - . / : @, "
            "starting with a letter, a digit, _ or @"
        )
    return name


def parse_price(value: object) -> Decimal:
    """The price in its shortest form, so that equal prices are written alike."""
    if type(value) is int or (isinstance(value, str) and _DECIMAL.fullmatch(value)):
        value = Decimal(value)
    if not (isinstance(value, Decimal) and value.is_finite() and 0 <= value <= MAX_AMOUNT):
        raise ValueError(f'must be a price from 0 to {MAX_AMOUNT}, such as 0.003 or "0.003"')
    if value != (price := value.quantize(SMALLEST_PRICE, context=_EXACT)):
        raise ValueError(f"has more than {PRICE_PLACES} decimal places; count the resource in smaller units")
    return Decimal(format_price(price.copy_abs().normalize(_EXACT)))


def format_price(price: Decimal) -> str:
    return format(price, "f")


def _refuse_a_dotted_name(value: object) -> object:
    # TOML reads `gpt-4.1 = { … }` as the table `1` inside the table `gpt-4`.
    if isinstance(value, dict):
        raise ValueError("is a table, not a price; write a rate's name in quotes if it has a '.'")
    return value


RateName = Annotated[str, Field(strict=True), AfterValidator(check_rate_name)]
UnitName = Name
Usage = Annotated[dict[UnitName, Amount], at_most(MAX_UNITS, "units")]
Price = Annotated[
    Decimal,
    PlainValidator(lambda value: parse_price(_refuse_a_dotted_name(value)), json_schema_input_type=Decimal),
    PlainSerializer(format_price, return_type=str, when_used="json"),
]


def with_fallbacks(listed: dict[str, Decimal]) -> dict[str, Decimal]:
    prices = dict(listed)
    for unit, fallback in _FALLBACKS.items():
        if fallback in prices:
            prices.setdefault(unit, prices[fallback])
    return prices


class _PriceTable(BaseModel):
    """Any key that is not a field is a unit."""

    model_config = ConfigDict(extra="allow", frozen=True)
    __pydantic_extra__: dict[UnitName, Price] = Field(init=False)

    @property
    def listed(self) -> dict[str, Decimal]:
        """The prices as they were written."""
        return self.__pydantic_extra__


class Above(_PriceTable):
    """The prices of a whole call whose input, of all kinds, is more than `tokens`."""

    tokens: Amount
    _base_prices: dict[str, Decimal] = PrivateAttr(default={})

    @property
    def prices(self) -> dict[str, Decimal]:
        """Every unit of the rate. One that is not listed, and has no fallback here, keeps its base price."""
        return self._base_prices | with_fallbacks(self.listed)


class Rate(_PriceTable):
    """The price of one of each unit. No unit includes another."""

    above: Above | None = None

    @property
    def prices(self) -> dict[str, Decimal]:
        """Every unit that has a price, listed or by fallback."""
        return with_fallbacks(self.listed)

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        prices = self.prices
        if len(self.listed) > MAX_UNITS:
            raise ValueError(f"has {len(self.listed)} units; the limit is {MAX_UNITS}")
        if self.above is None:
            return self
        if prices.keys().isdisjoint(INPUT_UNITS):
            raise ValueError("`above` goes by the size of the input, so the rate needs a price for `input`")
        if not self.above.listed:
            raise ValueError("`above` needs a price beside `tokens`")
        for unit in self.above.listed:
            if unit not in prices:
                raise ValueError(
                    f"`above` prices {unit!r}, which the rate does not{did_you_mean(unit, prices)}"
                )
        self.above._base_prices = prices
        return self


Rates = Annotated[dict[RateName, Rate], at_most(MAX_RATES, "rates")]


def inline_table(rate: dict[str, Any]) -> str:
    """A rate that was dumped as JSON, written as TOML in one order, so that equal rates read alike."""
    first = ("tokens", *INPUT_UNITS, "output")
    units = [*(unit for unit in first if unit in rate), *sorted(rate.keys() - {*first, "above"})]
    pairs = [f"{unit} = {rate[unit]}" for unit in units]
    if rate.get("above"):
        pairs.append(f"above = {inline_table(rate['above'])}")
    return f"{{ {', '.join(pairs)} }}" if pairs else "{}"
