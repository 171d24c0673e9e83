"""Budgets that are never overspent, never charged twice and never stuck, behind rate limits.

The names here are the public interface. Everything in the submodules may change, unless the docs name it.
"""

from quota_ledger.client import AsyncLedger, Hold, Ledger
from quota_ledger.errors import (
    AccountSuspended,
    AmountTooLarge,
    Banned,
    BudgetExhausted,
    CapacityExceeded,
    ConcurrencyExceeded,
    IdempotencyConflict,
    InvalidRequest,
    NotCommitted,
    NotInPlan,
    QuotaError,
    RateLimited,
    RefundExceedsCharge,
    ReservationClosed,
    Unauthorized,
    Unavailable,
    UnknownAccount,
    UnknownGrant,
    UnknownOperation,
    UnknownPlan,
    UnknownReservation,
    UnknownResource,
)
from quota_ledger.gate import Decision, Gate, Identity
from quota_ledger.ledger.account_models import Account
from quota_ledger.ledger.models import Balance, Grant, Reservation
from quota_ledger.middleware import QuotaMiddleware
from quota_ledger.policy import Policy, PolicyError, load_policy, parse_policy

__all__ = [
    "Account",
    "AccountSuspended",
    "AmountTooLarge",
    "AsyncLedger",
    "Balance",
    "Banned",
    "BudgetExhausted",
    "CapacityExceeded",
    "ConcurrencyExceeded",
    "Decision",
    "Gate",
    "Grant",
    "Hold",
    "IdempotencyConflict",
    "Identity",
    "InvalidRequest",
    "Ledger",
    "NotCommitted",
    "NotInPlan",
    "Policy",
    "PolicyError",
    "QuotaError",
    "QuotaMiddleware",
    "RateLimited",
    "RefundExceedsCharge",
    "Reservation",
    "ReservationClosed",
    "Unauthorized",
    "Unavailable",
    "UnknownAccount",
    "UnknownGrant",
    "UnknownOperation",
    "UnknownPlan",
    "UnknownReservation",
    "UnknownResource",
    "load_policy",
    "parse_policy",
]
