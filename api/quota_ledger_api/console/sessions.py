"""Who is signed in. Sessions are rows, so every instance knows them, and none outlives its key."""

import secrets
from datetime import timedelta

from quota_ledger.errors import Forbidden
from quota_ledger_api.api_keys import Caller, Scope, digest
from quota_ledger_api.service import Service

COOKIE = "quota_ledger_console"
LASTS = timedelta(hours=12)


async def start(service: Service, key: str) -> str:
    """Returns the token for the cookie."""
    if (await service.keyring.authorize(key, Scope.READ)).scope is Scope.SPEND:
        raise Forbidden("That is an application's spend key. Sign in with a read, support or admin key.")
    token = secrets.token_urlsafe(32)
    await service.database.rows(
        """
        WITH lapsed AS (DELETE FROM quota.console_sessions WHERE expires_at < now())
        INSERT INTO quota.console_sessions VALUES (:token, :key, now() + :lasts) ON CONFLICT DO NOTHING
        """,
        token=digest(token),
        key=digest(key),
        lasts=LASTS,
    )
    return token


async def find(service: Service, token: str | None) -> Caller | None:
    if not token:
        return None
    rows = await service.database.rows(
        "SELECT key_sha256 FROM quota.console_sessions WHERE token_sha256 = :token AND expires_at > now()",
        token=digest(token),
    )
    return await service.keyring.find(rows[0]["key_sha256"]) if rows else None


async def end(service: Service, token: str) -> None:
    await service.database.rows(
        "DELETE FROM quota.console_sessions WHERE token_sha256 = :token", token=digest(token)
    )
