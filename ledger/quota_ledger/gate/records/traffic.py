"""The statements of the traffic tally."""

from dataclasses import asdict, dataclass
from datetime import UTC, datetime, timedelta
from typing import NamedTuple
from uuid import UUID

from pydantic import Field
from pydantic_core import to_json

from quota_ledger.db.calls import Query, only_value
from quota_ledger.values import Output


@dataclass(slots=True)
class Count:
    requests: int = 0
    refused: int = 0


Counts = dict[tuple[int, str], Count]
"""By Unix time and plan, or by Unix time and address."""


class Total(NamedTuple):
    at: datetime
    plan: str | None
    requests: int
    refused: int


class AddressTraffic(Output):
    address: str = Field(description="The client's address, or its /64.", examples=["203.0.113.7"])
    requests: int = Field(description="Allowed or refused.", examples=[1200])
    refused: int = Field(description="How many of them were refused.", examples=[40])


def add(writer: UUID, batch: int, plans: Counts, addresses: Counts) -> Query[None]:
    def rows(counts: Counts, name: str) -> str:
        return to_json(
            {"at": datetime.fromtimestamp(at, UTC), name: value, **asdict(count)}
            for (at, value), count in counts.items()
        ).decode()

    return Query(
        "SELECT quota.add_traffic(:writer, :batch, CAST(:plans AS jsonb), CAST(:addresses AS jsonb))",
        {
            "writer": writer,
            "batch": batch,
            "plans": rows(plans, "plan"),
            "addresses": rows(addresses, "address"),
        },
        lambda _: None,
    )


def prune(retention: timedelta) -> Query[int]:
    return Query("SELECT quota.prune_traffic(:retention)", {"retention": retention}, only_value)


def totals(start: datetime, end: datetime, step: timedelta) -> Query[list[Total]]:
    """By plan in each `step` from `start`. Exact where all three are whole five minutes."""
    return Query(
        """
        SELECT date_bin(:step, at, :start) AS at, nullif(plan, '') AS plan,
               CAST(sum(requests) AS bigint) AS requests, CAST(sum(refused) AS bigint) AS refused
          FROM quota.traffic WHERE at >= :start AND at < :end GROUP BY 1, 2
        """,
        {"start": start, "end": end, "step": step},
        lambda rows: [Total(**row) for row in rows],
    )


def busiest_addresses(start: datetime, end: datetime, top: int = 10) -> Query[list[AddressTraffic]]:
    """Over the hours that the range touches."""
    return Query(
        """
        SELECT address, sum(requests) AS requests, sum(refused) AS refused FROM quota.traffic_addresses
         WHERE at > CAST(:start AS timestamptz) - interval '1 hour' AND at < :end
         GROUP BY address ORDER BY requests DESC, address LIMIT :top
        """,
        {"start": start, "end": end, "top": top},
        lambda rows: [AddressTraffic(**row) for row in rows],
    )
