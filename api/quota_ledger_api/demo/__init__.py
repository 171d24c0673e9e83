"""What `quota-ledger demo` shows: a `tour` of the guarantees, or a synthetic `week` for the console."""
