"""One decision for each request: who is calling, then the rate limits, then the budget."""

from quota_ledger.gate.admission import Gate
from quota_ledger.gate.decision import Decision
from quota_ledger.gate.identity import Identity

__all__ = ["Decision", "Gate", "Identity"]
