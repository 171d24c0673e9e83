"""What the benchmarks share: throw-away servers, our service as a process, and wrk.

It runs on the previous release too, so it uses only what both releases have.
"""

import asyncio
import json
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median, quantiles
from typing import NamedTuple

from quota_ledger import AsyncLedger, Ledger, parse_policy
from quota_ledger_api import embedded

HERE = Path(__file__).parent
KEY = secrets.token_hex(16)

# Large enough never to refuse, but finite, so that every call checks both limits.
POLICY = """
default_plan = "pro"
[resources.tokens]
hold_for = "1h"
[plans.pro.budgets.tokens]
allowance = 1_000_000_000_000
per = "month"
caps = [{ limit = 500_000_000_000, per = "day" }]
"""


class Measure(NamedTuple):
    per_second: float
    p50_ms: float
    p99_ms: float

    @classmethod
    def of(cls, latencies, seconds):
        percentiles = quantiles(latencies, n=100)
        return cls(len(latencies) / seconds, percentiles[49] * 1000, percentiles[98] * 1000)


@contextmanager
def throw_away_folder():
    with tempfile.TemporaryDirectory(prefix="quota-ledger-benchmark-") as folder:
        yield Path(folder)


@contextmanager
def fresh_ledger(policy=POLICY):
    """Yields the URL and data folder of a new private PostgreSQL, with fsync and synchronous_commit on."""
    with throw_away_folder() as folder, embedded.private_postgres(folder) as url:
        with Ledger(url) as ledger:
            ledger.migrate()
            ledger.apply_policy(parse_policy(policy))
        yield url, folder


def on_ledger(url, work):
    async def run():
        async with AsyncLedger(url, timeout=300) as ledger:
            return await work(ledger)

    return asyncio.run(run())


def _environment(**variables):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("QUOTA_LEDGER_")}
    return inherited | variables


def run_command(url, *arguments, release=None):
    """`quota-ledger ARGUMENTS`, by default of the release that is running. Exits if that fails."""
    result = subprocess.run(
        [sys.executable, "-m", "quota_ledger_api", *arguments],
        env=_environment(QUOTA_LEDGER_DATABASE_URL=url, **(release.variables if release else {})),
        capture_output=True,
        text=True,
    )
    if result.returncode != 0:
        sys.exit(f"`quota-ledger {arguments[0]}` failed:\n{(result.stdout + result.stderr)[:2000]}")
    return result.stdout


def require_clean_audit(url):
    run_command(url, "audit")


async def in_tasks(count, work, tasks=256):
    """Awaits `work(0)` to `work(count - 1)`, `tasks` at a time."""
    numbers = iter(range(count))

    async def take_turns():
        for number in numbers:
            await work(number)

    await asyncio.gather(*(take_turns() for _ in range(tasks)))


def open_accounts(url, count, members=0):
    """The accounts of requests.lua, each with its counters open, as in the middle of a day."""

    async def open_account(ledger, number):
        for member in [f"member-{each}" for each in range(members)] or [None]:
            await ledger.reserve(f"acct-{number}", "tokens", 1, key=member or "first", member=member)

    on_ledger(url, lambda ledger: in_tasks(count, partial(open_account, ledger)))


def copy_rows(connection, table, copies, *, interleaved=False, **changed):
    """Adds copies of the table's rows. Each change is SQL, in which `n` numbers the copy."""
    names = [column.name for column in connection.execute(f"TABLE quota.{table} LIMIT 0").description]
    columns = ", ".join(changed.get(name, name) for name in names)
    connection.execute(
        f"INSERT INTO quota.{table} SELECT {columns} FROM generate_series(1, {copies}) n, quota.{table} t"
        + (" ORDER BY t.ctid, n" if interleaved else "")
    )


@contextmanager
def listening(arguments, **environment):
    """Runs `python -m ARGUMENTS --port N`, and yields its address and process once it listens."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryFile("w+") as log:
        command = [sys.executable, "-m", *map(str, arguments), "--port", str(port)]
        process = subprocess.Popen(command, env=_environment(**environment), cwd=HERE, stdout=log, stderr=log)
        try:
            while not _answers(port):
                if process.poll() is not None:
                    log.seek(0)
                    sys.exit(log.read())
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}", process
        finally:
            process.terminate()
            process.wait()


def _answers(port):
    try:
        with socket.create_connection(("127.0.0.1", port)) as connection:
            connection.sendall(b"GET /healthz HTTP/1.0\r\n\r\n")
            return bool(connection.recv(1))
    except OSError:
        return False


def our_service(database_url, workers=1, *, release=None, **settings):
    settings |= {"database_url": database_url, "admin_key": KEY}
    variables = {f"QUOTA_LEDGER_{name.upper()}": str(value) for name, value in settings.items()}
    arguments = ["quota_ledger_api", "serve", "--workers", workers]
    return listening(arguments, **variables, **(release.variables if release else {}))


def uvicorn_app(factory, workers=1, **environment):
    arguments = [
        "uvicorn",
        "--factory",
        factory,
        "--workers",
        workers,
        "--no-access-log",
        "--no-proxy-headers",
    ]
    return listening([*arguments, "--no-server-header"], **environment)


def wrk_report(address, work, *, accounts, connections, seconds, members=0):
    """requests.lua says what `work` can be."""
    command = [
        "wrk",
        "-t1",
        f"-c{connections}",
        f"-d{seconds}s",
        "--timeout",
        "30s",
        "-s",
        HERE / "requests.lua",
    ]
    arguments = [work, str(accounts), str(members), KEY, str(secrets.randbits(31))]
    output = subprocess.run([*command, address, "--", *arguments], capture_output=True, text=True, check=True)
    return json.loads(output.stdout.splitlines()[-1])


def wrk(address, work, **load):
    report = wrk_report(address, work, **load)
    if report["failures"] or not report["requests"]:
        sys.exit(f"The run does not count, because not every answer was a success: {report}")
    return Measure(report["requests"] / report["seconds"], report["p50_us"] / 1000, report["p99_us"] / 1000)


def take_turns(baseline, ours, rounds, seconds):
    """Each side's medians, and each round's ratio, after a round to warm up. They go first in turn."""
    pairs = []
    for number, length in enumerate([seconds // 2 or 1] + [seconds] * rounds):
        order = [ours, baseline] if number % 2 else [baseline, ours]
        measures = {side: side(seconds=length) for side in order}
        pairs.append((measures[baseline], measures[ours]))
    del pairs[0]
    medians = [Measure(*map(median, zip(*side, strict=True))) for side in zip(*pairs, strict=True)]
    return *medians, [our.per_second / their.per_second for their, our in pairs]


def print_heading(*cells, words=1):
    """The first `words` columns hold text, and the others figures."""
    print("\n|", " | ".join(cells), "|\n|" + "---|" * words + "--:|" * (len(cells) - words))


def print_row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def ratio_cell(ratios):
    return f"**{median(ratios):.2f}** ({min(ratios):.2f} to {max(ratios):.2f})"
