"""Each account's plan, kept in Redis to pick its rate limits. Budgets never read it.

A reader that misses takes a lease, reads PostgreSQL, and stores the plan only if its lease is still
there. Deleting the key removes the lease with the plan, so a slow reader cannot put an old plan back.
"""

MAX_SECONDS = 300


def key(account: str) -> str:
    """In the same Cluster slot as the account's rate limits, so that one script can read both."""
    return f"ql:{{account:{account}}}:plan"
