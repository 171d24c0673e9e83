"""A policy with things for sale, and the service taking webhooks under it."""

import pytest

from tests.support.services import in_process
from tests.support.webhooks import SECRETS

POLICY = """
default_plan = "free"
[resources.tokens]
[plans.free]
budgets.tokens = { allowance = 100, per = "billing_month" }
[plans.pro]
stripe_prices = ["price_pro", "pro_yearly"]
budgets.tokens = { allowance = 1_000, per = "billing_month" }
[plans.team]
stripe_prices = ["price_team"]
budgets.tokens = { allowance = 10_000, per = "billing_month" }
[packs.credits]
resource = "tokens"
amount = 500
lasts = "365d"
[packs.pro-month]
plan = "pro"
lasts = "30d"
[packs.pro-for-life]
plan = "pro"
"""


@pytest.fixture
async def shop(database_url, use_policy, clock):
    """An admin's client, with both webhook routes on and no Stripe API key."""
    use_policy(POLICY)
    async with in_process(database_url, **SECRETS) as api:
        yield api


@pytest.fixture
async def fetching_shop(database_url, use_policy, clock, stripe_stand_in):
    """`shop`, with a key for the stand-in."""
    use_policy(POLICY)
    async with in_process(database_url, **SECRETS, **stripe_stand_in.settings) as api:
        yield api
