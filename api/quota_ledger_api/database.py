"""The service's one way into the ledger's database, for its own tables, its reports and its upkeep.

None of this is the library's public API, so no other module of the service imports it from there.
"""

from quota_ledger import AsyncLedger
from quota_ledger.client import internals
from quota_ledger.db import clock
from quota_ledger.db.cached import Cached
from quota_ledger.db.calls import Query, Row, only_value
from quota_ledger.db.citus import distribute_tables
from quota_ledger.db.database import Database
from quota_ledger.db.failures import explained
from quota_ledger.db.hosts import Hosts
from quota_ledger.db.listing import paged, quota_table
from quota_ledger.db.pages import Paging
from quota_ledger.db.revision import REVISION
from quota_ledger.db.urls import libpq_options, sqlalchemy_url

__all__ = [
    "REVISION",
    "Cached",
    "Database",
    "Hosts",
    "Paging",
    "Query",
    "Row",
    "clock",
    "database_of",
    "distribute_tables",
    "explained",
    "internals",
    "libpq_options",
    "only_value",
    "paged",
    "quota_table",
    "sqlalchemy_url",
]


def database_of(ledger: AsyncLedger) -> Database:
    return internals(ledger).database
