"""Ways to break the ledger on purpose, to show that the checker can fail."""

import psycopg


def forget_keys(connection):
    """Charges and refunds leave no record of their keys, so a retry is taken for a new call."""
    connection.execute(
        """
        CREATE FUNCTION public.forget() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
        CREATE TRIGGER forget BEFORE INSERT ON quota.keys FOR EACH ROW EXECUTE FUNCTION public.forget();
        CREATE TRIGGER forget BEFORE INSERT ON quota.reservations
            FOR EACH ROW WHEN (NEW.state = 'committed') EXECUTE FUNCTION public.forget();
        """
    )


def commit_asynchronously(connection):
    """The server's setting is not enough: the ledger's functions turn it back on."""
    connection.execute("ALTER DATABASE postgres SET synchronous_commit = off")
    guard = "set_config('synchronous_commit', 'on'"
    functions = connection.execute(
        "SELECT pg_get_functiondef(oid) FROM pg_proc WHERE strpos(prosrc, %s) > 0", [guard]
    ).fetchall()
    assert functions, "no function sets synchronous_commit in the way that this sabotage undoes"
    for (definition,) in functions:
        connection.execute(definition.replace(guard, guard.replace("'on'", "'off'")))


SABOTAGES = {"idempotency": forget_keys, "durability": commit_asynchronously}


def sabotage(database_url, name):
    with psycopg.connect(database_url, autocommit=True) as connection:
        SABOTAGES[name](connection)
