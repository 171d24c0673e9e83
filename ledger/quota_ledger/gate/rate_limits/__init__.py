"""Rate limits: the same rules in Redis (`shared`, `lua/`) and in this process (`local`, `counters`)."""

from quota_ledger.gate.rate_limits.limiter import Limiter
from quota_ledger.gate.rate_limits.local import LocalLimiter
from quota_ledger.gate.rate_limits.rules import NEVER, ActiveBan, Outcome, Rule, RuleSet, Verdict

__all__ = ["NEVER", "ActiveBan", "Limiter", "LocalLimiter", "Outcome", "Rule", "RuleSet", "Verdict"]
