/** Middleware for Express. */

import type { IncomingMessage, ServerResponse } from "node:http";
import { QuotaError } from "./error.js";
import { later } from "./hold.js";
import type { Ledger } from "./ledger.js";
import {
  admit,
  exempt,
  type Identified,
  isPreflight,
  type Quota,
  SECONDS_AFTER_A_HANG_UP,
  type Visit,
} from "./visit.js";

/** Only `res.end` shows that a handler is done, and one whose client has gone may never call it. */
const SECONDS_FOR_AN_UNHEARD_ANSWER = 300;

declare global {
  namespace Express {
    interface Request {
      quota: Quota;
    }
  }
}

export interface ExpressRequest extends IncomingMessage, Express.Request {
  method: string;
  baseUrl: string;
  path: string;
  originalUrl: string;
  get(name: string): string | undefined;
}

export interface QuotaOptions<In, Out> {
  ledger: Ledger;
  /** Answers nothing for an anonymous caller. It may throw a `QuotaError` to refuse the request. */
  identify?(request: In, response: Out): Identified;
  /** Sends the response to a refusal. The limit headers are already set. */
  onRefusal?(refusal: QuotaError, request: In, response: Out): unknown;
}

/** Asks the service before each request, and settles just before the response ends. */
export function quota<In extends ExpressRequest, Out extends ServerResponse>({
  ledger,
  identify,
  onRefusal = sendProblem,
}: QuotaOptions<In, Out>): (request: In, response: Out, next: (error?: unknown) => void) => void {
  async function letIn(request: In, response: Out): Promise<boolean> {
    if (isPreflight(request.method, (name) => request.get(name))) {
      request.quota = exempt();
      return true;
    }
    // A closed socket has no address, and would pass for a Unix one, which may be trusted.
    if (request.socket.destroyed) return false;
    const asked = {
      method: request.method,
      path: request.baseUrl + request.path,
      ip: request.socket.remoteAddress ?? null,
      forwarded_for: request.get("x-forwarded-for"),
    };
    const visit = await admit(ledger, asked, () => identify?.(request, response));
    if (visit instanceof QuotaError) {
      setHeaders(response, visit.headers);
      await onRefusal(visit, request, response);
      return false;
    }
    request.quota = visit.quota;
    relay(visit, request, response);
    return true;
  }
  return (request, response, next) => void letIn(request, response).then((isIn) => isIn && next(), next);
}

function sendProblem(refusal: QuotaError, _request: unknown, response: ServerResponse): void {
  response.statusCode = refusal.status;
  response.setHeader("Content-Type", "application/problem+json").end(JSON.stringify(refusal));
}

function setHeaders(response: ServerResponse, headers: Record<string, string>): void {
  for (const [name, value] of Object.entries(headers)) response.setHeader(name, value);
}

/** The client's next request must find the units free, so it hears the end only after the settlement. */
function relay(visit: Visit, request: ExpressRequest, response: ServerResponse): void {
  const { writeHead, write, end } = response;
  const url = `http://${request.get("host") ?? "host"}${request.originalUrl}`;
  const keptBack: unknown[][] = [];
  let bytesSent = 0;
  let hasHungUp = false;
  let timer: ReturnType<typeof setTimeout> | undefined;

  function settleIfLeftAlone(): void {
    clearTimeout(timer);
    const seconds = response.headersSent ? SECONDS_AFTER_A_HANG_UP : SECONDS_FOR_AN_UNHEARD_ANSWER;
    if (hasHungUp) timer = later(() => visit.end(), seconds);
  }

  function onClose(): void {
    hasHungUp = !response.writableEnded;
    settleIfLeftAlone();
  }

  setHeaders(response, visit.headers); // also makes `getHeader` see what is given to `writeHead`
  if (!visit.quota.admission.reservation) return;
  if (request.socket.destroyed) onClose();
  else response.once("close", onClose);

  response.writeHead = (status: number, ...rest: unknown[]) => {
    const given = Object.entries(rest.at(-1) ?? {}).find(([name]) => name.toLowerCase() === "location");
    visit.answer(status, { url, location: String(given?.[1] ?? response.getHeader("location") ?? "") });
    if (!response.headersSent) setHeaders(response, visit.headers);
    return Reflect.apply(writeHead, response, [status, ...rest]);
  };

  // A response of known length ends, for the client, with its last byte.
  response.write = (chunk: string | Uint8Array, ...rest: unknown[]) => {
    if (!response.headersSent) response.writeHead(response.statusCode);
    settleIfLeftAlone();
    const encoding = rest.find((each) => typeof each === "string") as BufferEncoding | undefined;
    bytesSent += Buffer.byteLength(chunk, encoding);
    if (!visit.hasToSettle || bytesSent < Number(response.getHeader("content-length") ?? Infinity)) {
      return Reflect.apply(write, response, [chunk, ...rest]);
    }
    keptBack.push([chunk, encoding]);
    const written = rest.find((each) => typeof each === "function");
    if (written) process.nextTick(written);
    return true;
  };

  response.end = (...last: unknown[]) => {
    if (!response.headersSent)
      visit.answer(response.statusCode, { url, location: `${response.getHeader("location")}` });
    if (!visit.hasToSettle) return Reflect.apply(end, response, last);
    // So that `headersSent` is true at once, as Express expects. Nothing reaches the client yet.
    if (!response.headersSent) response.writeHead(response.statusCode);
    visit
      .end()
      .then(() => {
        clearTimeout(timer);
        for (const chunk of keptBack.splice(0)) Reflect.apply(write, response, chunk);
        Reflect.apply(end, response, last);
      })
      .catch((error) => response.destroy(error));
    return response;
  };
}
