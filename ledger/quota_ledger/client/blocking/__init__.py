"""The methods of `Ledger`, which scripts/generate_blocking.py writes from `client/asynchronous`."""
