"""REST reserve on one hot account, minute after minute, with the worker's memory.

The holds last an hour, so they pile up: the worst case for the index of holds. After each minute a short
run on a quiet ledger shows how fast the machine itself was just then.
"""

import argparse

import psutil
from rig import fresh_ledger, our_service, require_clean_audit, wrk


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=10)
    options = parser.parse_args()

    with fresh_ledger() as (url, _), fresh_ledger() as (quiet_url, _):
        with our_service(url) as (address, worker), our_service(quiet_url) as (quiet, _):
            print("minute  a second  p99 ms  of the quiet ledger's  memory MB")
            for minute in range(1, options.minutes + 1):
                hot = wrk(address, "reserve", accounts=1, connections=64, seconds=60)
                share = (
                    hot.per_second / wrk(quiet, "reserve", accounts=1, connections=64, seconds=3).per_second
                )
                megabytes = psutil.Process(worker.pid).memory_info().rss / 1e6
                print(
                    f"{minute:6} {hot.per_second:9,.0f} {hot.p99_ms:7.0f} {share:22.2f} {megabytes:10.1f}",
                    flush=True,
                )
        require_clean_audit(url)


if __name__ == "__main__":
    main()
