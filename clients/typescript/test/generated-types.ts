// What the generated types must allow and forbid. `tsc` checks this file, and nothing runs it.

import type { operations } from "../src/generated/schema.js";
import type { Body, LedgerEvent, Query, Result, Schemas } from "../src/types.js";

type Answers<Name extends keyof operations> = operations[Name]["responses"];

export const fieldsWithDefaultsAreOptional: [Body<"set_item">, Body<"admit">, Query<"list_entries">] = [
  {},
  { ip: null },
  {},
];
// @ts-expect-error: a reserve names its resource
export const othersAreNot: Body<"reserve"> = { amount: 1 };

export function answers(reservation: Result<"reserve">) {
  const alwaysThere: number = reservation.committed;
  // @ts-expect-error: left out while it is empty
  const sometimesThere: object = reservation.tags;
  // @ts-expect-error: null if the budget is unlimited
  const sometimesNull: number = reservation.available;
  return [alwaysThere, sometimesThere, sometimesNull];
}

export const code: Schemas["Problem"]["code"] = "budget_exhausted";
// @ts-expect-error: not one of the codes
export const mistypedCode: Schemas["Problem"]["code"] = "budget_exhuasted";

export function headers(refused: Answers<"admit">[429]["headers"], made: Answers<"charge">[201]["headers"]) {
  return [refused["Retry-After"], refused["X-RateLimit-Remaining"], made["Idempotent-Replayed"]] satisfies (
    | string
    | undefined
  )[];
}

export function eventsAreToldApartByType(event: LedgerEvent): number {
  if (event.type === "balance.low") return event.data.remaining;
  // @ts-expect-error: only some kinds have it
  return event.data.remaining;
}
