import json

import httpx
import stripe

from tests.support.billing import example_in
from tests.support.webhooks import (
    deliver,
    item,
    mercado_pago_notification,
    paddle_event,
    paddle_subscription,
    subscription,
    subscription_event,
)


async def test_a_first_upgrade_at_stripe(fetching_shop, stripe_stand_in, use_policy, ledger):
    def check_out_and_pay(request):
        price = {"id": request.params["line_items[0][price]"], "lookup_key": "pro_monthly"}
        account = request.params["subscription_data[metadata][quota_account]"]
        stripe_stand_in.put(subscription(account=account, items={"data": [item("") | {"price": price}]}))
        return 200, {"id": "cs_1", "object": "checkout.session"}

    stripe_stand_in.route("POST", "/v1/checkout/sessions", check_out_and_pay)
    use_policy(example_in("stripe.md", "toml"))
    http = stripe.HTTPXClient(allow_sync_methods=True)
    api = stripe.StripeClient(
        stripe_stand_in.key, base_addresses={"api": stripe_stand_in.url}, http_client=http
    )

    exec(example_in("stripe.md", "python"), {"api": api, "price": "price_123"})
    await deliver(fetching_shop, subscription_event("created", stripe_stand_in.subscriptions["sub_1"]))

    assert ledger.get_account("acme").plan == "pro"


def order_made_by(page):
    orders = []

    def take(request):
        orders.append(json.loads(request.content))
        return httpx.Response(201, json={"data": {}})

    with httpx.Client(transport=httpx.MockTransport(take), base_url="http://biller.test") as api:
        exec(example_in(page, "python"), {"api": api})
    return orders[0]


async def test_a_first_upgrade_at_paddle(shop, use_policy, ledger):
    use_policy(example_in("paddle.md", "toml"))
    order = order_made_by("paddle.md")
    items = {each["price_id"]: each["quantity"] for each in order["items"]}
    started = paddle_subscription("active", items, custom_data=order["custom_data"])

    await deliver(shop, paddle_event("subscription.created", started))

    assert ledger.get_account("acme").plan == "pro"


async def test_a_first_upgrade_at_mercado_pago(pix_shop, mercado_pago, use_policy, ledger):
    use_policy(example_in("mercado-pago.md", "toml"))
    mercado_pago.pay(1, **order_made_by("mercado-pago.md"))

    await deliver(pix_shop, mercado_pago_notification(1))

    assert ledger.get_account("acme").plan == "pro"
