"""`serve`: from nothing to a running service."""

import gc
import logging
import os
import signal
import socket
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

import typer
import uvicorn
from fastapi import FastAPI
from pydantic import SecretStr
from uvicorn.supervisors import Multiprocess

from quota_ledger import AsyncLedger, Policy, load_policy
from quota_ledger.errors import InvalidRequest
from quota_ledger_api import embedded
from quota_ledger_api.api_keys import Scope, create_key, list_keys
from quota_ledger_api.app import create_app
from quota_ledger_api.cli.common import DataDir, located, out, read_settings, run_on
from quota_ledger_api.cli.policy import apply_with_diff
from quota_ledger_api.database import clock, database_of
from quota_ledger_api.http.protocol import BoundedHttp
from quota_ledger_api.logs import configure_logging
from quota_ledger_api.service import Service
from quota_ledger_api.settings import Settings, revealed

commands = typer.Typer()
log = logging.getLogger("quota_ledger.serve")

STARTER_POLICY = Path(__file__).parents[1] / "starter.toml"
UVICORN_OPTIONS: dict[str, Any] = {
    "http": BoundedHttp,
    "ws": "none",
    "log_config": None,
    "access_log": False,
    "server_header": False,
    "proxy_headers": False,  # the policy's trusted_proxies decides whom to believe
    "timeout_keep_alive": 75,  # longer than proxies keep theirs, so that they close first
    "timeout_graceful_shutdown": 10,
    "timeout_worker_healthcheck": 60,
}

# From `serve` to its workers. They are not settings.
_METRICS_FOLDER, _ACCESS_LOG = "_QUOTA_LEDGER_METRICS_FOLDER", "_QUOTA_LEDGER_ACCESS_LOG"


@commands.command()
def serve(
    policy: Annotated[Path | None, typer.Option(metavar="FILE", help="A policy to apply first.")] = None,
    data_dir: DataDir = None,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8400,
    workers: Annotated[int, typer.Option(min=1, help="How many processes serve.")] = 1,
    test_clock: Annotated[bool, typer.Option("--test-clock", help="Allow PUT /v1/test-clock.")] = False,
    access_log: Annotated[bool, typer.Option("--access-log", help="Log successful requests too.")] = False,
) -> None:
    """Run the service. With no configuration, it starts a private PostgreSQL and Redis."""
    given = read_settings()
    _configure_logging(given)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # uvicorn raises it again after a clean stop
    wanted = load_policy(policy) if policy else None
    with ExitStack() as stack:
        listener = stack.enter_context(listen(host, port))
        settings = stack.enter_context(located(data_dir, create=True))
        if given.database_url is None and given.redis_url is None:
            folder = data_dir or embedded.default_data_dir()
            settings.redis_url = SecretStr(stack.enter_context(embedded.private_redis(folder)))
        elif given.redis_url is None:
            log.warning("QUOTA_LEDGER_REDIS_URL is not set, so rate limits are kept in process, not shared")
        settings.test_clock = test_clock

        in_force, new_key = run_on(settings, lambda ledger: _prepare(ledger, settings, wanted))
        _print_welcome(listener, settings, in_force, new_key)
        os.environ[_ACCESS_LOG] = "on" if access_log else ""
        os.environ[_METRICS_FOLDER] = stack.enter_context(
            tempfile.TemporaryDirectory(prefix="quota-ledger-metrics-")
        )
        _run_workers(listener, settings, workers)


def create_worker() -> FastAPI:
    settings = Settings()
    _configure_logging(settings)
    app = create_app(
        settings, metrics_folder=Path(os.environ[_METRICS_FOLDER]), access_log=bool(os.environ[_ACCESS_LOG])
    )
    # Otherwise the collector walks the modules, and every request under way, each few hundred allocations.
    gc.freeze()
    gc.set_threshold(20_000)
    return app


def _configure_logging(settings: Settings) -> None:
    secrets = [value.get_secret_value() for _, value in settings if isinstance(value, SecretStr)]
    configure_logging(as_json=not sys.stderr.isatty(), secrets=secrets)


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise InvalidRequest(
            f"Cannot listen on {host} port {port}: {error.strerror}. Try --port or --host."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


async def _prepare(
    ledger: AsyncLedger, settings: Settings, wanted: Policy | None
) -> tuple[Policy, str | None]:
    await Service(settings).close()  # a bad setting is reported here once, not by every worker
    await ledger.migrate()
    database = database_of(ledger)
    frozen_at = await database.run(clock.frozen_time())
    if frozen_at and not settings.test_clock:
        log.warning("the test clock was holding time still, and now runs again")
        await database.run(clock.freeze(None))
    if wanted:
        await apply_with_diff(ledger, wanted)
    elif not (await ledger.get_policy()).version:
        await ledger.apply_policy(STARTER_POLICY)

    new_key = None
    if settings.admin_key is None and not await list_keys(database):
        new_key = (await create_key(database, "first start", Scope.ADMIN)).key
    return await ledger.get_policy(), new_key


def _print_welcome(listener: socket.socket, settings: Settings, policy: Policy, new_key: str | None) -> None:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    address = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    out.print(f"\nquota-ledger is serving on {address}", style="bold")
    out.print(
        f"Policy version {policy.version}. The API is described at /docs, and the console is at /console."
    )
    if new_key:
        out.print(f"Admin key, shown only this once: {new_key}")
    elif settings.admin_key is None:
        out.print("For another key, run: quota-ledger api-keys create --scope admin")

    key = new_key or ("$QUOTA_LEDGER_ADMIN_KEY" if settings.admin_key else "$KEY")
    budgets = policy.plans[policy.default_plan].budgets if policy.default_plan else {}
    request = f"{address}/v1/accounts"
    if resource := next((name for name, budget in budgets.items() if budget.allowance), None):
        request += (
            '/acme/charges -H "Idempotency-Key: first" -H "Content-Type: application/json" '
            f"""-d '{{"resource": "{resource}", "amount": 1}}'"""
        )
    out.print(f'\n  curl -H "Authorization: Bearer {key}" {request}\n')


def _run_workers(listener: socket.socket, settings: Settings, workers: int) -> None:
    # Workers are fresh processes, which read their settings from the environment.
    os.environ.setdefault("QUOTA_LEDGER_INSTANCES", str(workers))
    os.environ.update(
        QUOTA_LEDGER_DATABASE_URL=revealed(settings.database_url) or "",
        QUOTA_LEDGER_REDIS_URL=revealed(settings.redis_url) or "",
        QUOTA_LEDGER_TEST_CLOCK=str(settings.test_clock),
    )
    config = uvicorn.Config(
        f"{__name__}:{create_worker.__name__}",
        factory=True,
        workers=workers,
        **UVICORN_OPTIONS,
    )
    if workers == 1:
        uvicorn.Server(config).run(sockets=[listener])
    else:
        Multiprocess(config, sockets=[listener]).run()
