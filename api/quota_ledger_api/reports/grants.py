"""One grant by its id, with the figures that the ledger's own list gives it."""

from datetime import datetime

from quota_ledger import Grant
from quota_ledger_api.database import Query


def grant(account: str, id: str, now: datetime) -> Query[Grant | None]:
    return Query(
        "SELECT quota.grant_json(:account, :id, false, :now) AS fields",
        {"account": account, "id": id, "now": now},
        lambda rows: Grant.model_validate(rows[0]["fields"]) if rows[0]["fields"]["id"] else None,
    )
