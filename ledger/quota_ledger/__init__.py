"""Budgets that are never overspent, never charged twice and never stuck, behind rate limits.

What is public: the names in `__all__` here and in `commands`, `llm`, `middleware`, `wsgi` and `django`, and
their attributes that have no underscore. A name's module is imported when it is first used.
"""

from typing import TYPE_CHECKING

from quota_ledger.errors import (
    AccountErased,
    AccountSuspended,
    AmountTooLarge,
    Banned,
    BudgetExhausted,
    CapacityExceeded,
    ConcurrencyExceeded,
    Forbidden,
    IdempotencyConflict,
    InvalidRequest,
    NotCommitted,
    NotFound,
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
    UnknownRate,
    UnknownReservation,
    UnknownResource,
)
from quota_ledger.lazy import on_demand

if TYPE_CHECKING:
    from quota_ledger.client import AsyncLedger, Ledger
    from quota_ledger.client.hold import Hold
    from quota_ledger.client.remote.ledgers import AsyncRemoteLedger, RemoteLedger
    from quota_ledger.db.pages import Page
    from quota_ledger.gate import Decision, Gate, Identity
    from quota_ledger.gate.admission import GateStats
    from quota_ledger.gate.blocking import BlockingGate
    from quota_ledger.ledger.account_models import Account, Erasure, PlanChange
    from quota_ledger.ledger.audit import AuditReport, Difference
    from quota_ledger.ledger.models import (
        AccountCap,
        Balance,
        CapUsage,
        Entry,
        Grant,
        GrantUsage,
        Item,
        Move,
        PeriodUsage,
        Reservation,
    )
    from quota_ledger.ledger.price_list import PriceList
    from quota_ledger.ledger.retention import PruneReport
    from quota_ledger.ledger.statement_models import AccountLine, Line, Statement
    from quota_ledger.ledger.walk import SkippedAccount
    from quota_ledger.middleware import QuotaMiddleware
    from quota_ledger.policy import Policy, PolicyError, load_policy, parse_policy
else:
    __getattr__ = on_demand(
        __name__,
        {
            ".client": ["AsyncLedger", "Ledger"],
            ".client.hold": ["Hold"],
            ".client.remote.ledgers": ["AsyncRemoteLedger", "RemoteLedger"],
            ".db.pages": ["Page"],
            ".gate": ["Decision", "Gate", "Identity"],
            ".gate.admission": ["GateStats"],
            ".gate.blocking": ["BlockingGate"],
            ".ledger.account_models": ["Account", "Erasure", "PlanChange"],
            ".ledger.audit": ["AuditReport", "Difference"],
            ".ledger.models": [
                "AccountCap",
                "Balance",
                "CapUsage",
                "Entry",
                "Grant",
                "GrantUsage",
                "Item",
                "Move",
                "PeriodUsage",
                "Reservation",
            ],
            ".ledger.price_list": ["PriceList"],
            ".ledger.walk": ["SkippedAccount"],
            ".ledger.retention": ["PruneReport"],
            ".ledger.statement_models": ["AccountLine", "Line", "Statement"],
            ".middleware": ["QuotaMiddleware"],
            ".policy": ["Policy", "PolicyError", "load_policy", "parse_policy"],
        },
    )

__all__ = [
    "Account",
    "AccountCap",
    "AccountErased",
    "AccountLine",
    "AccountSuspended",
    "AmountTooLarge",
    "AsyncLedger",
    "AsyncRemoteLedger",
    "AuditReport",
    "Balance",
    "Banned",
    "BlockingGate",
    "BudgetExhausted",
    "CapUsage",
    "CapacityExceeded",
    "ConcurrencyExceeded",
    "Decision",
    "Difference",
    "Entry",
    "Erasure",
    "Forbidden",
    "Gate",
    "GateStats",
    "Grant",
    "GrantUsage",
    "Hold",
    "IdempotencyConflict",
    "Identity",
    "InvalidRequest",
    "Item",
    "Ledger",
    "Line",
    "Move",
    "NotCommitted",
    "NotFound",
    "NotInPlan",
    "Page",
    "PeriodUsage",
    "PlanChange",
    "Policy",
    "PolicyError",
    "PriceList",
    "PruneReport",
    "QuotaError",
    "QuotaMiddleware",
    "RateLimited",
    "RefundExceedsCharge",
    "RemoteLedger",
    "Reservation",
    "ReservationClosed",
    "SkippedAccount",
    "Statement",
    "Unauthorized",
    "Unavailable",
    "UnknownAccount",
    "UnknownGrant",
    "UnknownOperation",
    "UnknownPlan",
    "UnknownRate",
    "UnknownReservation",
    "UnknownResource",
    "load_policy",
    "parse_policy",
]


def __dir__() -> list[str]:
    return __all__
