"""Budgets: reservations, grants, balances, the journal, recovery and the audit. The rules are in sql/."""
