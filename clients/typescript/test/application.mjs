// The application of tests/ledger/gate/adapters/applications.py, which says what its handler does.
// `node application.mjs express` or `fetch` prints its address, and serves until it is ended.

import { once } from "node:events";
import { buffer } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { serve } from "@hono/node-server";
import express from "express";
import { Hono } from "hono";
import { appendTrailingSlash } from "hono/trailing-slash";
import { quota } from "../dist/express.js";
import { Ledger, quotaOf, Unauthorized, withQuota } from "../dist/index.js";

const { QUOTA_LEDGER_URL: url, QUOTA_LEDGER_API_KEY: apiKey, SECRET } = process.env;
const ledger = new Ledger({ url, apiKey, timeoutSeconds: 60 });

function identify(header) {
  if (header("X-Account") === "refuse") throw new Unauthorized("Who?");
  if (header("X-Internal-Secret") === SECRET) return { skip_rate_limits: ["once"] };
  return header("X-Account") ? { account: header("X-Account") } : null;
}

async function work(quota, query) {
  await sleep(1000 * Number(query.sleep ?? 0));
  if ("used" in query) quota.used += Number(query.used);
  if ("usage" in query) quota.usage = JSON.parse(query.usage);
  if ("rate" in query) quota.rate = query.rate;
  if ("raise" in query) throw new Error("as the query says");
}

function head(query, header) {
  const headers = header("X-Location") ? { Location: header("X-Location") } : {};
  return { status: Number(query.status ?? header("X-Status") ?? 200), headers };
}

async function* chunks(quota, query) {
  for (let count = 0; count < Number(query.stream); count++) {
    quota.used += 3;
    yield new TextEncoder().encode("data\n");
    await sleep(1000 * Number(query.pause ?? 0));
  }
  if ("break" in query) throw new Error("as the query says");
}

const servers = {
  express() {
    const app = express().enable("strict routing");
    app.use(quota({ ledger, identify: (request) => identify((name) => request.get(name)) }));
    // Express has no such redirect for routes. This is the one of `express.static`.
    app.all("/slashed/:name", (request, response) =>
      response.redirect(301, request.originalUrl.replace(/\?|$/, "/$&")),
    );
    app.all(["/slashed/:name/", "/:name"], async (request, response) => {
      await work(request.quota, request.query);
      if ("stream" in request.query) return pipeline(chunks(request.quota, request.query), response);
      const { status, headers } = head(request.query, (name) => request.get(name));
      const body = request.method === "POST" ? await buffer(request) : "";
      response.status(status).set(headers).send(body);
    });
    return app.listen(0, "127.0.0.1");
  },

  fetch() {
    const app = new Hono().use("/slashed/*", appendTrailingSlash());
    app.on("ALL", ["/slashed/:name/", "/:name"], async ({ req: request }) => {
      const [quota, query] = [quotaOf(request.raw), request.query()];
      await work(quota, query);
      if ("stream" in query) return new Response(ReadableStream.from(chunks(quota, query)));
      const body = request.method === "POST" ? await request.arrayBuffer() : null;
      const options = head(query, (name) => request.header(name));
      return new Response(body, options);
    });
    const fetch = withQuota(app.fetch, {
      ledger,
      ip: (_request, { incoming }) => incoming.socket.remoteAddress,
      identify: (request) => identify((name) => request.headers.get(name)),
    });
    return serve({ fetch, hostname: "127.0.0.1", port: 0 });
  },
};

const server = servers[process.argv[2]]();
await once(server, "listening");
console.log(`http://127.0.0.1:${server.address().port}`);
