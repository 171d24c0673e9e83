// Run by tests/typescript/test_package.py, which starts the service.

import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import express from "express";
import { quota } from "../dist/express.js";
import { BudgetExhausted, InvalidRequest, Ledger, quotaOf, Unavailable, withQuota } from "../dist/index.js";

const options = { url: process.env.QUOTA_LEDGER_URL, apiKey: process.env.QUOTA_LEDGER_API_KEY };
const ledger = new Ledger({ ...options, timeoutSeconds: 60, logger: { warn() {}, error() {} } });
const job = { resource: "tokens", amount: 100, key: "job" };
const spent = async (account) => 10_000 - (await ledger.balance(account, "tokens")).available;

/** A client that loses the replies to the requests that `drops` picks. */
function losing(drops, more) {
  const lossy = async (url, init) => {
    const response = await fetch(url, init);
    if (drops(init.body)) throw new TypeError("fetch failed");
    return response;
  };
  return new Ledger({ ...options, fetch: lossy, ...more });
}

test("concurrent calls share a batch, whose lost reply charges once", async () => {
  let requests = 0;
  const client = losing(() => ++requests === 1, { timeoutSeconds: 60 });
  await Promise.all(["a", "b", "c"].map((key) => client.charge("lossy", { ...job, key })));
  assert.equal(await spent("lossy"), 300);
  assert.ok(requests <= 4);
  requests = 10;
  await Promise.all(["d", "e", "f"].map((key) => client.charge("lossy", { ...job, key })));
  assert.equal(requests, 11);
});

test("an unanswered charge is refunded on giving up", async () => {
  let isGivingUp = false;
  const drops = (body) => {
    isGivingUp ||= body.includes('"release"');
    return !isGivingUp;
  };
  await assert.rejects(losing(drops, { timeoutSeconds: 5 }).charge("gone", job), Unavailable);
  assert.equal((await ledger.getReservation("gone", "job")).refunded, 100);
});

for (const [giveUp, state] of [
  [true, "released"],
  [false, "held"],
]) {
  test(`with giveUp ${giveUp}, an unanswered reserve is ${state}`, async () => {
    const client = losing((body) => body.includes('"reserve"'), { timeoutSeconds: 5, giveUp });
    await assert.rejects(client.reserve(state, job), Unavailable);
    assert.equal((await ledger.getReservation(state, "job")).state, state);
  });
}

test("an unanswered commit is thrown and logged", async () => {
  const lines = [];
  const client = losing(() => true, { timeoutSeconds: 0.3, logger: { error: (line) => lines.push(line) } });
  await assert.rejects(client.commit("lost", "job", { amount: 7 }), Unavailable);
  assert.match(lines.join(), /"amount":7.*"account":"lost","id":"job"/);
});

test("refusals are typed, and keys and ids stay text", async () => {
  await assert.rejects(ledger.charge("poor", { ...job, amount: 10_001 }), BudgetExhausted);
  await assert.rejects(ledger.commit("poor", "job", { amount: Number.NaN }), InvalidRequest);
  await assert.rejects(ledger.deleteCap("poor", ".."), InvalidRequest);
  assert.equal((await ledger.grant("José ?#", { ...job, key: " ключ" })).id, " ключ");
  assert.equal((await ledger.listGrants("José ?#", { limit: 1 })).items.length, 1);
});

for (const [account, work, cost] of [
  ["silent", () => {}, 100],
  ["used", (hold) => Object.assign(hold, { used: 30 }), 30],
  ["thrown", () => assert.fail(), 0],
  ["both", (hold) => assert.fail(String(Object.assign(hold, { used: 30 }))), 30],
  ["unpriced", (hold) => Object.assign(hold, { rate: "none", usage: { input: 1 } }), 100],
]) {
  test(`hold: ${account}`, async () => {
    await ledger.hold(account, job, work).catch((error) => assert.ok(error instanceof assert.AssertionError));
    assert.equal(await spent(account), cost);
  });
}

test("keepAlive records the cost so far", { timeout: 60_000 }, async () => {
  await ledger.hold("alive", { ...job, hold_seconds: 6, keepAlive: true }, async (hold) => {
    hold.used = 5;
    while ((await ledger.getReservation("alive", "job")).used_so_far !== 5) await sleep(200);
  });
});

// The middleware's other cases are in tests/ledger/gate/adapters/test_every_adapter.py.
const servers = {
  async express(context, account) {
    const app = express().use(quota({ ledger, identify: () => ({ account }) }), async (request, response) => {
      response.set("Content-Length", 2).write("ok");
      await sleep(100);
      request.quota.used = 9;
      response.end();
    });
    const server = app.listen(0, "127.0.0.1");
    context.after(() => server.close());
    await once(server, "listening");
    return fetch(`http://127.0.0.1:${server.address().port}/answer`);
  },
  fetch(_context, account) {
    const handler = (request) => {
      quotaOf(request).used = 9;
      return new Response("ok", { headers: { "Content-Length": 2 } });
    };
    const gated = withQuota(handler, { ledger, ip: () => null, identify: () => ({ account }) });
    return gated(new Request("http://app.test/answer"));
  },
};

for (const [kind, ask] of Object.entries(servers)) {
  test(`${kind}: the last byte of a known length waits for the settlement`, async (context) => {
    const { value } = await (await ask(context, kind)).body.getReader().read();
    assert.deepEqual([value.length, await spent(kind)], [2, 9]);
  });
}
