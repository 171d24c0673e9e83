"""The client for threads and scripts."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any, Self, TypeVar

from quota_ledger.client.hold import Hold, keeping_the_first_error, settlement
from quota_ledger.client.methods import blocking
from quota_ledger.client.stale_plans import StalePlans, tolerating_an_outage
from quota_ledger.client.transactions import run_in_transaction, run_until_free
from quota_ledger.db.calls import Call, CallersConnection, Query
from quota_ledger.db.database import execute_pooled
from quota_ledger.db.engines import Pool, sqlalchemy_url
from quota_ledger.db.migrate import migrate
from quota_ledger.ledger import accounts
from quota_ledger.ledger import calls as budgets
from quota_ledger.policy import versions

T = TypeVar("T")


class Ledger:
    """Budgets in PostgreSQL. Thread-safe; it connects on first use, so make one per process.

    Args:
        redis_url: The Redis of your gates, so that a change of plan reaches their rate limits at once.
        timeout: Seconds after which a call raises `Unavailable`.
        prepared_statements: False for PgBouncer before 1.22 in transaction mode.
    """

    def __init__(
        self,
        database_url: str,
        *,
        redis_url: str | None = None,
        pool_size: int = 10,
        timeout: float = 4.0,
        prepared_statements: bool = True,
    ) -> None:
        self._pool = Pool(sqlalchemy_url(database_url), pool_size, timeout, prepared_statements)
        self._engine = self._pool.engine()
        self._stale_plans = StalePlans(redis_url, asynchronous=False) if redis_url else None

    reserve = blocking(budgets.reserve)
    charge = blocking(budgets.charge)
    commit = blocking(budgets.commit)
    release = blocking(budgets.release)
    extend = blocking(budgets.extend)
    refund = blocking(budgets.refund)
    grant = blocking(budgets.grant)
    revoke = blocking(budgets.revoke)
    adjust = blocking(budgets.adjust)
    balance = blocking(budgets.balance)
    balances = blocking(budgets.balances)
    get_reservation = blocking(budgets.get_reservation)
    get_account = blocking(accounts.get_account)
    set_account = blocking(accounts.set_account)
    apply_policy = blocking(versions.apply_policy)

    @contextmanager
    def hold(
        self,
        account: str,
        resource: str,
        amount: int,
        *,
        key: str,
        member: str | None = None,
        hold_seconds: int | None = None,
        metadata: Mapping[str, Any] | None = None,
        connection: CallersConnection = None,
    ) -> Iterator[Hold]:
        """Reserve for the length of a `with` block, and commit `hold.used` however it ends.

        If `used` was never set, a clean exit commits the whole amount and an exception releases it.
        """
        terms: dict[str, Any] = {"member": member, "hold_seconds": hold_seconds, "metadata": metadata}
        hold = Hold(self.reserve(account, resource, amount, key=key, connection=connection, **terms))
        try:
            yield hold
        except BaseException:
            with keeping_the_first_error(hold):
                hold.reservation = self.run(settlement(hold, connection, failed=True))
            raise
        hold.reservation = self.run(settlement(hold, connection, failed=False))

    def migrate(self) -> None:
        """Create or upgrade the schema `quota`. Safe to run from several instances at once."""
        migrate(self._pool.url)

    def close(self) -> None:
        self._engine.dispose()
        if self._stale_plans is not None and self._stale_plans.client is not None:
            self._stale_plans.client.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def run(self, work: Call[T] | Query[T]) -> T:
        """Internal: runs what a builder in this package made."""
        if work.connection is not None:
            result = run_in_transaction(work.connection, work, self._pool.timeout)
        elif isinstance(work, Query):
            result = execute_pooled(self._engine, work)
        else:
            result = run_until_free(partial(execute_pooled, self._engine), work, self._pool.timeout)
        if self._stale_plans is not None and isinstance(work, Call) and work.changes_plan:
            with tolerating_an_outage(work.account):
                self._stale_plans.forget(work.account)
        return result
