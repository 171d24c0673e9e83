"""Which schemas this release can serve."""

from quota_ledger.errors import Unavailable

REVISION = "0002"  # Alembic's head. Revisions are numbered so that they compare as text.
REVISION_QUERY = "SELECT version_num, oldest_served_revision FROM quota.alembic_version, quota.settings"


class SchemaMismatch(Unavailable):
    """The database's schema is not one that this release can serve."""


def not_migrated(found: str = "no quota-ledger schema") -> SchemaMismatch:
    return SchemaMismatch(
        f"The database has {found}, and this release needs revision {REVISION}: "
        "run `quota-ledger migrate` or `Ledger.migrate()`."
    )


def check_revision(revision: str, oldest_served: str) -> None:
    if revision < REVISION:
        raise not_migrated(f"schema revision {revision}")
    if oldest_served > REVISION:
        raise SchemaMismatch(
            f"The database has schema revision {revision}, which is too new for this release "
            f"(revision {REVISION}): upgrade quota-ledger."
        )
