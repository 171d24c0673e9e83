"""Every refusal and failure as a typed exception: its code, its HTTP status and its problem body."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any, ClassVar

from quota_ledger.grounds import Grounds

_OPTIONAL_FIELDS = ("blocked_by", "retry_after", "resource", "cap")


class QuotaError(Exception):
    """Something that was refused. Nothing has changed, unless this is `Unavailable`."""

    code: ClassVar[str]
    status: ClassVar[int]
    _grounds = Grounds()

    def __init__(
        self,
        detail: str,
        *,
        blocked_by: str | None = None,
        retry_after: int | None = None,
        resource: str | None = None,
        cap: str | None = None,
    ) -> None:
        super().__init__(detail)
        self.detail = detail
        self.blocked_by = blocked_by
        """A rule's name, or `allowance`, `concurrency`, `cap`, or a cap by a tag, such as `member_cap`."""
        self.retry_after = retry_after
        """The shortest wait, in seconds, that is sure to be enough; None where no wait is sure."""
        self.resource = resource
        """The resource that did not fit."""
        self.cap = cap
        """The id of the account's own cap, if one of those refused."""
        self.headers = {"Cache-Control": "no-store"}
        if retry_after is not None:
            self.headers["Retry-After"] = str(retry_after)

    def __init_subclass__(cls, code: str | None = None, status: int = 0) -> None:
        if code is not None:
            cls.code, cls.status = code, status
            BY_CODE[code] = cls

    @staticmethod
    def from_problem(problem: Mapping[str, Any]) -> "QuotaError":
        """The reverse of `problem`."""
        optional = {name: problem.get(name) for name in _OPTIONAL_FIELDS}
        return BY_CODE[problem["code"]](problem["detail"], **optional)

    def problem(self) -> dict[str, Any]:
        """The body of an `application/problem+json` answer (RFC 9457)."""
        optional = {name: getattr(self, name) for name in _OPTIONAL_FIELDS}
        return {
            "type": "about:blank",
            "title": HTTPStatus(self.status).phrase,
            "status": self.status,
            "code": self.code,
            "detail": self.detail,
            **{name: value for name, value in optional.items() if value is not None},
        }


BY_CODE: dict[str, type[QuotaError]] = {}


class IdempotencyKeyMissing(QuotaError, code="idempotency_key_missing", status=400):
    """The route needs an `Idempotency-Key` header."""


class BadSignature(QuotaError, code="bad_signature", status=400):
    """A webhook's signature is missing, wrong or stale."""


class Unauthorized(QuotaError, code="unauthorized", status=401):
    """The credential is missing, unknown or revoked."""


class Forbidden(QuotaError, code="forbidden", status=403):
    """The API key's scope is too narrow."""


class NotInPlan(QuotaError, code="not_in_plan", status=403):
    """The account has neither a budget nor a live grant for the resource."""


class AccountSuspended(QuotaError, code="account_suspended", status=403):
    """The account may settle what it holds, but not start anything new."""


class NotFound(QuotaError, code="not_found", status=404):
    """No such route or rule."""


class UnknownAccount(QuotaError, code="unknown_account", status=404):
    """No such account."""


class UnknownReservation(QuotaError, code="unknown_reservation", status=404):
    """The account has no reservation with that id."""


class UnknownGrant(QuotaError, code="unknown_grant", status=404):
    """The account has no grant with that id."""


class MethodNotAllowed(QuotaError, code="method_not_allowed", status=405):
    """The route does not take that method."""


class RequestTimeout(QuotaError, code="request_timeout", status=408):
    """The request did not arrive whole in time."""


class ReservationClosed(QuotaError, code="reservation_closed", status=409):
    """The reservation has already ended in another way."""


class NotCommitted(QuotaError, code="not_committed", status=409):
    """Only a committed reservation can be refunded in part."""


class RefundExceedsCharge(QuotaError, code="refund_exceeds_charge", status=409):
    """The refund is more than what is still charged."""


class AccountErased(QuotaError, code="account_erased", status=410):
    """The account has been erased, or soon will be. Only `reopen` opens it again."""


class BodyTooLarge(QuotaError, code="body_too_large", status=413):
    """The request's body is over the limit."""


class InvalidRequest(QuotaError, code="invalid_request", status=422):
    """A value is malformed; the detail names it."""


class UnknownResource(QuotaError, code="unknown_resource", status=422):
    """The policy has no such resource."""


class UnknownPlan(QuotaError, code="unknown_plan", status=422):
    """The policy has no such plan."""


class UnknownRate(QuotaError, code="unknown_rate", status=422):
    """The resource has no such rate, or the rate no such unit."""


class UnknownOperation(QuotaError, code="unknown_operation", status=422):
    """The policy has no such operation."""


class AmountTooLarge(QuotaError, code="amount_too_large", status=422):
    """The amount is over the resource's `max_amount`."""


class IdempotencyConflict(QuotaError, code="idempotency_conflict", status=422):
    """The key was already used for a different request."""


class BudgetExhausted(QuotaError, code="budget_exhausted", status=429):
    """The amount does not fit in the budget."""


class ConcurrencyExceeded(QuotaError, code="concurrency_exceeded", status=429):
    """The account already holds as many reservations as its plan allows."""


class RateLimited(QuotaError, code="rate_limited", status=429):
    """A rate limit was reached."""


class Banned(QuotaError, code="banned", status=429):
    """Too many refusals have locked the caller out for a time."""


class HeadersTooLarge(QuotaError, code="headers_too_large", status=431):
    """The request's line and headers are over the limit."""


class InternalError(QuotaError, code="internal_error", status=500):
    """A fault in the service; its log has the cause."""


class CapacityExceeded(QuotaError, code="capacity_exceeded", status=503):
    """A `global` rate limit was reached."""


class Unavailable(QuotaError, code="unavailable", status=503):
    """A store is down or too busy. The outcome is unknown: retry with the same key."""
