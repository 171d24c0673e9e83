// For remote_clients.py. Each line that it reads is the seconds of a round, and it answers with a line of JSON.
import { randomUUID } from "node:crypto";
import { createInterface } from "node:readline";
import { Ledger } from "../clients/typescript/dist/index.js";

const [url, apiKey, callers, members] = process.argv.slice(2);
const ledger = new Ledger({ url, apiKey });
const now = () => performance.now() / 1000;

async function caller(end, latencies) {
  for (let before = now(); before < end; before = now()) {
    const key = randomUUID();
    const member = `member-${Math.floor(Math.random() * members)}`;
    await ledger.reserve("acct-0", { resource: "tokens", amount: 4000, key, member });
    const reserved = now();
    await ledger.commit("acct-0", key, { amount: 1200 });
    latencies.push(reserved - before, now() - reserved);
  }
}

for await (const seconds of createInterface({ input: process.stdin })) {
  const start = now();
  const latencies = [];
  await Promise.all(Array.from({ length: Number(callers) }, () => caller(start + Number(seconds), latencies)));
  console.log(JSON.stringify({ latencies, seconds: now() - start }));
}
await ledger.close();
