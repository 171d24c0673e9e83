import type { components } from "./generated/schema.js";

export type Problem = components["schemas"]["Problem"];
export type ErrorCode = Problem["code"];

export interface Particulars extends Pick<Problem, "blocked_by" | "resource" | "cap" | "retry_after"> {
  headers?: Record<string, string>;
  cause?: unknown;
}

/** Something that was refused. Nothing has changed, unless this is `Unavailable`. */
export abstract class QuotaError extends Error {
  abstract readonly code: ErrorCode;
  abstract readonly status: number;
  abstract readonly title: string;
  /** A rule's name, or `allowance`, `concurrency`, `cap`, or a cap by a tag, such as `member_cap`. */
  readonly blocked_by: string | undefined;
  /** The shortest wait, in seconds, that is sure to be enough, if any is. */
  readonly retry_after: number | undefined;
  /** The resource that did not fit, if the call had `also`. */
  readonly resource: string | undefined;
  /** The id of the account's own cap, if one of those refused. */
  readonly cap: string | undefined;
  /** To send with the refusal, if you pass it on. */
  readonly headers: Record<string, string>;

  constructor(detail: string, particulars: Particulars = {}) {
    super(detail, "cause" in particulars ? { cause: particulars.cause } : {});
    this.blocked_by = particulars.blocked_by;
    this.retry_after = particulars.retry_after;
    this.resource = particulars.resource;
    this.cap = particulars.cap;
    this.headers = { "Cache-Control": "no-store", ...particulars.headers };
    if (this.retry_after !== undefined) this.headers["Retry-After"] = String(this.retry_after);
  }

  /** The body of an `application/problem+json` answer. */
  toJSON(): Problem {
    const { title, status, code, message: detail, blocked_by, retry_after, resource, cap } = this;
    return { type: "about:blank", title, status, code, detail, blocked_by, retry_after, resource, cap };
  }
}
