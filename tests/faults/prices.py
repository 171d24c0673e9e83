"""What a call costs, worked out from the manual in exact fractions."""

from fractions import Fraction
from math import ceil

LONG_CONTEXT_TOKENS = 2000


def cost_of(ask, reserved_rate, prices):
    if ask.usage is None:
        return ask.amount
    rate = ask.rate or reserved_rate
    is_long = ask.usage["input"] + ask.usage["cached_input"] > LONG_CONTEXT_TOKENS
    table = prices.get(f"{rate}_above", prices[rate]) if is_long else prices[rate]
    return ceil(
        sum(quantity * Fraction(table.get(unit, table["input"])) for unit, quantity in ask.usage.items())
    )
