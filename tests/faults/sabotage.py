"""Ways to break the ledger on purpose, to show that the checker can fail.

They change rows as these are written, or replace a function whole, so none depends on a function's text.
"""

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


SABOTAGES = {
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
}


def sabotage(database_url, name):
    with psycopg.connect(database_url, autocommit=True) as connection:
        connection.execute(SABOTAGES[name])
