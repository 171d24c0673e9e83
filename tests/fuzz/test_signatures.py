"""A damaged delivery is refused as badly signed, unless all that was signed is still there."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from standardwebhooks import Webhook

from quota_ledger.billing.biller import Delivery
from quota_ledger.billing.mercado_pago.provider import MercadoPago
from quota_ledger.billing.paddle.provider import Paddle
from quota_ledger.billing.standard.provider import Standard
from quota_ledger.billing.stripe.provider import Stripe
from quota_ledger.errors import BadSignature
from tests.fuzz import damaged, fuzzed
from tests.support import webhooks

EVENT = {"id": "1", "type": "payment", "request": "r-1", "data": {"id": "77"}}
BILLERS = {
    "stripe": (Stripe(webhooks.STRIPE_SECRET, None, is_live=None), webhooks.from_stripe),
    "paddle": (Paddle(webhooks.PADDLE_SECRET), webhooks.from_paddle),
    "mercado_pago": (MercadoPago(webhooks.MERCADO_PAGO_SECRET, None), webhooks.from_mercado_pago),
    "standard": (Standard(Webhook(webhooks.STANDARD_SECRET)), webhooks.from_standard),
}
# A server reads the bytes of a header as Latin-1.
splinters = st.sampled_from(
    [*",;= .-+_0é²\xff", "t", "ts", "v1", "v1a", "h1", "nan", "inf", "1e400", "-1e18", "9" * 20, "9" * 5000]
) | st.text(st.characters(max_codepoint=255), max_size=3)


@pytest.mark.parametrize("biller", BILLERS)
@fuzzed(100)
@given(data=st.data())
def test_damaged_headers_never_vouch_for_another_body(biller, data):
    provider, sign = BILLERS[biller]
    sent = sign(EVENT)
    genuine = Delivery(sent["content"].encode(), sent["headers"], sent.get("params", {}))
    provider.verify(genuine)
    name = data.draw(st.sampled_from(sorted(genuine.headers)))
    # A signature stays in one piece, so that the draws do not depend on the time at which it was made.
    pieces = re.findall(r"[A-Za-z0-9+/]+|.", genuine.headers[name])
    value = data.draw(st.none() | damaged(pieces, splinters))
    headers = {key: each for key, each in {**genuine.headers, name: value}.items() if each is not None}
    body = data.draw(st.binary(max_size=8) | st.just(json.dumps(EVENT | {"id": "2"}).encode()))
    # Mercado Pago signs the id in the query, and not the body.
    forged = Delivery(body, headers, {"data.id": data.draw(splinters)})

    with pytest.raises(BadSignature):
        provider.verify(forged)
    try:
        provider.verify(genuine._replace(headers=headers))
    except BadSignature:
        return
    (signature,) = re.findall(r"[A-Za-z0-9+/]{40,}", " ".join(genuine.headers.values()))
    assert signature in re.sub(r"[^A-Za-z0-9+/]", "", "".join(headers.values()))
