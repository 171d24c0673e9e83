"""The methods of `AsyncLedger`. After a change, run scripts/generate_blocking.py."""
