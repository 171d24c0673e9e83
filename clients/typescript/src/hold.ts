/** Work that runs under a reservation: what it reports, keeping it alive, and settling it. */

import type { Calls } from "./calls.js";
import {
  AmountTooLarge,
  BodyTooLarge,
  InvalidRequest,
  ReservationClosed,
  Unavailable,
  UnknownRate,
} from "./generated/errors.js";
import type { Reservation, Schemas } from "./types.js";

const LONGEST_SECONDS = 24 * 3600; // work that hangs must not keep its hold for ever
const RENEWALS_PER_LENGTH = 3; // so that one may fail
const LONGEST_RETRY_SECONDS = 5;

type Amounts = Record<string, number>;
type Held = Schemas["Reservation"];

/** The cost of work that is under way. A bad value is refused where it is set. */
export class Report {
  #used: number | undefined;
  #usage: Amounts = {};
  #also: Amounts = {};
  /** The rate that prices `usage`, if it is not the reserved one: a model that was fallen back on. */
  rate: string | undefined;

  /** The real cost so far. Once it has been set, any ending commits it. */
  get used(): number {
    return this.#used ?? 0;
  }

  set used(amount: number) {
    this.#used = checked("used", amount);
    this.#usage = {};
  }

  /** In place of `used`: the quantities so far, by unit, which the reservation's rate prices. */
  get usage(): Amounts {
    return this.#usage;
  }

  set usage(quantities: Amounts) {
    this.#usage = allChecked("usage", quantities);
    this.#used = undefined;
  }

  /** What a commit charges of the further resources. One that is left out costs what was reserved. */
  get also(): Amounts {
    return this.#also;
  }

  set also(amounts: Amounts) {
    this.#also = allChecked("also", amounts);
  }

