/** Middleware for handlers that take a `Request` and answer a `Response`, as in Next.js and Hono. */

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

export interface QuotaOptions<In extends Request, Rest extends unknown[]> {
  ledger: Ledger;
  /** The peer's address, which a `Request` lacks. Null counts as 127.0.0.1 for `trusted_proxies`. */
  ip(request: In, ...rest: Rest): string | null | undefined;
  /** Answers nothing for an anonymous caller. It may throw a `QuotaError` to refuse the request. */
  identify?(request: In, ...rest: Rest): Identified;
  /** Makes the response to a refusal, which then gets the limit headers. */
  onRefusal?(refusal: QuotaError, request: In): Response | Promise<Response>;
}

const quotas = new WeakMap<Request, Quota>();

/** Where a handler inside `withQuota` reports what its request cost. */
export function quotaOf(request: Request): Quota {
  const quota = quotas.get(request);
  if (!quota) throw new TypeError("quotaOf: this is not a request that withQuota passed on");
  return quota;
}

/** Asks the service before each request, and settles just before the response ends. */
export function withQuota<In extends Request, Rest extends unknown[]>(
  handler: (request: In, ...rest: Rest) => Response | Promise<Response>,
  { ledger, ip, identify, onRefusal = problemResponse }: NoInfer<QuotaOptions<In, Rest>>,
): (request: In, ...rest: Rest) => Promise<Response> {
  return async (request, ...rest) => {
    const { method, url, headers, signal } = request;
    if (isPreflight(method, (name) => headers.get(name))) {
      quotas.set(request, exempt());
      return handler(request, ...rest);
    }
    const peer = { ip: ip(request, ...rest) ?? null, forwarded_for: headers.get("x-forwarded-for") };
    const visit = await admit(ledger, { method, path: new URL(url).pathname, ...peer }, () =>
      identify?.(request, ...rest),
    );
    if (visit instanceof QuotaError) return withHeaders(await onRefusal(visit, request), visit.headers);

    quotas.set(request, visit.quota);
    try {
      const response = await handler(request, ...rest);
      visit.answer(response.status, { url, location: response.headers.get("location") });
      if (!visit.hasToSettle || !response.body || method === "HEAD") {
        await visit.end();
        return withHeaders(response, visit.headers);
      }
      return withHeaders(
        response,
        visit.headers,
        settlingBody(response.body, response.headers, visit, signal),
      );
    } catch (error) {
      if (!signal.aborted) visit.answer(500);
      await visit.end();
      throw error;
    }
  };
}

function problemResponse(refusal: QuotaError): Response {
  const headers = { "Content-Type": "application/problem+json" };
  return new Response(JSON.stringify(refusal), { status: refusal.status, headers });
}

/** A copy, since the headers of a redirect or of a fetched response cannot be changed. */
function withHeaders(response: Response, added: Record<string, string>, body = response.body): Response {
  if (response.status < 200) return response; // a WebSocket's handshake cannot be copied
  const copy = new Response(body, response);
  for (const [name, value] of Object.entries(added)) copy.headers.set(name, value);
  return copy;
}

/** The client's next request must find the units free, so it hears the end only after the settlement. */
function settlingBody(
  body: NonNullable<Response["body"]>,
  headers: Headers,
  visit: Visit,
  hungUp: AbortSignal,
) {
  const reader = body.getReader();
  let bytesLeft = Number(headers.get("content-length") ?? Infinity);
  const keptBack: Uint8Array<ArrayBuffer>[] = [];

  // A server need not read or cancel the body for a client that has gone.
  const endSoon = () => later(() => visit.end(), SECONDS_AFTER_A_HANG_UP);
  if (hungUp.aborted) endSoon();
  else hungUp.addEventListener("abort", endSoon, { once: true });

  return new ReadableStream<Uint8Array<ArrayBuffer>>({
    async pull(controller) {
      try {
        for (let read = await reader.read(); !read.done; read = await reader.read()) {
          bytesLeft -= read.value.length;
          if (bytesLeft > 0) return controller.enqueue(read.value);
          keptBack.push(read.value);
        }
      } catch (error) {
        await visit.end();
        throw error;
      }
      await visit.end();
      for (const chunk of keptBack) controller.enqueue(chunk);
      controller.close();
    },
    cancel: (reason) => reader.cancel(reason).finally(() => visit.end()),
  });
}
