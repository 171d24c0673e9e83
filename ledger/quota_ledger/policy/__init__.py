"""The policy file, `quota.toml`: its model, how it is read, and what changed between two of them."""

from quota_ledger.policy.changes import policy_changes
from quota_ledger.policy.model import Policy
from quota_ledger.policy.plans import Budget, BudgetOverride, Cap, Pack, Per, Plan, Resource
from quota_ledger.policy.reading import PolicyError, load_policy, parse_policy
from quota_ledger.policy.rules import ANONYMOUS, Operation, RateLimit

__all__ = [
    "ANONYMOUS",
    "Budget",
    "BudgetOverride",
    "Cap",
    "Operation",
    "Pack",
    "Per",
    "Plan",
    "Policy",
    "PolicyError",
    "RateLimit",
    "Resource",
    "load_policy",
    "parse_policy",
    "policy_changes",
]
