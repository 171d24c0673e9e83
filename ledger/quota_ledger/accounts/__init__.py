"""Accounts: who pays, on which plan, and why."""
