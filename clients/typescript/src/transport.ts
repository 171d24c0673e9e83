/** One exchange with the service, and the retries around it. */

import { type Problem, QuotaError } from "./error.js";
import { BY_CODE, InvalidRequest, Unavailable } from "./generated/errors.js";
import { LIMIT_HEADERS } from "./generated/routes.js";

const ATTEMPTS_PER_TIMEOUT = 3;
const FIRST_PAUSE_MS = 50;
const LONGEST_PAUSE_MS = 1000;
const NEVER_CONNECTED = /^(ECONNREFUSED|ENOTFOUND|EAI_AGAIN|UND_ERR_CONNECT_TIMEOUT)$/;
const LONE_SURROGATE = /\p{Surrogate}/u;

export interface Options {
  /** The service's address, such as `http://127.0.0.1:8400`. */
  url: string | URL;
  apiKey: string;
  /** For one call with all its retries. Each attempt gets a third. By default 15. */
  timeoutSeconds?: number;
  /** False leaves an unanswered reserve or charge alone, for a queue that will retry its key. */
  giveUp?: boolean;
  /** Hears of every settlement that could not be made. By default `console`. */
  logger?: Pick<Console, "warn" | "error">;
  fetch?: (url: string, init: RequestInit) => Promise<Response>;
}

export interface Exchange {
  method: string;
  target: string;
  body?: string;
  key?: string;
}

export interface Answer {
  body: unknown;
  replayed: boolean;
  headers: Record<string, string>;
}

/** An attempt that decided nothing, and is worth making again. */
export class Setback extends Error {
  constructor(
    readonly error: QuotaError,
    readonly mayHaveHappened = true,
  ) {
    super(error.message);
  }
}

/** The attempts at one call. */
export class Effort {
  /** An attempt went unanswered, and may have taken effect. */
  inDoubt = false;
  deadline: number;

  constructor(readonly ms: number) {
    this.deadline = performance.now() + ms;
  }

  get msLeft(): number {
    return Math.max(0, this.deadline - performance.now());
  }

  async insist<T>(attempt: () => Promise<T>): Promise<T> {
    for (let pause = FIRST_PAUSE_MS; ; pause = Math.min(2 * pause, LONGEST_PAUSE_MS)) {
      try {
        return await attempt();
      } catch (setback) {
        if (!(setback instanceof Setback)) throw setback;
        this.inDoubt ||= setback.mayHaveHappened;
        const wait = Math.max((pause * (1 + Math.random())) / 2, 1000 * (setback.error.retry_after ?? 0));
        if (wait >= this.msLeft) throw setback.error;
        await new Promise((resolve) => setTimeout(resolve, wait));
      }
    }
  }
}

export class Transport {
  readonly timeoutMs: number;
  readonly #url: string;
  readonly #authorization: string;
  readonly #fetch: NonNullable<Options["fetch"]>;

  constructor({ url, apiKey, timeoutSeconds = 15, fetch: given }: Options) {
    if (!/^https?:\/\/[^/?#@]+(\/[^?#]*)?$/.test(String(url)) || !URL.canParse(url)) {
      throw new InvalidRequest("url: must be an address such as http://127.0.0.1:8400, with no password");
    }
    if (typeof apiKey !== "string" || !/^[ -~]+$/.test(apiKey.trim())) {
      throw new InvalidRequest("apiKey: must be a key from `quota-ledger api-keys create`");
    }
    if (!(timeoutSeconds > 0 && timeoutSeconds <= 86_400)) {
      throw new InvalidRequest("timeoutSeconds: must be more than 0, and at most a day");
    }
    this.timeoutMs = 1000 * timeoutSeconds;
    this.#url = String(url).replace(/\/$/, "");
    this.#authorization = `Bearer ${apiKey.trim()}`;
    this.#fetch = given ?? ((target, init) => fetch(target, init));
  }

  /** Throws a `Setback`, or the service's refusal. */
  async attempt({ method, target, body, key }: Exchange, msLeft = Infinity): Promise<Answer> {
    const headers: Record<string, string> = { Authorization: this.#authorization };
    if (body !== undefined) headers["Content-Type"] = "application/json";
    if (key !== undefined) headers["Idempotency-Key"] = quoted(key);
    const signal = AbortSignal.timeout(Math.ceil(Math.min(msLeft, this.timeoutMs / ATTEMPTS_PER_TIMEOUT)));
    let response: Response;
    let text: string;
    try {
      response = await this.#fetch(this.#url + target, { method, headers, body, signal, redirect: "manual" });
      text = await response.text();
    } catch (cause) {
      const code = (cause as { cause?: { code?: string } }).cause?.code;
      const error = new Unavailable(`The ledger did not answer (${code ?? cause}).`, { cause });
      throw new Setback(error, !NEVER_CONNECTED.test(code ?? ""));
    }
    const answer = response.status === 204 ? {} : parsed(text);
    const limits = limitHeaders(response.headers);
    if (!response.ok || !answer) throw failure(response.status, answer, limits);
    return { body: answer, replayed: response.headers.has("Idempotent-Replayed"), headers: limits };
  }
}

export function failure(status: number, body: unknown, headers: Record<string, string> = {}): Error {
  const problem = body as Problem | undefined;
  if (problem && Object.hasOwn(BY_CODE, problem.code) && typeof problem.detail === "string") {
    const error = new BY_CODE[problem.code](problem.detail, { ...problem, headers });
    const decidesNothing = ["unavailable", "internal_error", "request_timeout"].includes(error.code);
    return decidesNothing ? new Setback(error) : error;
  }
  const error = new Unavailable(`The answer, a ${status}, is not one that this client knows of the ledger.`, {
    retry_after: Number(headers["Retry-After"]) || undefined,
    cause: body,
  });
  return status < 300 || status >= 500 || status === 408 || status === 429 ? new Setback(error) : error;
}

/** Refuses what JSON would turn into null, which for an `amount` means "all of it". */
export function toJson(fields: object): string {
  try {
    return JSON.stringify(fields, (name, value) => {
      if (typeof value === "number" && !Number.isFinite(value)) {
        throw new InvalidRequest(`${name}: must be a number, not ${value}`);
      }
      checkText("a field's name", name);
      return typeof value === "string" ? checkText(name, value) : value;
    });
  } catch (error) {
    throw error instanceof QuotaError ? error : new InvalidRequest(`body: ${error}`, { cause: error });
  }
}

export function checkText(name: string, text: string): string {
  if (LONE_SURROGATE.test(text)) throw new InvalidRequest(`${name}: has half of a surrogate pair`);
  return text;
}

/** A header holds bytes, and loses spaces at its ends. */
function quoted(key: string): string {
  if (typeof key !== "string" || !/^\P{Cc}{1,255}$/u.test(checkText("key", key))) {
    throw new InvalidRequest("key: must be 1 to 255 bytes of text, with no control character");
  }
  return `"${String.fromCharCode(...new TextEncoder().encode(key))}"`;
}

function parsed(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

function limitHeaders(headers: Headers): Record<string, string> {
  const found: Record<string, string> = {};
  for (const name of LIMIT_HEADERS) {
    const value = headers.get(name);
    if (value !== null) found[name] = value;
  }
  return found;
}
