/** One request, from its admission to its end, whatever the server. The service sets the terms. */

import { BACKGROUND_MS, type Calls } from "./calls.js";
import { QuotaError } from "./error.js";
import { about, commit, keepAlive, Report } from "./hold.js";
import { callsOf, type Ledger } from "./ledger.js";
import type { Admission, Body } from "./types.js";

const SETTLEMENT_PATIENCE_MS = 1000;
/** A stream that has lost its client may still report what it used. */
export const SECONDS_AFTER_A_HANG_UP = 2;
/** These are about the application's own key or setup, and no answer for its client. */
const OWN_FAULTS: string[] = ["unauthorized", "forbidden", "not_found", "unknown_operation"];

type Asked = Pick<Body<"admit">, "method" | "path" | "ip" | "forwarded_for">;

/** Who is calling. It may also name the `operation`, or what this request costs. */
export type Identity = Omit<Body<"admit">, keyof Asked | "terms">;
export type Identified = Identity | null | undefined | Promise<Identity | null | undefined>;

/** With `hold = true`, what a handler reports here is the cost. */
export class Quota extends Report {
  constructor(readonly admission: Admission) {
    super();
  }
}

export interface Redirect {
  /** The whole address that was asked for. */
  url: string;
  location: string | null | undefined;
}

export function isPreflight(method: string, header: (name: string) => unknown): boolean {
  return method === "OPTIONS" && Boolean(header("origin") && header("access-control-request-method"));
}

export function exempt(): Quota {
  return new Quota({ allowed: true, plan: null, reservation: null, headers: {} });
}

/** Answers the visit, or the refusal to pass on. */
export async function admit(ledger: Ledger, asked: Asked, identify: () => Identified) {
  let isIdentified = false;
  try {
    const identity = await identify();
    isIdentified = true;
    return new Visit(
      callsOf(ledger),
      await ledger.admit({ ...identity, ...asked, key: undefined, terms: true }),
    );
  } catch (error) {
    if (error instanceof QuotaError && !(isIdentified && OWN_FAULTS.includes(error.code))) return error;
    throw error;
  }
}

export class Visit {
  readonly quota: Quota;
  readonly #calls: Calls;
  readonly #stopKeepingAlive: (() => void) | null;
  /** A client that hangs up was `served`: that does not make the work free. */
  #ending: "served" | "free" | "failed" = "served";
  #settlement: Promise<void> | undefined;

  constructor(calls: Calls, admission: Admission) {
    this.quota = new Quota(admission);
    this.#calls = calls;
    this.#stopKeepingAlive = admission.reservation && keepAlive(calls, admission.reservation, this.quota);
  }

  /** Whether `end` may have a call to make. The client should not hear the end before that. */
  get hasToSettle(): boolean {
    const { reservation } = this.quota.admission;
    return reservation !== null && (reservation.state === "held" || this.#ending !== "served");
  }

  /** The limit headers, which do not count a debit that is about to be given back. */
  get headers(): Record<string, string> {
    const { terms, headers } = this.quota.admission;
    return terms && this.#isGivenBack ? terms.headers_if_given_back : headers;
  }

  answer(status: number, redirect?: Redirect): void {
    const { terms } = this.quota.admission;
    const isDetour = redirect && terms?.slash_redirects.includes(status) && onlyChangesSlashes(redirect);
    if (status >= 500) this.#ending = "failed";
    else if (isDetour || terms?.free_statuses.includes(status)) this.#ending = "free";
  }

  /** Settles, once. It never fails: after a second it goes on in the background, and logs what it cannot do. */
  end(): Promise<void> {
    this.#settlement ??= new Promise((resolve) => {
      this.#stopKeepingAlive?.();
      const timer = setTimeout(resolve, SETTLEMENT_PATIENCE_MS);
      void this.#calls.finishing(this.#settle()).then(() => {
        clearTimeout(timer);
        resolve();
      });
    });
    return this.#settlement;
  }

  async #settle(): Promise<void> {
    const { reservation } = this.quota.admission;
    if (!reservation) return;
    const { account, id } = reservation;
    try {
      if (this.#isGivenBack) {
        const reason = this.#ending === "failed" ? "The request failed." : "The answer was free.";
        await this.#calls.settle({ op: "refund", account, id, key: id, reason }, BACKGROUND_MS);
      } else if (reservation.state === "held") {
        await commit(this.#calls, reservation, this.quota, BACKGROUND_MS);
      }
    } catch (error) {
      const isLogged = error instanceof QuotaError && error.status >= 500;
      if (!isLogged) this.#calls.logger.error(`${about(reservation)} is not settled: ${error}`);
    }
  }

  /** Reported usage is charged, unless there is only a fixed cost to charge for work that failed. */
  get #isGivenBack(): boolean {
    if (this.#ending === "served") return false;
    const isHeld = this.quota.admission.reservation?.state === "held";
    return !this.quota.cost || (this.#ending === "failed" && !isHeld);
  }
}

function onlyChangesSlashes({ url, location }: Redirect): boolean {
  try {
    const [asked, target] = [new URL(url), new URL(location ?? "", url)];
    const [from, to] = [decodeURIComponent(asked.pathname), decodeURIComponent(target.pathname)];
    return (
      from !== to &&
      withoutSpareSlashes(from) === withoutSpareSlashes(to) &&
      decodeURIComponent(asked.search) === decodeURIComponent(target.search) &&
      asked.hostname === target.hostname
    );
  } catch {
    return false;
  }
}

function withoutSpareSlashes(path: string): string {
  return path.split("/").filter(Boolean).join("/");
}
