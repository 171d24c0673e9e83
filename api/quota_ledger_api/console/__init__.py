"""The admin pages: rendered on the server, with no script and nothing from another host."""

from quota_ledger_api.console import (
    account,
    accounts,
    health,
    overview,
    refusals,
    reservation,
    search,
    sign_in,
)
from quota_ledger_api.console.actions import forms
from quota_ledger_api.console.pages import router

__all__ = [
    "account",
    "accounts",
    "forms",
    "health",
    "overview",
    "refusals",
    "reservation",
    "router",
    "search",
    "sign_in",
]
