"""Times each console page on a large ledger: python benchmarks/console.py

The rows are written straight into a throw-away PostgreSQL. Exits 1 if a page's median is over half a second.
"""

import asyncio
import secrets
import statistics
import sys
import time

import httpx
import psycopg
from rig import fresh_ledger

from quota_ledger_api.app import create_app
from quota_ledger_api.cli.serve import STARTER_POLICY
from quota_ledger_api.reports.charges import sum_settled_charges
from quota_ledger_api.settings import Settings

LIMIT_SECONDS, RUNS = 0.5, 9
POLICY = '\n[rate_limits.daily]\nplans = ["anonymous"]\nlimit = 50\nwindow = "day"\n'

# 100,000 accounts, each active today and yesterday, and each with a grant; a million reservations and their
# entries in 23 days, a tenth of them one account's; a million refusals in a week; and a month of traffic.
ROWS = """
INSERT INTO quota.accounts (account, plan, billing_anchor, suspended, overrides, created_at, policy_version)
SELECT 'account-' || n, CASE WHEN n % 10 = 0 THEN 'pro' ELSE 'free' END, now(), false, '{}',
       now() - interval '31 days', 1
  FROM generate_series(1, 100000) n;

INSERT INTO quota.counters
       (account, id, resource, kind, per, member, starts_at, ends_at,
        size, used, held, revoked, alerted_percent)
SELECT 'account-' || n, extract(doy FROM day), 'requests', 'allowance', 'day', '', day, day + '1 day',
       200, n % 201, 0, 0, 0
  FROM generate_series(date_trunc('day', now()) - interval '1 day', now(), '1 day') day,
       generate_series(1, 100000) n;

INSERT INTO quota.counters
       (account, id, resource, kind, grant_id, member, starts_at, ends_at,
        size, used, held, revoked, alerted_percent)
SELECT 'account-' || n, 1000, 'tokens', 'grant', 'pack-' || n, '', now(), 'infinity', 500, n % 501, 0, 0, 0
  FROM generate_series(1, 100000) n;

INSERT INTO quota.grants (account, id, counter, fingerprint, created_at)
SELECT account, grant_id, id, 0, starts_at FROM quota.counters WHERE kind = 'grant';

INSERT INTO quota.reservations
       (created_at, state, reserved, committed, refunded, uncovered, account, id, resource, member)
SELECT now() - n * interval '2 s', 'committed', 1, 1, 0, 0,
       'account-' || CASE WHEN n % 10 = 0 THEN 1 ELSE n % 99991 + 1 END, 'job-' || n, 'requests',
       'member-' || n % 47
  FROM generate_series(1000000, 1, -1) n;

INSERT INTO quota.entries (at, amount, from_allowance, kind, account, resource, member, reservation)
SELECT created_at, 1, 1, 'charge', account, resource, member, id FROM quota.reservations;

INSERT INTO quota.refusals
       (at, id, last_at, count, dry_run, code, rule, plan, operation, account, address, path)
SELECT now() - n * interval '0.6 s', gen_random_uuid(), now(), 1, n % 53 = 0, 'rate_limited',
       (ARRAY['burst', 'daily'])[n % 4 / 3 + 1], (ARRAY['free', 'anonymous'])[n % 2 + 1], 'request',
       CASE WHEN n % 2 = 0 THEN 'account-' || n % 99991 END,
       '10.0.' || n % 199 || '.' || n % 251, '/api/companies/' || n % 20011
  FROM generate_series(1000000, 1, -1) n;

INSERT INTO quota.refusal_totals (at, count, dry_run, code, rule, plan, minutes)
SELECT date_bin(minutes * interval '1 minute', at, 'epoch'), count(*), dry_run, code, rule, plan, minutes
  FROM quota.refusals, unnest(ARRAY[5, 60]) minutes GROUP BY 1, 3, 4, 5, 6, 7;

INSERT INTO quota.traffic
SELECT date_trunc('hour', now()) - n * interval '5 minutes', plan, 10000, 100
  FROM generate_series(0, 8640) n, unnest(ARRAY['anonymous', 'free', 'pro']) plan;

INSERT INTO quota.traffic_addresses
SELECT date_trunc('hour', now()) - n * interval '1 hour', '10.0.' || n % 199 || '.' || place, 1000 / place, 1
  FROM generate_series(0, 720) n, generate_series(1, 100) place;
"""
PAGES = [
    "",
    "?range=30d",
    "/refusals",
    "/refusals?range=30d&address=10.0.7.7",
    "/refusals?range=30d&path=/api/companies/1*",
    "/refusals?range=30d&plan=free&rule=daily",  # each is common, and together they match nothing
    "/accounts",
    "/accounts?search=NT-99999",
    "/allowances?plan=free&resource=requests&band=under_10",
    "/account?id=account-1",
    "/reservation?account=account-1&id=job-500000",
    "/search?q=job-777777",
    "/search?q=pack-99999",
    "/search?q=account-1/job-500000",
    "/search?q=10.0.7.7",
    "/health",
    "/policy",
]


async def slowest_median(database_url: str) -> float:
    key = secrets.token_hex(16)
    app = create_app(Settings(database_url=database_url, redis_url=None, admin_key=key), jobs=False)
    client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://ledger")
    medians = []
    async with app.router.lifespan_context(app), client:
        await sum_settled_charges(app.state.service.database)  # as `serve` does each minute
        await client.post("/console/sign-in", data={"key": key})
        print(f"{'Page':54} {'median':>7} {'slowest':>7}  (ms, of {RUNS})")
        for page in PAGES:
            seconds = []
            for _ in range(RUNS):
                started = time.perf_counter()
                (await client.get(f"/console{page}")).raise_for_status()
                seconds.append(time.perf_counter() - started)
            medians.append(statistics.median(seconds))
            print(f"/console{page:46} {medians[-1] * 1000:7.0f} {max(seconds) * 1000:7.0f}", flush=True)
    return max(medians)


def main() -> None:
    with fresh_ledger(STARTER_POLICY.read_text() + POLICY) as (url, _):
        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute(ROWS)
            connection.execute("VACUUM ANALYZE")
        sys.exit(asyncio.run(slowest_median(url)) > LIMIT_SECONDS)


if __name__ == "__main__":
    main()
