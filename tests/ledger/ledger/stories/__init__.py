"""Random calls, plan changes and clock moves: how they are made up, and how they are told to the ledger."""
