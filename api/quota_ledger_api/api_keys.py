"""API keys. Only a hash is stored; a key is random enough that a plain SHA-256 suffices."""

import secrets
from enum import StrEnum
from hashlib import sha256
from typing import NamedTuple

from quota_ledger.errors import Forbidden, InvalidRequest, Unauthorized
from quota_ledger.values import Output, UtcTime, checked_id
from quota_ledger_api.database import Cached, Database

REVOKED_WITHIN_SECONDS = 2.0


class Scope(StrEnum):
    """Each includes the ones before it."""

    READ = "read"
    SPEND = "spend"
    SUPPORT = "support"
    ADMIN = "admin"

    def includes(self, other: "Scope") -> bool:
        return _RANK[self] >= _RANK[other]


_RANK = {scope: rank for rank, scope in enumerate(Scope)}
_KEYS = """
SELECT id, name, sha256, created_at, revoked_at,
       CASE WHEN id IN (TABLE quota.support_keys) THEN 'support' ELSE scope END AS scope
  FROM quota.api_keys
"""


class ApiKey(Output):
    id: str
    name: str
    scope: Scope
    created_at: UtcTime
    revoked_at: UtcTime | None


class NewApiKey(ApiKey):
    key: str


class Caller(NamedTuple):
    id: str
    scope: Scope


def digest(key: str) -> bytes:
    return sha256(key.encode(errors="replace")).digest()


async def create_key(database: Database, name: str, scope: Scope) -> NewApiKey:
    id = secrets.token_hex(4)
    key = f"ql_{id}_{secrets.token_hex(24)}"
    (row,) = await database.rows(
        """
        WITH marked AS (INSERT INTO quota.support_keys SELECT :id WHERE :is_support ON CONFLICT DO NOTHING)
        INSERT INTO quota.api_keys VALUES (:id, :name, :scope, :sha256)
            ON CONFLICT (sha256) DO UPDATE SET name = :name
        RETURNING id, name, created_at, revoked_at, quota.make_durable()
        """,
        id=id,
        name=checked_id("name", name),
        scope=(Scope.SPEND if scope is Scope.SUPPORT else scope).value,  # as instances of 0.1 take it
        is_support=scope is Scope.SUPPORT,
        sha256=digest(key),
    )
    return NewApiKey(**row, scope=scope, key=key)


async def list_keys(database: Database) -> list[ApiKey]:
    return [ApiKey(**row) for row in await database.rows(f"{_KEYS} ORDER BY created_at")]


async def revoke_key(database: Database, id: str) -> ApiKey:
    await database.rows(
        "UPDATE quota.api_keys SET revoked_at = coalesce(revoked_at, now()) WHERE id = :id "
        "RETURNING quota.make_durable()",
        id=checked_id("id", id),
    )
    if not (rows := await database.rows(f"{_KEYS} WHERE id = :id", id=id)):
        # Not quoted: it may be the key itself.
        raise InvalidRequest("id: no API key has that id; `api-keys list` shows them")
    return ApiKey(**rows[0])


class Keyring:
    """The live keys, read afresh every two seconds, and whenever an unknown one is shown."""

    def __init__(self, database: Database, admin_key: str | None) -> None:
        self._database = database
        self._configured = {digest(admin_key): Caller("env", Scope.ADMIN)} if admin_key else {}
        self._stored = Cached(self._fetch)

    async def authorize(self, key: str | None, needed: Scope) -> Caller:
        if not key:
            raise Unauthorized("Send an API key as `Authorization: Bearer KEY`.")
        if (caller := await self.find(digest(key))) is None:
            raise Unauthorized("The API key is unknown, or was revoked.")
        if not caller.scope.includes(needed):
            raise Forbidden(f"This needs a key with the scope `{needed}`, and yours has `{caller.scope}`.")
        return caller

    async def find(self, key_digest: bytes) -> Caller | None:
        return (
            self._configured.get(key_digest)
            or (await self._stored.get(REVOKED_WITHIN_SECONDS)).get(key_digest)
            or (await self._stored.get(0)).get(key_digest)
        )

    async def _fetch(self) -> dict[bytes, Caller]:
        rows = await self._database.rows(f"{_KEYS} WHERE revoked_at IS NULL")
        return {row["sha256"]: Caller(row["id"], Scope(row["scope"])) for row in rows}
