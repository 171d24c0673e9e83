// For replay_remote.py, which sends the calls as JSON: each has a key, an amount to hold, and what it used.
import { json } from "node:stream/consumers";
import { Ledger } from "../clients/typescript/dist/index.js";

const [url, apiKey, account, callers] = process.argv.slice(2);
const ledger = new Ledger({ url, apiKey });
const calls = (await json(process.stdin)).values();

async function caller() {
  for (const { key, amount, used } of calls) {
    await ledger.hold(account, { resource: "tokens", amount, key }, (hold) => {
      hold.used = used;
    });
  }
}

await Promise.all(Array.from({ length: Number(callers) }, caller));
await ledger.close();
