"""The service's configuration, from QUOTA_LEDGER_* environment variables."""

from typing import Annotated

from pydantic import Field, PositiveFloat, PositiveInt, SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict

from quota_ledger.billing.billers import BillerSettings


class Settings(BaseSettings, BillerSettings):
    model_config = SettingsConfigDict(
        env_prefix="QUOTA_LEDGER_", env_ignore_empty=True, hide_input_in_errors=True
    )

    database_url: SecretStr | None = None
    redis_url: SecretStr | None = None
    admin_key: Annotated[SecretStr, Field(min_length=32)] | None = None

    pool_size: Annotated[int, Field(ge=4)] = 10
    prepared_statements: bool = True
    timeout_seconds: PositiveFloat = 4.0
    max_in_flight: PositiveInt = 512
    test_clock: bool = False

    instances: PositiveInt = 1
    jwt_key: SecretStr | None = None
    jwt_algorithms: str | None = None
    jwt_audience: str | None = None
    jwt_issuer: str | None = None
    jwt_tag_claims: dict[str, str] | None = None
    jwt_leeway_seconds: Annotated[float, Field(ge=0, le=3600)] = 30

    events_url: SecretStr | None = None
    events_secret: SecretStr | None = None


def revealed(secret: SecretStr | None) -> str | None:
    return secret.get_secret_value() if secret else None
