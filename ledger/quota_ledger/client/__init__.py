"""`Ledger` and `AsyncLedger`: the same commands, run blocking or awaited.

asynchronous/   The methods, each of which binds a command. Only ledger.py needs a database driver.
blocking/       The same with no `await`, written by scripts/generate_blocking.py.
base.py         What the two cannot share: how to shield a settlement, and how to keep a hold alive.
postgres.py     How commands reach PostgreSQL, with handlers.py, batcher.py and transactions.py.
giving_up.py    Takes back a debit that got no answer, for the remote ledgers and the gate.
remote/         How they reach the REST service instead: `RemoteLedger` and `AsyncRemoteLedger`.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, overload

from quota_ledger.lazy import on_demand

if TYPE_CHECKING:
    from quota_ledger.client.asynchronous.ledger import AsyncLedger
    from quota_ledger.client.blocking.ledger import Ledger
    from quota_ledger.client.postgres import AsyncPostgres, Postgres
else:
    __getattr__ = on_demand(
        __name__, {".asynchronous.ledger": ["AsyncLedger"], ".blocking.ledger": ["Ledger"]}
    )

__all__ = ["AsyncLedger", "Ledger", "internals"]


@overload
def internals(ledger: AsyncLedger) -> AsyncPostgres: ...
@overload
def internals(ledger: Ledger) -> Postgres: ...
def internals(ledger: AsyncLedger | Ledger) -> AsyncPostgres | Postgres:
    """The door for the gate, billing and the service, which keep tables beside the ledger's. Not public."""
    return ledger._postgres
