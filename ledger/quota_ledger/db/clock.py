"""The ledger's time, and the test clock that holds it still for every client of the database."""

from datetime import UTC, datetime

from quota_ledger.db.calls import Query, only_value


def now() -> Query[datetime]:
    return Query("SELECT quota.now()", {}, lambda rows: only_value(rows).astimezone(UTC))


def frozen_time() -> Query[datetime | None]:
    return Query("SELECT frozen_at FROM quota.settings", {}, only_value)


def freeze(moment: datetime | None) -> Query[None]:
    """None lets time run again."""
    return Query("UPDATE quota.settings SET frozen_at = :moment", {"moment": moment}, lambda _: None)
