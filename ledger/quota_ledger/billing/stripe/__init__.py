"""Stripe: its events, its meters, and comparing both with the ledger. Needs the `service` extra."""