  /** What was reported, if anything. */
  get cost(): { usage?: Amounts; amount?: number } | undefined {
    if (Object.keys(this.#usage).length > 0) return { usage: { ...this.#usage } };
    return this.#used === undefined ? undefined : { amount: this.#used };
  }
}

export class Hold extends Report {
  /** @param reservation As reserved, and once the work has ended, as settled. */
  constructor(public reservation: Reservation) {
    super();
  }
}

export async function holding<T>(
  calls: Calls,
  hold: Hold,
  keepsAlive: boolean,
  work: (hold: Hold) => T | Promise<T>,
): Promise<T> {
  const stop = keepsAlive ? keepAlive(calls, hold.reservation, hold) : undefined;
  const end = async (failed: boolean) => {
    stop?.();
    hold.reservation = await calls.finishing(settle(calls, hold, failed));
  };
  let result: T;
  try {
    result = await work(hold);
  } catch (error) {
    // A settlement that fails must not hide why the work failed.
    await end(true).catch((cause) =>
      calls.logger.error(`${about(hold.reservation)} is not settled: ${cause}`),
    );
    throw error;
  }
  await end(false);
  return result;
}

async function settle(calls: Calls, hold: Hold, failed: boolean): Promise<Reservation> {
  const reserved = hold.reservation;
  let refusal: ReservationClosed | undefined;
  try {
    if (reserved.state === "held") {
      return await (failed && !hold.cost ? abandon(calls, reserved) : commit(calls, reserved, hold));
    }
  } catch (error) {
    if (!(error instanceof ReservationClosed)) throw error;
    refusal = error;
  }
  const closed = await read(calls, reserved);
  if (hold.cost) {
    calls.logger.warn(
      `${about(closed)} was already ${closed.state}, so ${JSON.stringify(hold.cost)} is not charged. ` +
        "Give each attempt a key of its own.",
    );
  }
  if (refusal && closed.state !== "committed") throw refusal;
  return { ...closed, replayed: false }; // other work with this key has paid, whatever this used
}

/** For work that failed before it reported any cost. */
async function abandon(calls: Calls, reserved: Reservation): Promise<Reservation> {
  if (reserved.replayed) return reserved; // whoever made the hold may still be at work
  const { account, id } = reserved;
  const { used_so_far: amount, usage } = await read(calls, reserved);
  if (amount === undefined || amount === null) return calls.settle({ op: "release", account, id });
  // As a crash would be charged. The quantities are `extend`'s only if they are not the reserve's.
  const cost = JSON.stringify(usage) === JSON.stringify(reserved.usage) ? { amount } : { usage };
  return calls.settle({ op: "commit", account, id, ...cost });
}

function read(calls: Calls, { account, id }: Held): Promise<Held> {
  return calls.route("get_reservation", { account, id });
}

export function commit(calls: Calls, held: Held, report: Report, ms?: number): Promise<Reservation> {
  const whole = { op: "commit", account: held.account, id: held.id } as const;
  const also = Object.keys(report.also).length > 0 ? report.also : undefined;
  return calls.settle({ ...whole, ...report.cost, rate: report.rate, also }, ms).catch((error) => {
    passOverBadReport(calls, held, error, "the reserved amount is committed");
    return calls.settle(whole, ms);
  });
}

/** Extends the hold, with the cost so far, until the function that it returns is called. */
export function keepAlive(calls: Calls, held: Held & { replayed?: boolean }, report: Report): () => void {
  if (held.state !== "held" || !held.expires_at) return () => {};
  const length = Math.max((Date.parse(held.expires_at) - Date.parse(held.created_at)) / 1000, 1);
  const lastExpiry = performance.now() / 1000 + LONGEST_SECONDS;
  let timer: ReturnType<typeof setTimeout> | undefined;
  let isStopped = false;

  async function renew(): Promise<void> {
    const secondsLeft = lastExpiry - performance.now() / 1000;
    if (secondsLeft <= 0)
      return calls.logger.warn(`${about(held)} was kept alive for 24 hours, and now expires`);
    const hold_seconds = Math.ceil(Math.min(length, secondsLeft));
    const bare = { op: "extend", account: held.account, id: held.id, hold_seconds } as const;
    let pause = length / RENEWALS_PER_LENGTH;
    try {
      await calls
        .batched({ ...bare, used: report.cost?.amount, usage: report.cost?.usage })
        .catch((error) => {
          passOverBadReport(calls, held, error, "it is extended without it");
          return calls.batched(bare);
        });
    } catch (error) {
      if (error instanceof ReservationClosed) return; // the work has settled it, or will find out
      calls.logger.warn(`${about(held)} could not be kept alive: ${error}`);
      if (error instanceof Unavailable) pause = Math.min(pause / 2, LONGEST_RETRY_SECONDS);
    }
    if (!isStopped) timer = later(renew, pause);
  }

  // If an earlier call made the hold, it may be about to expire.
  if (held.replayed) timer = later(renew, 0);
  else if (length < LONGEST_SECONDS) timer = later(renew, length / RENEWALS_PER_LENGTH);
  return () => {
    isStopped = true;
    clearTimeout(timer);
  };
}

/** A timer that does not keep the process running. */
export function later(action: () => unknown, seconds: number): ReturnType<typeof setTimeout> {
  const timer = setTimeout(action, 1000 * seconds);
  (timer as { unref?(): void }).unref?.(); // a browser's timer is a number
  return timer;
}

export function about({ account, id }: Held): string {
  return `quota-ledger: reservation ${JSON.stringify(id)} of ${JSON.stringify(account)}`;
}

/** Work whose report is refused must not go free. Any other error is thrown again. */
function passOverBadReport(calls: Calls, held: Held, error: unknown, instead: string): void {
  if (![UnknownRate, InvalidRequest, AmountTooLarge, BodyTooLarge].some((kind) => error instanceof kind))
    throw error;
  calls.logger.error(`${about(held)}: what was reported was refused (${error}), so ${instead}`);
}

function checked(name: string, amount: number): number {
  if (Number.isSafeInteger(amount) && amount >= 0) return amount;
  throw new InvalidRequest(`${name}: must be a whole number from 0 to 2^53 - 1, not ${amount}`);
}

function allChecked(name: string, amounts: Amounts): Amounts {
  return Object.fromEntries(
    Object.entries(amounts).map(([unit, n]) => [unit, checked(`${name}.${unit}`, n)]),
  );
}
