"""Which accounts a biller's customers pay for. One biller's ids mean nothing to another."""

from collections import defaultdict
from collections.abc import Collection
from typing import TYPE_CHECKING, ClassVar

from quota_ledger.db.calls import CallersConnection, Query, Row

if TYPE_CHECKING:
    from quota_ledger.billing.transaction import Transaction


class Customers:
    """Links that the biller's own events made."""

    _LINKS: ClassVar[str] = (
        "SELECT id AS customer, account FROM quota.customers "
        "WHERE provider = :provider AND id = ANY (:customers)"
    )

    def __init__(self, provider: str) -> None:
        self.provider = provider
        self.noun = f"{provider} customer"

    def accounts_of(
        self, customers: Collection[str], connection: CallersConnection = None
    ) -> Query[dict[str, list[str]]]:
        def by_customer(rows: Collection[Row]) -> dict[str, list[str]]:
            accounts = defaultdict(list)
            for row in sorted(rows, key=lambda row: row["account"]):
                accounts[row["customer"]].append(row["account"])
            return dict(accounts)

        values = {"provider": self.provider, "customers": list(customers)}
        return Query(self._LINKS, values, by_customer, connection)

    async def link(self, transaction: "Transaction", account: str, customer: str, *, leads: bool) -> None:
        """`leads`: it has the account's best subscription, which matters where an account has only one."""
        await transaction.rows(
            "INSERT INTO quota.customers (provider, id, account) VALUES (:provider, :id, :account) "
            "ON CONFLICT DO NOTHING",
            id=customer,
            account=account,
        )
