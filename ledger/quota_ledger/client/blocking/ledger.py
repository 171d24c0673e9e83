# Written by scripts/generate_blocking.py: edit ../asynchronous/ledger.py instead.
"""The ledger that talks to PostgreSQL itself, and what only that one can do."""

from collections.abc import Generator, Sequence
from datetime import datetime
from os import PathLike

from quota_ledger.client.blocking.methods import Methods
from quota_ledger.client.postgres import Postgres
from quota_ledger.commands import BoundCommand, Result
from quota_ledger.db.calls import Transaction
from quota_ledger.db.engines import Pool
from quota_ledger.db.urls import sqlalchemy_url
from quota_ledger.errors import InvalidRequest
from quota_ledger.ledger import statements
from quota_ledger.ledger.audit import AuditReport, audit
from quota_ledger.ledger.erasure.job import finish_erasures
from quota_ledger.ledger.recovery import sweep
from quota_ledger.ledger.retention import PruneReport, prune
from quota_ledger.ledger.statement_models import AccountLine, StatementQuery
from quota_ledger.ledger.walk import Progress
from quota_ledger.policy import Policy, parse_policy, versions
from quota_ledger.values import checked_amount, validated


class Ledger(Methods[Transaction]):
    """Budgets in PostgreSQL. Make one, and use it from any thread, event loop or forked worker.

    Args:
        redis_url: The Redis of your gates, so that a change of plan reaches their rate limits at once.
        pool_size: The most connections in a pool. They open on first use.
        timeout: Seconds after which a call raises `Unavailable`.
        prepared_statements: False behind a transaction pooler that the ledger does not notice by itself.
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
        super().__init__()
        pool = Pool(sqlalchemy_url(database_url), pool_size, timeout, prepared_statements)
        self._postgres = Postgres(pool, redis_url)

    def execute(self, command: BoundCommand[Result], *, connection: Transaction | None = None) -> Result:
        """Run one of `quota_ledger.commands`, as the other methods do."""
        return self._postgres.execute(command, connection)

    def migrate(self) -> None:
        """Create or upgrade the schema `quota`. Safe to run from several instances at once."""
        self._postgres.migrate()

    def apply_policy(
        self,
        policy: Policy | str | PathLike[str],
        *,
        force: bool = False,
        connection: Transaction | None = None,
    ) -> int:
        """Put a `Policy`, or the file at a path, in force on every instance, and return its version.

        The text that is already in force makes no new version. A plan that the policy drops keeps its
        last terms for the accounts that are on it. Gates follow within a second, and this ledger's at once.

        Raises:
            PolicyError: it has faults, each of which is named. Or it keeps none of the resources and
                plans in force, and `force` is not set.
        """
        version = self._postgres.run(versions.apply_policy(policy, force=force, connection=connection))
        self._postgres.forget_policy()
        return version

    def get_policy(self, version: int | None = None) -> Policy:
        """The policy in force, or an earlier version. Before any is applied, an empty one of version 0."""
        if version is None:
            return self._postgres.run(versions.policy_in_force())
        source = self._postgres.run(versions.policy_source(checked_amount("version", version)))
        if source is None:
            raise InvalidRequest(f"version: there is no policy of version {version}")
        return parse_policy(source, version=version)

    def statement_lines(
        self,
        from_: datetime,
        to: datetime,
        *,
        account: str | None = None,
        by: str | Sequence[str] = "resource",
        timezone: str | None = None,
        on_progress: Progress | None = None,
    ) -> Generator[AccountLine, None, None]:
        """The lines of every account's `statement`, or of one's, in order and in constant memory.

        Raises:
            Unavailable: after the other accounts' lines, if some are locked or broken. It names them.
        """
        wanted = validated(StatementQuery, **{"from": from_}, to=to, by=by, timezone=timezone)
        return self._postgres.stream(
            lambda postgres: statements.lines(postgres, wanted, account=account, on_progress=on_progress)
        )

    def audit(self, *, on_progress: Progress | None = None) -> AuditReport:
        """Recompute every stored figure from the journal, and name each difference. Safe under traffic.

        `on_progress` is given how many accounts are done, and how many there are.
        """
        return self._postgres.job(lambda postgres: audit(postgres.database, on_progress))

    def sweep(self) -> int:
        """Expire overdue holds and plans on accounts that nobody is calling; return how many accounts.

        No answer depends on it, since every call does the same for its own account. It makes events timely.
        """
        return self._postgres.job(lambda postgres: sweep(postgres.database))

    def prune(self, *, on_progress: Progress | None = None) -> PruneReport:
        """Remove what is past the policy's retention. Safe under traffic, and from several instances."""
        return self._postgres.job(lambda postgres: prune(postgres.database, on_progress))

    def finish_erasures(self) -> int:
        """Erase the accounts that `erase_account` has closed, and return how many. `serve` does it too.

        One whose Stripe meter has yet to be reported is left for a later run. Only a ledger that has
        `redis_url` erases from Redis.
        """
        return self._postgres.job(finish_erasures)

    def send_events(self, url: str, secret: str) -> int:
        """Post the events that are due to `url` as Standard Webhooks, and return how many were tried.

        One that fails is due again after a pause, so call this every second or so. Needs the `service` extra.
        """
        from quota_ledger.ledger.receivers import send_due

        return self._postgres.job(lambda postgres: send_due(postgres.database, url, secret))

    def close(self) -> None:
        """Finish the calls under way, then close the connections."""
        super().close()
        self._postgres.close()
