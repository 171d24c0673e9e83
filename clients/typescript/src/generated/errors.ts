// Written by scripts/generate_typescript.py. Do not edit.

import { QuotaError } from "../error.js";

/** The route needs an `Idempotency-Key` header. */
export class IdempotencyKeyMissing extends QuotaError {
  override readonly name = "IdempotencyKeyMissing";
  readonly code = "idempotency_key_missing";
  readonly status = 400;
  readonly title = "Bad Request";
}

/** A webhook's signature is missing, wrong or stale. */
export class BadSignature extends QuotaError {
  override readonly name = "BadSignature";
  readonly code = "bad_signature";
  readonly status = 400;
  readonly title = "Bad Request";
}

/** The credential is missing, unknown or revoked. */
export class Unauthorized extends QuotaError {
  override readonly name = "Unauthorized";
  readonly code = "unauthorized";
  readonly status = 401;
  readonly title = "Unauthorized";
}

/** The API key's scope is too narrow. */
export class Forbidden extends QuotaError {
  override readonly name = "Forbidden";
  readonly code = "forbidden";
  readonly status = 403;
  readonly title = "Forbidden";
}

/** The account has neither a budget nor a live grant for the resource. */
export class NotInPlan extends QuotaError {
  override readonly name = "NotInPlan";
  readonly code = "not_in_plan";
  readonly status = 403;
  readonly title = "Forbidden";
}

/** The account may settle what it holds, but not start anything new. */
export class AccountSuspended extends QuotaError {
  override readonly name = "AccountSuspended";
  readonly code = "account_suspended";
  readonly status = 403;
  readonly title = "Forbidden";
}

/** No such route or rule. */
export class NotFound extends QuotaError {
  override readonly name = "NotFound";
  readonly code = "not_found";
  readonly status = 404;
  readonly title = "Not Found";
}

/** No such account. */
export class UnknownAccount extends QuotaError {
  override readonly name = "UnknownAccount";
  readonly code = "unknown_account";
  readonly status = 404;
  readonly title = "Not Found";
}

/** The account has no reservation with that id. */
export class UnknownReservation extends QuotaError {
  override readonly name = "UnknownReservation";
  readonly code = "unknown_reservation";
  readonly status = 404;
  readonly title = "Not Found";
}

/** The account has no grant with that id. */
export class UnknownGrant extends QuotaError {
  override readonly name = "UnknownGrant";
  readonly code = "unknown_grant";
  readonly status = 404;
  readonly title = "Not Found";
}

/** The route does not take that method. */
export class MethodNotAllowed extends QuotaError {
  override readonly name = "MethodNotAllowed";
  readonly code = "method_not_allowed";
  readonly status = 405;
  readonly title = "Method Not Allowed";
}

/** The request did not arrive whole in time. */
export class RequestTimeout extends QuotaError {
  override readonly name = "RequestTimeout";
  readonly code = "request_timeout";
  readonly status = 408;
  readonly title = "Request Timeout";
}

/** The reservation has already ended in another way. */
export class ReservationClosed extends QuotaError {
  override readonly name = "ReservationClosed";
  readonly code = "reservation_closed";
  readonly status = 409;
  readonly title = "Conflict";
}

/** Only a committed reservation can be refunded in part. */
export class NotCommitted extends QuotaError {
  override readonly name = "NotCommitted";
  readonly code = "not_committed";
  readonly status = 409;
  readonly title = "Conflict";
}

/** The refund is more than what is still charged. */
export class RefundExceedsCharge extends QuotaError {
  override readonly name = "RefundExceedsCharge";
  readonly code = "refund_exceeds_charge";
  readonly status = 409;
  readonly title = "Conflict";
}

/** The account has been erased, or soon will be. Only `reopen` opens it again. */
export class AccountErased extends QuotaError {
  override readonly name = "AccountErased";
  readonly code = "account_erased";
  readonly status = 410;
  readonly title = "Gone";
}

/** The request's body is over the limit. */
export class BodyTooLarge extends QuotaError {
  override readonly name = "BodyTooLarge";
  readonly code = "body_too_large";
  readonly status = 413;
  readonly title = "Content Too Large";
}

/** A value is malformed; the detail names it. */
export class InvalidRequest extends QuotaError {
  override readonly name = "InvalidRequest";
  readonly code = "invalid_request";
  readonly status = 422;
  readonly title = "Unprocessable Content";
}

/** The policy has no such resource. */
export class UnknownResource extends QuotaError {
  override readonly name = "UnknownResource";
  readonly code = "unknown_resource";
  readonly status = 422;
  readonly title = "Unprocessable Content";
}

