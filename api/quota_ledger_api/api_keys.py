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
    ADMIN = "admin"


_RANK = {scope: rank for rank, scope in enumerate(Scope)}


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
        "INSERT INTO quota.api_keys VALUES (:id, :name, :scope, :sha256) "
        "ON CONFLICT (sha256) DO UPDATE SET name = :name RETURNING *, quota.make_durable()",
        id=id,
        name=checked_id("name", name),
        scope=scope.value,
        sha256=digest(key),
    )
    return NewApiKey(**row, key=key)


async def list_keys(database: Database) -> list[ApiKey]:
    return [ApiKey(**row) for row in await database.rows("SELECT * FROM quota.api_keys ORDER BY created_at")]


async def revoke_key(database: Database, id: str) -> ApiKey:
    rows = await database.rows(
        "UPDATE quota.api_keys SET revoked_at = coalesce(revoked_at, now()) WHERE id = :id "
        "RETURNING *, quota.make_durable()",
        id=checked_id("id", id),
    )
    if not rows:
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
        if _RANK[caller.scope] < _RANK[needed]:
            raise Forbidden(f"This needs a key with the scope `{needed}`, and yours has `{caller.scope}`.")
        return caller

    async def find(self, key_digest: bytes) -> Caller | None:
        return (
            self._configured.get(key_digest)
            or (await self._stored.get(REVOKED_WITHIN_SECONDS)).get(key_digest)
            or (await self._stored.get(0)).get(key_digest)
        )

    async def _fetch(self) -> dict[bytes, Caller]:
        rows = await self._database.rows("SELECT * FROM quota.api_keys WHERE revoked_at IS NULL")
        return {row["sha256"]: Caller(row["id"], Scope(row["scope"])) for row in rows}
