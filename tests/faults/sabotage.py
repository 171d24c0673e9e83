"""Ways to break the ledger on purpose, to show that the checker can fail.

Most change rows as these are written, or replace a function whole, so none depends on a function's text.
As a program, this file is `quota-ledger` with some of its Python replaced.
"""

import asyncio
import sys

import psycopg

_NO_DURABILITY = """
ALTER DATABASE postgres SET synchronous_commit = {};
CREATE OR REPLACE FUNCTION quota.make_durable() RETURNS boolean LANGUAGE sql AS 'SELECT true';
"""


def on_write(table, statement, when="true"):
    """Runs the statement on each new row."""
    name = f"sabotage_{abs(hash((table, statement, when)))}"
    return f"""
        CREATE FUNCTION public.{name}() RETURNS trigger LANGUAGE plpgsql
            AS $$ BEGIN {statement}; RETURN NEW; END $$;
        CREATE TRIGGER {name} BEFORE INSERT ON quota.{table}
            FOR EACH ROW WHEN ({when}) EXECUTE FUNCTION public.{name}();
    """


def in_terms(change, resource="tokens"):
    """Only the policy in force is changed, so leave out the fault `new_policy`."""
    return f"UPDATE quota.terms SET {change} WHERE resource = '{resource}'"


def without_caps(condition):
    return in_terms(f"caps = ARRAY(SELECT cap FROM unnest(caps) cap WHERE NOT ({condition}))")


IN_THE_DATABASE = {
    "idempotency": on_write("keys", "RETURN NULL")
    + on_write("reservations", "RETURN NULL", when="NEW.state = 'committed'"),
    "durability": _NO_DURABILITY.format("off"),
    "standby": _NO_DURABILITY.format("local"),
    "prices": "UPDATE quota.rates SET above_tokens = NULL",
    "also": in_terms("allowance = 1000000", resource="requests"),
    "tag_caps": without_caps("tag IN ('team', 'rate')"),
    "own_caps": on_write("caps", "NEW.size := 1000000"),
    "windows": on_write(
        "counters", "NEW.ends_at := NEW.starts_at + interval '0.2 s'", when="quota.is_window(NEW.per)"
    ),
    "stock": in_terms("allowance = 1000000", resource="projects"),
    "features": "UPDATE quota.plans SET features = '{exports}'",
    "low_balance": on_write("low_balances", "RETURN NULL"),
    "priority": on_write("counters", "NEW.priority := NULL"),
    "bonus": on_write("counters", "NEW.ends_at := 'infinity'", when="NEW.kind = 'bonus'"),
    "rollover": in_terms("rollover_max = 1"),
    "seats": on_write("addon_sources", "NEW.quantity := NEW.quantity + 1"),
    "refusals": in_terms("concurrency = 1"),
    "webhook_order": on_write("latest_changes", "NEW.as_of := clock_timestamp()"),
    "webhooks": on_write("plan_sources", "RETURN NULL"),
    "pruning": on_write("entries", "NEW.usage := NULL", when="NEW.kind = 'checkpoint'"),
    "expiry": on_write("reservations", "NEW.expires_at := NEW.expires_at + interval '1 day'"),
    # This one runs under traffic, with which it could deadlock if it locked the rows one by one.
    "migration": "LOCK quota.counters IN EXCLUSIVE MODE;"
    "UPDATE quota.counters SET size = size + 1, used = used + 1 WHERE kind = 'cap'",
}


def _reverse_the_answers(batch):
    to_json = batch.to_json
    batch.to_json = lambda answer: to_json({"results": answer["results"][::-1]})


def _hold_back_the_reserves(batch):
    result = batch._result

    async def later(service, call):
        await asyncio.sleep(0.01 if call["op"] == "reserve" else 0)
        return await result(service, call)

    batch._result = later


IN_THE_SERVERS = {"batch_answers": _reverse_the_answers, "batch_order": _hold_back_the_reserves}
IN_THE_CLIENTS = ("give_up",)
SABOTAGES = (*IN_THE_DATABASE, *IN_THE_SERVERS, *IN_THE_CLIENTS)


def sabotage_database(url, names):
    with psycopg.connect(url, autocommit=True) as connection:
        for name in IN_THE_DATABASE.keys() & names:
            connection.execute(IN_THE_DATABASE[name])


def server_command(names):
    chosen = ",".join(IN_THE_SERVERS.keys() & names)
    return [sys.executable, "-P", __file__, chosen] if chosen else [sys.executable, "-m", "quota_ledger_api"]


if __name__ == "__main__":
    from quota_ledger_api.__main__ import main
    from quota_ledger_api.routes import batch

    for name in sys.argv.pop(1).split(","):
        IN_THE_SERVERS[name](batch)
    main()