/** The policy has no such plan. */
export class UnknownPlan extends QuotaError {
  override readonly name = "UnknownPlan";
  readonly code = "unknown_plan";
  readonly status = 422;
  readonly title = "Unprocessable Content";
}

/** The resource has no such rate, or the rate no such unit. */
export class UnknownRate extends QuotaError {
  override readonly name = "UnknownRate";
  readonly code = "unknown_rate";
  readonly status = 422;
  readonly title = "Unprocessable Content";
}

/** The policy has no such operation. */
export class UnknownOperation extends QuotaError {
  override readonly name = "UnknownOperation";
  readonly code = "unknown_operation";
  readonly status = 422;
  readonly title = "Unprocessable Content";
}

/** The amount is over the resource's `max_amount`. */
export class AmountTooLarge extends QuotaError {
  override readonly name = "AmountTooLarge";
  readonly code = "amount_too_large";
  readonly status = 422;
  readonly title = "Unprocessable Content";
}

/** The key was already used for a different request. */
export class IdempotencyConflict extends QuotaError {
  override readonly name = "IdempotencyConflict";
  readonly code = "idempotency_conflict";
  readonly status = 422;
  readonly title = "Unprocessable Content";
}

/** The amount does not fit in the budget. */
export class BudgetExhausted extends QuotaError {
  override readonly name = "BudgetExhausted";
  readonly code = "budget_exhausted";
  readonly status = 429;
  readonly title = "Too Many Requests";
}

/** The account already holds as many reservations as its plan allows. */
export class ConcurrencyExceeded extends QuotaError {
  override readonly name = "ConcurrencyExceeded";
  readonly code = "concurrency_exceeded";
  readonly status = 429;
  readonly title = "Too Many Requests";
}

/** A rate limit was reached. */
export class RateLimited extends QuotaError {
  override readonly name = "RateLimited";
  readonly code = "rate_limited";
  readonly status = 429;
  readonly title = "Too Many Requests";
}

/** Too many refusals have locked the caller out for a time. */
export class Banned extends QuotaError {
  override readonly name = "Banned";
  readonly code = "banned";
  readonly status = 429;
  readonly title = "Too Many Requests";
}

/** The request's line and headers are over the limit. */
export class HeadersTooLarge extends QuotaError {
  override readonly name = "HeadersTooLarge";
  readonly code = "headers_too_large";
  readonly status = 431;
  readonly title = "Request Header Fields Too Large";
}

/** A fault in the service; its log has the cause. */
export class InternalError extends QuotaError {
  override readonly name = "InternalError";
  readonly code = "internal_error";
  readonly status = 500;
  readonly title = "Internal Server Error";
}

/** A `global` rate limit was reached. */
export class CapacityExceeded extends QuotaError {
  override readonly name = "CapacityExceeded";
  readonly code = "capacity_exceeded";
  readonly status = 503;
  readonly title = "Service Unavailable";
}

/** A store is down or too busy. The outcome is unknown: retry with the same key. */
export class Unavailable extends QuotaError {
  override readonly name = "Unavailable";
  readonly code = "unavailable";
  readonly status = 503;
  readonly title = "Service Unavailable";
}

export const BY_CODE = {
  idempotency_key_missing: IdempotencyKeyMissing,
  bad_signature: BadSignature,
  unauthorized: Unauthorized,
  forbidden: Forbidden,
  not_in_plan: NotInPlan,
  account_suspended: AccountSuspended,
  not_found: NotFound,
  unknown_account: UnknownAccount,
  unknown_reservation: UnknownReservation,
  unknown_grant: UnknownGrant,
  method_not_allowed: MethodNotAllowed,
  request_timeout: RequestTimeout,
  reservation_closed: ReservationClosed,
  not_committed: NotCommitted,
  refund_exceeds_charge: RefundExceedsCharge,
  account_erased: AccountErased,
  body_too_large: BodyTooLarge,
  invalid_request: InvalidRequest,
  unknown_resource: UnknownResource,
  unknown_plan: UnknownPlan,
  unknown_rate: UnknownRate,
  unknown_operation: UnknownOperation,
  amount_too_large: AmountTooLarge,
  idempotency_conflict: IdempotencyConflict,
  budget_exhausted: BudgetExhausted,
  concurrency_exceeded: ConcurrencyExceeded,
  rate_limited: RateLimited,
  banned: Banned,
  headers_too_large: HeadersTooLarge,
  internal_error: InternalError,
  capacity_exceeded: CapacityExceeded,
  unavailable: Unavailable,
};
