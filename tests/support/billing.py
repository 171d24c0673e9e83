"""A policy with things for sale, and the service taking webhooks under it."""

import re
from pathlib import Path

import pytest

from tests.support.services import in_process
from tests.support.stripe_stand_in import StandIn, error, loopback_server
from tests.support.webhooks import MERCADO_PAGO_SECRET, SECRETS

POLICY = """
default_plan = "free"
[resources.tokens]
[plans.free]
budgets.tokens = { allowance = 100, per = "billing_month" }
[plans.pro]
stripe_prices = ["price_pro", "pro_yearly"]
paddle_prices = ["pri_pro"]
budgets.tokens = { allowance = 1_000, per = "billing_month" }
[plans.team]
stripe_prices = ["price_team"]
paddle_prices = ["pri_team"]
budgets.tokens = { allowance = 10_000, per = "billing_month" }
[packs.credits]
resource = "tokens"
amount = 500
lasts = "365d"
paddle_prices = ["pri_credits"]
[packs.pro-month]
plan = "pro"
lasts = "30d"
paddle_prices = ["pri_pro-month"]
[packs.pro-for-life]
plan = "pro"
"""


def example_in(page, language):
    """The manual page's one block in that language."""
    text = (Path(__file__).parents[2] / "docs" / page).read_text()
    (example,) = re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)
    return example


@pytest.fixture
async def shop(database_url, use_policy, clock):
    """An admin's client, with every webhook route on that needs no API key."""
    use_policy(POLICY)
    async with in_process(database_url, **SECRETS) as api:
        yield api


@pytest.fixture
async def fetching_shop(database_url, use_policy, clock, stripe_stand_in):
    """`shop`, with a key for the stand-in."""
    use_policy(POLICY)
    async with in_process(database_url, **SECRETS, **stripe_stand_in.settings) as api:
        yield api


class MercadoPagoStandIn(StandIn):
    def __init__(self):
        super().__init__("APP_USR-for-the-stand-in")
        self.objects = {"payments": {}, "chargebacks": {}}
        self.route("GET", "/v1/(payments|chargebacks)/([^/]+)", self._get)

    @property
    def settings(self):
        return {
            "mercado_pago_webhook_secret": MERCADO_PAGO_SECRET,
            "mercado_pago_access_token": self.key,
            "mercado_pago_api_base": self.url,
        }

    def pay(self, id, pack="credits", status="approved", *, account="acme", **fields):
        """A Pix payment of 10.00."""
        self.objects["payments"][str(id)] = {
            "id": id,
            "status": status,
            "live_mode": True,
            "payment_method_id": "pix",
            "metadata": {"quota_account": account, "quota_pack": pack},
            "transaction_amount": 10.0,
            "transaction_amount_refunded": 0,
            **fields,
        }

    def _get(self, request, collection, id):
        found = self.objects[collection].get(id)
        return (200, found) if found else error(404, "Not found")


@pytest.fixture
def mercado_pago():
    stand_in = MercadoPagoStandIn()
    with loopback_server(stand_in.answer) as stand_in.url:
        yield stand_in


@pytest.fixture
async def pix_shop(database_url, use_policy, clock, mercado_pago):
    """`shop`, with Mercado Pago's route on too."""
    use_policy(POLICY)
    async with in_process(database_url, **SECRETS, **mercado_pago.settings) as api:
        yield api
