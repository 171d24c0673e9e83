import type { components, operations, webhooks } from "./generated/schema.js";

export type Schemas = components["schemas"];
export type Operation = keyof operations;

type Json<T> = T extends { content: { "application/json": infer Content } } ? Content : never;
type Responses<Name extends Operation> = operations[Name]["responses"];

/** An operation's body, its query, and what it answers with. */
export type Body<Name extends Operation> = Json<NonNullable<operations[Name]["requestBody"]>>;
export type Query<Name extends Operation> = NonNullable<operations[Name]["parameters"]["query"]>;
export type Result<Name extends Operation> = Json<Responses<Name>[keyof Responses<Name> & (200 | 201 | 202)]>;

/** `key` names the piece of work, so that a repeat changes nothing. */
export type Keyed<Fields> = Fields & { key: string };
/** `replayed`: an earlier call had done this already. */
export type Repeatable<Fields> = Fields & { replayed: boolean };

export type Account = Schemas["Account"];
export type Balance = Schemas["Balance"];
export type Entry = Schemas["Entry"];
export type Grant = Schemas["Grant"];
export type Reservation = Repeatable<Schemas["Reservation"]>;
export type Statement = Schemas["Statement"];
/** `headers` are the limit headers, to pass on to your own client. */
export type Admission = Schemas["Admission"] & { headers: Record<string, string> };
/** What the service posts to its `EVENTS_URL`. */
export type LedgerEvent = Json<webhooks[keyof webhooks]["post"]["requestBody"]>;
