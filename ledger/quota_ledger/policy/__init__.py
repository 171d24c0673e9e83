"""The policy file, `quota.toml`: its model, how it is read, and what changed between two of them."""

from quota_ledger.policy.cautions import cautions, is_empty
from quota_ledger.policy.changes import policy_changes
from quota_ledger.policy.fields import format_duration
from quota_ledger.policy.model import Policy
from quota_ledger.policy.periods import Per, window_length
from quota_ledger.policy.plans import (
    Addon,
    Bonus,
    Budget,
    BudgetOverride,
    Cap,
    Pack,
    Plan,
    Priority,
    Resource,
    Rollover,
)
from quota_ledger.policy.rates import INPUT_UNITS, Rate, RateName, UnitName, Usage
from quota_ledger.policy.reading import PolicyError, load_policy, parse_policy
from quota_ledger.policy.released import new_keys
from quota_ledger.policy.rules import ANONYMOUS, Operation, RateLimit
from quota_ledger.policy.tags import TagName, Tags

__all__ = [
    "ANONYMOUS",
    "INPUT_UNITS",
    "Addon",
    "Bonus",
    "Budget",
    "BudgetOverride",
    "Cap",
    "Operation",
    "Pack",
    "Per",
    "Plan",
    "Policy",
    "PolicyError",
    "Priority",
    "Rate",
    "RateLimit",
    "RateName",
    "Resource",
    "Rollover",
    "TagName",
    "Tags",
    "UnitName",
    "Usage",
    "cautions",
    "format_duration",
    "is_empty",
    "load_policy",
    "new_keys",
    "parse_policy",
    "policy_changes",
    "window_length",
]
