"""What the billers have last said of one account's subscriptions."""

from quota_ledger.values import Output, UtcTime
from quota_ledger_api.database import Query


class Item(Output):
    quantity: int
    addon: str | None = None


class Subscription(Output):
    """Some of what the inbox stores. The first release stored less."""

    provider: str
    id: str
    status: str
    standing: str
    plan: str | None
    items: list[Item] | None = None
    period_end: UtcTime | None = None
    cancel_at: UtcTime | None = None
    collection_paused: bool = False


def subscriptions_of(account: str) -> Query[list[Subscription]]:
    return Query(
        "SELECT provider, latest -> 'subscription' AS fields FROM quota.subscriptions"
        " WHERE account = :account AND latest IS NOT NULL ORDER BY provider, id",
        {"account": account},
        lambda rows: [Subscription(provider=row["provider"], **row["fields"]) for row in rows],
    )
