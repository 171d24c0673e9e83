"""An account has one Stripe customer, in a field of its own, which the seller may set and meters use."""

from quota_ledger.billing.customers import Customers
from quota_ledger.billing.transaction import Transaction


class _StripeCustomers(Customers):
    _LINKS = (
        "SELECT stripe_customer AS customer, account FROM quota.accounts "
        "WHERE stripe_customer = ANY (:customers)"
    )

    def __init__(self) -> None:
        super().__init__("stripe")
        self.noun = "stripe_customer"

    async def link(self, transaction: Transaction, account: str, customer: str, *, leads: bool) -> None:
        if leads or (await transaction.change(account)).stripe_customer is None:
            await transaction.change(account, stripe_customer=customer)


CUSTOMERS = _StripeCustomers()
