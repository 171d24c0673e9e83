// Drives the examples of docs/typescript.md, in the folder where they were compiled.

import { once } from "node:events";
import "./job.js";
import { app } from "./express-app.js";
import hono from "./hono-app.js";

const server = app.listen(0, "127.0.0.1");
await once(server, "listening");
const url = `http://127.0.0.1:${server.address().port}/answer`;
const as = (account) => ({ method: "POST", headers: { "X-Account": account } });
await (await fetch(url, as("globex"))).json();
await (await hono.fetch(new Request(url, as("hooli")))).json();
server.close();
