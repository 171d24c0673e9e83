"""What this release keeps for support does not disturb instances of the previous one."""

import pytest

from quota_ledger import BudgetExhausted
from quota_ledger.client import internals
from quota_ledger_api.api_keys import Scope, create_key
from tests.support.ledgers import run_async
from tests.support.servers import wait_until

pytestmark = pytest.mark.slow


def test_to_an_old_instance_a_support_key_is_a_spend_key_and_a_direct_refusal_is_like_any(
    new, start_old_service, blank_url
):
    old_api = start_old_service().client
    for _ in range(20):  # so that its statement is prepared
        old_api.get("/v1/refusals").raise_for_status()
    new.migrate()

    def statuses(scope):
        key = run_async(blank_url, lambda ledger: create_key(internals(ledger).database, scope, scope))
        headers = {"Authorization": f"Bearer {key.key}", "Idempotency-Key": key.id}
        body = {"resource": "tokens", "amount": 1}
        return [
            old_api.post(f"/v1/accounts/acme/{route}", json=body, headers=headers).status_code
            for route in ("charges", "grants")
        ]

    assert statuses(Scope.SUPPORT) == [201, 403]
    assert statuses(Scope.ADMIN) == [201, 201]

    with pytest.raises(BudgetExhausted):
        new.charge("acme", "tokens", 5000, key="too-much")
    wait_until(lambda: old_api.get("/v1/refusals").raise_for_status().json()["items"])
    assert old_api.get("/v1/usage").json()["todays_429s"] == 1
