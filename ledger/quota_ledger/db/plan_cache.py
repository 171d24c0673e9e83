"""Each account's plan, kept in Redis to pick its rate limits. Budgets never read it.

A reader that misses takes a lease, reads PostgreSQL, and stores the plan only if its lease is still
there. `forget` removes the lease with the plan, so a slow reader cannot put an old plan back.
"""

from typing import Any

MAX_SECONDS = 300


def key(account: str) -> str:
    """In the same Cluster slot as the account's rate limits, so that one script can read both."""
    return f"ql:{{account:{account}}}:plan"


def forget(client: Any, account: str) -> Any:
    """Drop the account's cached plan with one command. Await the result if the client is asynchronous."""
    return client.delete(key(account))
