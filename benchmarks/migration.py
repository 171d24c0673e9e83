"""How long the previous release's calls wait while this one migrates a ledger with a million entries.

Exits 1 if a call waited 4 seconds or more, or failed, or if the audit is not clean afterwards.
"""

import argparse
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import httpx
from releases import previous_release
from reports import ENTRIES_PER_SEED
from rig import KEY, POLICY, our_service, require_clean_audit, run_command, throw_away_folder

from quota_ledger_api import embedded

LONGEST_SECONDS, CALLERS, QUIET_SECONDS = 4, 4, 1


def call_until(done, address, account):
    """Charges and reads in turn. Returns when each call began, and how long it took."""
    calls = []
    headers = {"Authorization": f"Bearer {KEY}"}
    with httpx.Client(base_url=f"{address}/v1/accounts/{account}", headers=headers, timeout=None) as client:
        while not done.wait(0.01):
            started = time.monotonic()
            if len(calls) % 2:
                answer = client.get("/balances/tokens")
            else:
                body = {"resource": "tokens", "amount": 1}
                answer = client.post("/charges", json=body, headers={"Idempotency-Key": str(uuid4())})
            answer.raise_for_status()
            calls.append((started, time.monotonic() - started))
    return calls


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--entries", type=int, default=1_000_000)
    entries = parser.parse_args().entries
    if entries < 100 or entries % ENTRIES_PER_SEED:
        parser.error(f"--entries must be a multiple of {ENTRIES_PER_SEED}, and at least 100")

    with (
        previous_release() as previous,
        throw_away_folder() as folder,
        embedded.private_postgres(folder) as url,
    ):
        (policy := folder / "quota.toml").write_text(POLICY)
        run_command(url, "migrate", release=previous)
        run_command(url, "policy", "apply", policy, release=previous)
        with previous.interpreter() as call:
            call("reports:fill", url, entries, one_account=False)

        done = threading.Event()
        # With a long timeout, so that a long wait is measured and not cut short.
        service = our_service(url, release=previous, timeout_seconds=300)
        with service as (address, _), ThreadPoolExecutor(CALLERS) as threads:
            callers = [threads.submit(call_until, done, address, f"seed{n + 1}") for n in range(CALLERS)]
            try:
                time.sleep(QUIET_SECONDS)
                started = time.monotonic()
                run_command(url, "migrate")
                took = time.monotonic() - started
                time.sleep(QUIET_SECONDS)
            finally:
                done.set()
        calls = [each for caller in callers for each in caller.result()]
        require_clean_audit(url)

    longest = max(seconds for began, seconds in calls if began + seconds >= started)
    print(f"{entries:,} entries in {entries // ENTRIES_PER_SEED:,} accounts: `migrate` took {took:.1f} s.")
    print(f"Of {len(calls):,} calls to {previous.name}, none failed, and the longest waited {longest:.2f} s.")
    sys.exit(0 if longest < LONGEST_SECONDS else f"That is not under {LONGEST_SECONDS} s.")


if __name__ == "__main__":
    main()
