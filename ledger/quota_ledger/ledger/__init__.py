"""The ledger: accounts, budgets, the journal, and what is read from it. The rules are in sql/."""
