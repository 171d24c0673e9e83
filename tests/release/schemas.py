"""A database's `quota` schema as text, so that two can be compared."""

import psycopg

_OBJECTS = """
WITH relations AS (
    SELECT * FROM pg_class WHERE relnamespace = 'quota'::regnamespace AND relname !~ '^alembic')
SELECT 'function ' || oid::regprocedure, pg_get_functiondef(oid)
  FROM pg_proc WHERE pronamespace = 'quota'::regnamespace
UNION ALL
SELECT 'relation ' || relname, concat_ws(' ', relkind, relpersistence, reloptions, CASE
           WHEN relkind = 'v' THEN pg_get_viewdef(oid) WHEN relkind = 'i' THEN pg_get_indexdef(oid) END)
  FROM relations
UNION ALL
-- In order, because the functions build rows by position.
SELECT 'columns of ' || relname, string_agg(concat_ws(
           ' ', attname, format_type(atttypid, atttypmod), attnotnull, attidentity,
           attcollation::regcollation, pg_get_expr(adbin, adrelid)), ', ' ORDER BY attnum)
  FROM relations r JOIN pg_attribute ON attrelid = r.oid AND attnum > 0 AND NOT attisdropped
  LEFT JOIN pg_attrdef ON adrelid = r.oid AND adnum = attnum
 GROUP BY relname
UNION ALL
SELECT format('constraint %s of %s', conname, relname), pg_get_constraintdef(c.oid)
  FROM relations r JOIN pg_constraint c ON conrelid = r.oid AND contype <> 'n'
UNION ALL
SELECT format('trigger %s of %s', tgname, relname), pg_get_triggerdef(t.oid)
  FROM relations r JOIN pg_trigger t ON tgrelid = r.oid AND NOT tgisinternal
UNION ALL
SELECT 'enum ' || typname, string_agg(enumlabel, ', ' ORDER BY enumsortorder)
  FROM pg_type t JOIN pg_enum ON enumtypid = t.oid WHERE typnamespace = 'quota'::regnamespace GROUP BY typname
"""


def schema_of(url):
    with psycopg.connect(url) as connection:
        return dict(connection.execute(_OBJECTS))


def differing(one, other):
    """The names of the objects that are not the same in two schemas."""
    return sorted({name for name, _ in one.items() ^ other.items()})
