/** Makes each call until it is answered, and takes back a debit that never was. */

import { Batcher } from "./batcher.js";
import { IdempotencyConflict, InvalidRequest, ReservationClosed } from "./generated/errors.js";
import { ROUTES } from "./generated/routes.js";
import { type Answer, checkText, Effort, type Options, Transport, toJson } from "./transport.js";
import type { Admission, Body, Keyed, Operation, Repeatable, Reservation, Result } from "./types.js";

const MAX_UNDOING = 1000;
/** For what nobody awaits: long enough to outlast a restart or a failover. */
export const BACKGROUND_MS = 300_000;

interface Call {
  op: "reserve" | "charge" | "commit" | "release" | "extend" | "refund";
  account: string;
  id?: string;
  key?: string;
  [field: string]: unknown;
}

type Ids = Record<string, string>;

export class Calls {
  readonly logger: NonNullable<Options["logger"]>;
  readonly #transport: Transport;
  readonly #batcher: Batcher;
  readonly #givesUp: boolean;
  readonly #unfinished = new Set<Promise<unknown>>();
  readonly #efforts = new Set<Effort>();
  #undoing = 0;
  #closesAt = Infinity;

  constructor(options: Options) {
    this.#transport = new Transport(options);
    this.#batcher = new Batcher(this.#transport);
    this.#givesUp = options.giveUp ?? true;
    this.logger = options.logger ?? console;
  }

  async route<Name extends Operation>(name: Name, ids: Ids, fields: object = {}): Promise<Result<Name>> {
    return (await this.#route(name, ids, fields, undefined, this.#effort())).body as Result<Name>;
  }

  async keyedRoute<Name extends Operation>(name: Name, ids: Ids, { key = "", ...fields }: Keyed<object>) {
    const effort = this.#effort();
    const { body, replayed } = await this.#route(name, ids, fields, key, effort);
    return { ...(body as object), replayed: replayed && !effort.inDoubt } as Repeatable<Result<Name>>;
  }

  async batched(call: Call, effort = this.#effort()): Promise<Reservation> {
    const json = toJson(call);
    const answer = await this.#insist(effort, () => this.#batcher.attempt(json, effort.msLeft));
    const reservation = answer.body as Reservation;
    const isOwnRepeat = effort.inDoubt && (call.op !== "reserve" || reservation.state === "held");
    return { ...reservation, replayed: answer.replayed && !isOwnRepeat };
  }

  debit(call: Keyed<Call>): Promise<Reservation> {
    const effort = this.#effort();
    return this.finishing(
      this.batched(call, effort).catch(async (error) => {
        if (this.#givesUp && effort.inDoubt && !isAnothersKey(error)) {
          await this.#giveUp(call.account, call.key, call);
        }
        throw error;
      }),
    );
  }

  /** One that stays unanswered is logged as well as thrown, with what it takes to make it by hand. */
  settle(call: Call, ms?: number): Promise<Reservation> {
    const effort = this.#effort(ms);
    return this.finishing(
      this.batched(call, effort).catch((error) => {
        const { metadata: _, ...figures } = call;
        if (error.status >= 500)
          this.logger.error(`quota-ledger: could not settle ${toJson(figures)}: ${error}`);
        throw error;
      }),
    );
  }

  /** With no `key`, nobody else could find an unanswered debit, so it is given back in the background. */
  async admit({ key, ...fields }: Body<"admit"> & { key?: string }): Promise<Admission> {
    const effort = this.#effort();
    const id = key ?? newKey();
    try {
      const { body, headers } = await this.#route("admit", {}, fields, id, effort);
      return { ...(body as Admission), headers };
    } catch (error) {
      if (key === undefined && fields.account && effort.inDoubt) this.#undo(fields.account, id);
      throw error;
    }
  }

  /** `close` waits for this. */
  finishing<T>(work: Promise<T>): Promise<T> {
    const forget = () => this.#unfinished.delete(work);
    this.#unfinished.add(work);
    work.then(forget, forget);
    return work;
  }

  async close(): Promise<void> {
    this.#closesAt = performance.now() + this.#transport.timeoutMs;
    for (const effort of this.#efforts) effort.deadline = Math.min(effort.deadline, this.#closesAt);
    while (this.#unfinished.size > 0) await Promise.allSettled(this.#unfinished);
    this.#closesAt = Infinity;
  }

  #effort(ms = this.#transport.timeoutMs): Effort {
    return new Effort(Math.min(ms, this.#closesAt - performance.now()));
  }

  #insist(effort: Effort, attempt: () => Promise<Answer>): Promise<Answer> {
    this.#efforts.add(effort);
    return effort.insist(attempt).finally(() => this.#efforts.delete(effort));
  }

  async #route(name: Operation, ids: Ids, fields: object, key: string | undefined, effort: Effort) {
    const { method, path } = ROUTES[name];
    const target = path.replace(/{(\w+)}/g, (_, id: string) => pathStep(id, ids[id]));
    const exchange =
      method === "POST" || method === "PUT"
        ? { method, target, key, body: toJson(fields) }
        : { method, target: target + queryOf(fields), key };
    return this.#insist(effort, () => this.#transport.attempt(exchange, effort.msLeft));
  }

  #undo(account: string, id: string): void {
    if (this.#undoing >= MAX_UNDOING) {
      this.#logLeftOver(account, id, `over ${MAX_UNDOING} debits wait to be given back`);
      return;
    }
    this.#undoing++;
    this.finishing(this.#giveUp(account, id, undefined, BACKGROUND_MS).finally(() => this.#undoing--));
  }

  /** A release ends a hold, or shuts out a debit that has yet to land. Only a charge refuses it. */
  async #giveUp(account: string, id: string, debit: Call | undefined, ms?: number): Promise<void> {
    const effort = this.#effort(ms);
    try {
      try {
        await this.batched({ op: "release", account, id }, effort);
      } catch (error) {
        if (!(error instanceof ReservationClosed) || debit?.op === "reserve") throw error;
        if (debit) await this.batched(debit, effort); // refused if the key is some other work's
        const key = `give-up:${await sha256(id)}`;
        await this.batched({ op: "refund", account, id, key }, effort);
      }
    } catch (error) {
      if (!isAnothersKey(error)) this.#logLeftOver(account, id, error);
    }
  }

  #logLeftOver(account: string, key: string, cause: unknown): void {
    this.logger.error(
      `quota-ledger: could not give up ${toJson({ account, key })}, which may be debited: ${cause}`,
    );
  }
}

function isAnothersKey(error: unknown): boolean {
  return error instanceof IdempotencyConflict || error instanceof ReservationClosed;
}

/** The time comes first, so that new keys share index pages. */
function newKey(): string {
  return Math.floor(Date.now() / 1000).toString(16) + hex(crypto.getRandomValues(new Uint8Array(8)));
}

async function sha256(text: string): Promise<string> {
  return hex(new Uint8Array(await crypto.subtle.digest("SHA-256", new TextEncoder().encode(text))));
}

function hex(bytes: Uint8Array): string {
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

function pathStep(name: string, id: unknown): string {
  // fetch would resolve the dots, and reach another route.
  if (typeof id !== "string" || /^\.{0,2}$/.test(id)) {
    throw new InvalidRequest(`${name}: must be text, and not empty, "." or ".."`);
  }
  return encodeURIComponent(checkText(name, id));
}

function queryOf(filters: object): string {
  const query = new URLSearchParams();
  for (const [name, given] of Object.entries(JSON.parse(toJson(filters)))) {
    for (const value of [given ?? []].flat()) query.append(name, String(value));
  }
  const text = query.toString();
  return text && `?${text}`;
}
