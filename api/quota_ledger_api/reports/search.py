"""Finds things by an id alone, without knowing whose they are."""

from datetime import datetime
from typing import Literal, NamedTuple

from pydantic import TypeAdapter

from quota_ledger import Page
from quota_ledger.values import Id
from quota_ledger_api.database import Paging, Query
from quota_ledger_api.payments import BILLER_NAMES

NEWEST_REFUSALS = 25_000

_BY_ACCOUNT = TypeAdapter(tuple[Id])


class Billed(NamedTuple):
    provider: str
    kind: Literal["customer", "subscription", "payment"]
    account: str


class Refused(NamedTuple):
    refusals: int
    last_at: datetime | None


def reservation_owners(id: str, paging: Paging, account: str | None = None) -> Query[Page[str]]:
    """The accounts that have a reservation with this id.

    An index on the id would cost every reservation time and bytes. So the primary key is tried once for each
    account, and the search takes no longer as reservations pile up.
    """
    accounts = "[:account]" if account else "(SELECT account FROM quota.accounts WHERE account > :after)"
    sql = f"SELECT account FROM quota.reservations WHERE account = ANY (ARRAY{accounts}) AND id = :id"
    return _accounts(sql, paging, id=id, account=account)


def grant_owners(id: str, paging: Paging, account: str | None = None) -> Query[Page[str]]:
    sql = """
        SELECT account FROM quota.grants
         WHERE id COLLATE "C" = :id AND account > :after AND account = coalesce(:account, account)
    """
    return _accounts(sql, paging, id=id, account=account)


def billed(id: str) -> Query[list[Billed]]:
    """The accounts that a biller's customer, subscription or payment with this id pays for."""
    return Query(
        """
        SELECT 'stripe' AS provider, 'customer' AS kind, account FROM quota.accounts
         WHERE stripe_customer = :id
         UNION
        SELECT provider, 'customer', account FROM quota.customers WHERE provider = ANY (:billers) AND id = :id
         UNION
        SELECT provider, 'subscription', account FROM quota.subscriptions
         WHERE provider = ANY (:billers) AND id = :id AND account IS NOT NULL
         UNION
        SELECT provider, 'payment', account FROM quota.payers
         WHERE provider = ANY (:billers) AND payment = :id
         ORDER BY 1, 2, 3
        """,
        {"id": id, "billers": BILLER_NAMES},
        lambda rows: [Billed(**row) for row in rows],
    )


def unopened_accounts(part: str, paging: Paging) -> Query[Page[str]]:
    """Those known only from being refused: by the whole id, or lately by a part of it."""
    return _accounts(
        """
        WITH refused AS MATERIALIZED (
            (SELECT account FROM quota.refusals WHERE account = :part AND NOT dry_run LIMIT 1)
             UNION
            SELECT account
              FROM (SELECT account, dry_run FROM quota.refusals ORDER BY at DESC LIMIT :rows) newest
             WHERE strpos(lower(account), lower(:part)) > 0 AND NOT dry_run
        )
        SELECT account FROM refused WHERE account > :after
        EXCEPT SELECT account FROM quota.accounts WHERE account = ANY (ARRAY(SELECT account FROM refused))
        """,
        paging,
        part=part,
        rows=NEWEST_REFUSALS,
    )


def refused_at(address: str, start: datetime, end: datetime) -> Query[Refused]:
    return Query(
        "SELECT CAST(coalesce(sum(count), 0) AS bigint) AS refusals, max(last_at) AS last_at"
        " FROM quota.refusals WHERE address = :address AND at >= :start AND at < :end AND NOT dry_run",
        {"address": address, "start": start, "end": end},
        lambda rows: Refused(**rows[0]),
    )


def _accounts(sql: str, paging: Paging, **parameters: object) -> Query[Page[str]]:
    """A page of the accounts that `sql` gives, which leaves out those up to `:after`."""
    (after,) = paging.after(_BY_ACCOUNT) or ("",)
    return Query(
        f"{sql} ORDER BY account LIMIT :top",
        {**parameters, "after": after, "top": paging.limit + 1},
        lambda rows: paging.page(rows, ["account"], lambda row: str(row["account"])),
    )
