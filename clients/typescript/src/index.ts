export { type ErrorCode, type Problem, QuotaError } from "./error.js";
export { type QuotaOptions, quotaOf, withQuota } from "./fetch.js";
export * from "./generated/errors.js";
export { LIMIT_HEADERS } from "./generated/routes.js";
export type { Hold } from "./hold.js";
export { Ledger } from "./ledger.js";
export type { Options } from "./transport.js";
export type * from "./types.js";
export type { Identity, Quota } from "./visit.js";
