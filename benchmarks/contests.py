"""The rows of run.py. Each starts both of its sides, yields a `Row`, and requires a clean audit."""

import subprocess
from collections.abc import Callable
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import NamedTuple

import limits
import psycopg
import workloads
from apps import limited, textbook
from cpu import Metered, servers_in
from distance import at_a_distance
from rig import (
    Measure,
    fresh_ledger,
    open_accounts,
    our_service,
    require_clean_audit,
    run_command,
    uvicorn_app,
    wrk,
)
from sqlalchemy import make_url
from workloads import ACCOUNTS, CONNECTIONS, MEMBERS

from quota_ledger import Ledger, parse_policy
from quota_ledger_api import embedded

BASELINES = {"on_sqlalchemy": "Three statements", "on_psycopg": "Three statements, on the bare driver"}


class Row(NamedTuple):
    """The sides are functions of the seconds to run for."""

    title: str
    baseline: str
    theirs: Callable[..., Measure]
    ours: Callable[..., Measure]


class Traffic(NamedTuple):
    title: str
    work: str
    accounts: int
    members: int = 0
    connections: int = CONNECTIONS

    @property
    def policy(self):
        return workloads.with_daily_caps(*["member"] if self.members else [])

    def to(self, address):
        sizes = {"accounts": self.accounts, "members": self.members, "connections": self.connections}
        return partial(wrk, address, self.work, **sizes)


MANY_ACCOUNTS = Traffic(f"Reserve then commit, {ACCOUNTS:,} accounts", "cycle", ACCOUNTS, members=1)
ONE_ACCOUNT = Traffic(f"Reserve then commit, one account with {MEMBERS} members", "cycle", 1, MEMBERS)
RESERVES = Traffic(f"Reserve alone, {ACCOUNTS:,} accounts", "reserve", ACCOUNTS)
ONE_CONNECTION = MANY_ACCOUNTS._replace(title="Reserve then commit, one connection", connections=1)


@contextmanager
def rest(traffic, *, baseline="on_sqlalchemy", distant=False, client=None, note=""):
    """`serve` against the textbook app, on one PostgreSQL. A `client` takes wrk's place on our side."""
    with fresh_ledger(traffic.policy) as (near, folder):
        open_accounts(near, traffic.accounts, traffic.members)
        textbook.create_tables(near, traffic.accounts, traffic.members)
        with (
            at_a_distance(near) if distant else nullcontext((near, None)) as (url, proxy),
            uvicorn_app(f"apps.textbook:{baseline}", DATABASE_URL=url) as (theirs, their_worker),
            our_service(url) as (ours, our_worker),
            client(ours) if client else nullcontext((traffic.to(ours), {})) as (our_side, generator),
        ):
            shared = servers_in(folder) | ({"Proxy": proxy.pid} if proxy else {})
            yield Row(
                traffic.title + note,
                BASELINES[baseline],
                Metered(traffic.to(theirs), shared | {"Worker": their_worker.pid}),
                Metered(our_side, shared | {"Worker": our_worker.pid} | generator),
            )
        require_clean_audit(near)


@contextmanager
def _sharded_ledger(coordinator_url, traffic):
    """Yields the URL of a ledger on the cluster, and drops it afterwards. It refuses to touch another."""
    with psycopg.connect(coordinator_url, autocommit=True) as connection:
        if connection.execute("SELECT to_regnamespace('quota')").fetchone() != (None,):
            raise SystemExit(f"{make_url(coordinator_url)} has a schema `quota`. Give an empty database.")
        try:
            with Ledger(coordinator_url) as ledger:
                ledger.migrate()
                ledger.apply_policy(parse_policy(traffic.policy))
            open_accounts(coordinator_url, traffic.accounts, traffic.members)
            run_command(coordinator_url, "distribute")
            yield coordinator_url
        finally:
            connection.execute("DROP SCHEMA IF EXISTS quota CASCADE")


@contextmanager
def citus(coordinator_url, traffic=MANY_ACCOUNTS):
    with (
        fresh_ledger(traffic.policy) as (plain_url, folder),
        _sharded_ledger(coordinator_url, traffic) as sharded_url,
    ):
        open_accounts(plain_url, traffic.accounts, traffic.members)
        with our_service(plain_url) as (plain, plain_worker), our_service(sharded_url) as (sharded, worker):
            yield Row(
                f"{traffic.title}, on Citus",
                "Ours on plain PostgreSQL",
                Metered(traffic.to(plain), servers_in(folder) | {"Worker": plain_worker.pid}),
                Metered(traffic.to(sharded), {"Worker": worker.pid}),
            )
        for url in (plain_url, sharded_url):
            require_clean_audit(url)


@contextmanager
def middleware(workload):
    with (
        workload() as ours,
        uvicorn_app("apps.limited:with_slowapi_decorator", REDIS_URL=ours.redis_url) as (address, worker),
    ):
        ((title, side),) = ours.rows.items()
        servers = servers_in(ours.folder)
        yield Row(
            title,
            "slowapi's decorator",
            Metered(partial(wrk, address, **side.keywords), servers | {"Worker": worker.pid}),
            Metered(side, servers | {"Worker": ours.worker_pid}),
        )


@contextmanager
def hot_charge():
    def pgbench(seconds):
        program = embedded.postgres_bin_dir(ours.folder) / "pgbench"
        command = [program, "-n", "-c16", "-j2", "-Mprepared", f"-T{seconds}", "-l", "-f-", ours.url]
        update = b"UPDATE bare SET used = used + 1 WHERE id = 1 AND used + 1 <= size;"
        subprocess.run(command, input=update, cwd=ours.folder, capture_output=True, check=True)
        latencies = []
        for log in ours.folder.glob("pgbench_log.*"):
            latencies += [int(line.split()[2]) / 1e6 for line in log.read_text().splitlines()]
            log.unlink()
        return Measure.of(latencies, seconds)

    with workloads.hot_charge() as ours:
        with psycopg.connect(ours.url) as connection:
            connection.execute(
                "CREATE TABLE bare (id integer PRIMARY KEY, used bigint, size bigint) WITH (fillfactor = 50)"
            )
            connection.execute("INSERT INTO bare VALUES (1, 0, 1e12)")
        ((title, side),) = ours.rows.items()
        yield Row(title, "pgbench, one bare UPDATE", pgbench, side)


@contextmanager
def in_process():
    limiter = limits.strategies.FixedWindowRateLimiter(limits.storage.MemoryStorage())
    theirs = partial(workloads.in_threads, partial(limiter.hit, limits.parse(f"{limited.LIMIT}/minute")))
    with workloads.local_limiter() as ours:
        ((title, side),) = ours.rows.items()
        yield Row(title, "limits, in memory", theirs, side)
