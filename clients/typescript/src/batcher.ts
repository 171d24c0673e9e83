/** Joins concurrent calls into `POST /v1/batch`. A call waits only while every lane is busy. */

import { BodyTooLarge, Unavailable } from "./generated/errors.js";
import { type Answer, failure, Setback, type Transport } from "./transport.js";

const LANES = 4;
const MIN_SPLIT = 32;
const MAX_CALLS = 1000;
const MAX_BYTES = 1_000_000; // proxies commonly stop at 1 MiB

interface Waiting {
  json: string;
  bytes: number;
  resolve(answer: Answer): void;
  reject(error: unknown): void;
}

interface Result {
  status: number;
  replayed: boolean;
  body: unknown;
}

export class Batcher {
  readonly #transport: Transport;
  readonly #queue = new Set<Waiting>();
  #busyLanes = 0;
  #callsInFlight = 0;

  constructor(transport: Transport) {
    this.#transport = transport;
  }

  /** One attempt at one call. */
  attempt(json: string, msLeft: number): Promise<Answer> {
    const bytes = new TextEncoder().encode(json).length + 1;
    if (bytes > MAX_BYTES) throw new BodyTooLarge(`A call may be at most ${MAX_BYTES} bytes.`);
    let timer: ReturnType<typeof setTimeout>;
    return new Promise<Answer>((resolve, reject) => {
      const call = { json, bytes, resolve, reject };
      timer = setTimeout(() => {
        const wasSent = !this.#queue.delete(call);
        reject(new Setback(new Unavailable("The ledger did not answer in time."), wasSent));
      }, msLeft);
      if (this.#queue.size === 0) queueMicrotask(() => this.#dispatch());
      this.#queue.add(call);
    }).finally(() => clearTimeout(timer));
  }

  #dispatch(): void {
    // Half at a time: the service works on one half while this process hands out the other.
    const half = Math.ceil((this.#queue.size + this.#callsInFlight) / 2);
    const room = Math.min(Math.max(half, MIN_SPLIT), MAX_CALLS);
    while (this.#queue.size > 0 && this.#busyLanes < LANES) {
      const calls = this.#take(room);
      this.#busyLanes++;
      this.#callsInFlight += calls.length;
      void this.#send(calls).finally(() => {
        this.#busyLanes--;
        this.#callsInFlight -= calls.length;
        this.#dispatch();
      });
    }
  }

  #take(room: number): Waiting[] {
    const calls: Waiting[] = [];
    let bytes = 0;
    for (const call of this.#queue) {
      bytes += call.bytes;
      if (calls.length === room || bytes > MAX_BYTES) break;
      this.#queue.delete(call);
      calls.push(call);
    }
    return calls;
  }

  async #send(calls: Waiting[]): Promise<void> {
    try {
      const body = `{"calls":[${calls.map((call) => call.json).join(",")}]}`;
      const answer = await this.#transport.attempt({ method: "POST", target: "/v1/batch", body });
      const { results } = answer.body as { results?: Result[] };
      if (results?.length !== calls.length) throw failure(200, undefined);
      for (const [index, { status, replayed, body }] of results.entries()) {
        if (status < 300) calls[index]?.resolve({ body, replayed, headers: {} });
        else calls[index]?.reject(failure(status, body));
      }
    } catch (error) {
      for (const call of calls) call.reject(error);
    }
  }
}
