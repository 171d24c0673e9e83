import { Calls } from "./calls.js";
import { Hold, holding } from "./hold.js";
import type { Options } from "./transport.js";
import type { Admission, Body, Keyed, Query, Repeatable, Reservation, Result } from "./types.js";

/** For the middleware. */
export let callsOf: (ledger: Ledger) => Calls;

/** The REST API. Each call is retried, with the same key, until it is answered or its time is up. */
export class Ledger {
  readonly #calls: Calls;

  static {
    callsOf = (ledger) => ledger.#calls;
  }

  constructor(options: Options) {
    this.#calls = new Calls(options);
  }

  /**
   * Reserves while `work` runs, and commits `hold.used` or `hold.usage` however it ends.
   *
   * If neither was set, a return commits the whole amount, and a throw releases it or commits what `extend`
   * last reported. With `keepAlive`, the hold is extended meanwhile, for up to 24 hours. A key is charged
   * once, so give each attempt of a retried job its own.
   */
  async hold<T>(
    account: string,
    { keepAlive = false, ...request }: Keyed<Body<"reserve">> & { keepAlive?: boolean },
    work: (hold: Hold) => T | Promise<T>,
  ): Promise<T> {
    return holding(this.#calls, new Hold(await this.reserve(account, request)), keepAlive, work);
  }

  /** Holds an estimate. The key becomes the reservation's id. */
  reserve(account: string, request: Keyed<Body<"reserve">>): Promise<Reservation> {
    return this.#calls.debit({ ...request, op: "reserve", account });
  }

  /** Reserves and commits at once. */
  charge(account: string, request: Keyed<Body<"charge">>): Promise<Reservation> {
    return this.#calls.debit({ ...request, op: "charge", account });
  }

  /** Reports the real cost, by default all that was reserved, and returns the rest. */
  commit(account: string, id: string, request: Body<"commit"> = {}): Promise<Reservation> {
    return this.#calls.settle({ ...request, op: "commit", account, id });
  }

  release(account: string, id: string): Promise<Reservation> {
    return this.#calls.settle({ op: "release", account, id });
  }

  extend(account: string, id: string, request: Body<"extend">): Promise<Reservation> {
    return this.#calls.batched({ ...request, op: "extend", account, id });
  }

  /** With no amount, all that is still charged. */
  refund(account: string, id: string, request: Keyed<Body<"refund">>): Promise<Reservation> {
    return this.#calls.settle({ ...request, op: "refund", account, id });
  }

  /** The rate limits, then the budget. A refusal is thrown, with its limit headers. */
  admit(request: Body<"admit"> & { key?: string }): Promise<Admission> {
    return this.#calls.admit(request);
  }

  /** Clears a rule's counter, cooldown and ban for an address, account, `account/member` or subject. */
  async clearRateLimit(rule: string, value: string): Promise<void> {
    await this.#calls.route("clear_rate_limit", { rule, value });
  }

  /** The key becomes the grant's id. */
  grant(account: string, request: Keyed<Body<"grant">>): Promise<Repeatable<Result<"grant">>> {
    return this.#calls.keyedRoute("grant", { account }, request);
  }

  adjust(account: string, request: Keyed<Body<"adjust">>): Promise<Repeatable<Result<"adjust">>> {
    return this.#calls.keyedRoute("adjust", { account }, request);
  }

  revoke(account: string, id: string): Promise<Result<"revoke">> {
    return this.#calls.route("revoke", { account, id });
  }

  getReservation(account: string, id: string): Promise<Result<"get_reservation">> {
    return this.#calls.route("get_reservation", { account, id });
  }

  listReservations(
    account: string,
    query: Query<"list_reservations"> = {},
  ): Promise<Result<"list_reservations">> {
    return this.#calls.route("list_reservations", { account }, query);
  }

  balance(
    account: string,
    resource: string,
    query: Query<"get_balance"> = {},
  ): Promise<Result<"get_balance">> {
    return this.#calls.route("get_balance", { account, resource }, query);
  }

  balances(account: string, query: Query<"list_balances"> = {}): Promise<Result<"list_balances">> {
    return this.#calls.route("list_balances", { account }, query);
  }

  listGrants(account: string, query: Query<"list_grants"> = {}): Promise<Result<"list_grants">> {
    return this.#calls.route("list_grants", { account }, query);
  }

  listEntries(account: string, query: Query<"list_entries"> = {}): Promise<Result<"list_entries">> {
    return this.#calls.route("list_entries", { account }, query);
  }

  statement(account: string, query: Query<"get_statement">): Promise<Result<"get_statement">> {
    return this.#calls.route("get_statement", { account }, query);
  }

  setCap(account: string, id: string, request: Body<"set_cap">): Promise<Result<"set_cap">> {
    return this.#calls.route("set_cap", { account, id }, request);
  }

  deleteCap(account: string, id: string): Promise<Result<"delete_cap">> {
    return this.#calls.route("delete_cap", { account, id });
  }

  listCaps(account: string, query: Query<"list_caps"> = {}): Promise<Result<"list_caps">> {
    return this.#calls.route("list_caps", { account }, query);
  }

  setItem(
    account: string,
    resource: string,
    id: string,
    request: Body<"set_item"> = {},
  ): Promise<Result<"set_item">> {
    return this.#calls.route("set_item", { account, resource, id }, request);
  }

  deleteItem(account: string, resource: string, id: string): Promise<Result<"delete_item">> {
    return this.#calls.route("delete_item", { account, resource, id });
  }

  listItems(
    account: string,
    resource: string,
    query: Query<"list_items"> = {},
  ): Promise<Result<"list_items">> {
    return this.#calls.route("list_items", { account, resource }, query);
  }

  getAccount(account: string): Promise<Result<"get_account">> {
    return this.#calls.route("get_account", { account });
  }

  setAccount(account: string, request: Body<"set_account"> = {}): Promise<Result<"set_account">> {
    return this.#calls.route("set_account", { account }, request);
  }

  /** Closes the account at once, and has all that is stored of it erased. This cannot be undone. */
  eraseAccount(account: string): Promise<Result<"erase_account">> {
    return this.#calls.route("erase_account", { account });
  }

  listAccounts(query: Query<"list_accounts"> = {}): Promise<Result<"list_accounts">> {
    return this.#calls.route("list_accounts", {}, query);
  }

  listPlanChanges(
    account: string,
    query: Query<"list_plan_changes"> = {},
  ): Promise<Result<"list_plan_changes">> {
    return this.#calls.route("list_plan_changes", { account }, query);
  }

  features(account: string): Promise<Result<"get_features">> {
    return this.#calls.route("get_features", { account });
  }

  plans(): Promise<Result<"list_plans">> {
    return this.#calls.route("list_plans", {});
  }

  listRefusals(query: Query<"list_refusals"> = {}): Promise<Result<"list_refusals">> {
    return this.#calls.route("list_refusals", {}, query);
  }

  usage(query: Query<"get_usage"> = {}): Promise<Result<"get_usage">> {
    return this.#calls.route("get_usage", {}, query);
  }

  setTestClock(request: Body<"set_test_clock">): Promise<Result<"set_test_clock">> {
    return this.#calls.route("set_test_clock", {}, request);
  }

  /** Waits for the settlements under way, for one more timeout at most. Any that fail are logged. */
  close(): Promise<void> {
    return this.#calls.close();
  }
}
