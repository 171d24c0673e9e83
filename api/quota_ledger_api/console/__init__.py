"""The admin pages: read-only, rendered on the server, with no script and nothing from another host."""

from quota_ledger_api.console import accounts, health, overview, refusals, sign_in
from quota_ledger_api.console.pages import router

__all__ = ["accounts", "health", "overview", "refusals", "router", "sign_in"]
