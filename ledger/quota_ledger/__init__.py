"""Budgets that are never overspent, never charged twice and never stuck, behind rate limits."""
