"""What usage costs, in exact fractions."""

from fractions import Fraction
from math import ceil

from tests.ledger.ledger.model.answers import Refused

INPUT = ("input", "cached_input", "cache_write", "cache_write_1h")
PRICED_LIKE = {"cached_input": "input", "cache_write": "input", "cache_write_1h": "cache_write"}


def rates_of(resource, policy):
    return policy["resources"][resource].get("rates", {})


def find_rate(resource, name, policy):
    if name not in rates_of(resource, policy):
        raise Refused("unknown_rate")
    return rates_of(resource, policy)[name]


def unit_price(table, unit):
    if unit in table:
        return Fraction(table[unit])
    if unit in PRICED_LIKE:
        return unit_price(table, PRICED_LIKE[unit])
    raise Refused("unknown_rate")


def price(rate, usage):
    is_long = "above" in rate and sum(usage.get(unit, 0) for unit in INPUT) > rate["above"]["tokens"]
    table = rate["above"] if is_long else rate
    return ceil(sum(quantity * unit_price(table, unit) for unit, quantity in usage.items() if quantity))
