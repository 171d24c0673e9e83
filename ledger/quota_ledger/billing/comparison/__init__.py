"""Compares a biller's usage export with what the ledger charged."""
