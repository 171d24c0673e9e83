"""How each table loses an account's rows. A test fails while a table is in none of these lists."""

from collections.abc import Sequence
from typing import NamedTuple

from quota_ledger.db.calls import Query, Row

BY_COLUMN = ("refusals", "console_actions", "customers", "disputes", "latest_changes", "webhook_events")
"""They have a column `account` that does not lead their key. Those whose key it leads need no listing."""

BY_BILLERS_IDS = ("subscriptions", "subscription_histories", "payments", "invoices", "invoice_payments")
"""See `quota.erase_billing`."""

BY_CASCADE = ("refusal_grounds",)

WITHOUT_ACCOUNTS = (
    *("settings", "policies", "resources", "resource_terms", "plans", "terms", "addons", "rates"),
    *("api_keys", "support_keys", "console_sessions", "last_runs", "alembic_version"),
    *("charge_totals", "refusal_totals", "traffic", "traffic_addresses", "traffic_writers"),
    *("erased_accounts", "erased_ids"),
)

_KEYS = """
SELECT c.relname AS name, array_agg(CAST(a.attname AS text) ORDER BY place) AS key
  FROM pg_class c JOIN pg_index i ON i.indrelid = c.oid AND i.indisprimary
 CROSS JOIN unnest(i.indkey) WITH ORDINALITY columns (number, place)
  JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum = number
 WHERE c.relnamespace = CAST('quota' AS regnamespace) AND c.relname <> 'erasures'
 GROUP BY 1 ORDER BY 1
"""


class Table(NamedTuple):
    name: str
    key: list[str]

    def delete_some(self, account: str, most: int) -> Query[int]:
        """Gives how many went. It deletes a range of the key, so a step costs the same in any account."""
        order = [f'"{column}"' for column in self.key if column != "account"] or ["account"]
        columns, backwards = ", ".join(order), ", ".join(f"{column} DESC" for column in order)
        rows = f"FROM quota.{self.name} WHERE account = :account"
        first = f"SELECT {columns} {rows} ORDER BY {columns} LIMIT :most"
        last_of_those = f"SELECT * FROM ({first}) first ORDER BY {backwards} LIMIT 1"
        delete = f"DELETE {rows} AND ({columns}) <= ({last_of_those}) RETURNING true"
        return Query(delete, {"account": account, "most": most}, len)


def with_an_account_column() -> Query[list[Table]]:
    def parse(rows: Sequence[Row]) -> list[Table]:
        return [Table(**row) for row in rows if row["key"][0] == "account" or row["name"] in BY_COLUMN]

    return Query(_KEYS, {}, parse)
