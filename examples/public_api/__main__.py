"""Serves the example on a throw-away PostgreSQL and Redis: python -m examples.public_api [PORT]"""

import secrets
import signal
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import uvicorn

from examples.public_api.app import create_app
from quota_ledger import AsyncLedger, Gate
from quota_ledger_api.embedded import private_postgres, private_redis

signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # so that the servers below are stopped

with (
    TemporaryDirectory() as folder,
    private_postgres(Path(folder)) as database_url,
    private_redis(Path(folder)) as redis_url,
):
    ledger = AsyncLedger(database_url, redis_url=redis_url)
    app = create_app(ledger, Gate(ledger), renderer_secret=secrets.token_hex(16))
    # The policy's trusted_proxies decides whose X-Forwarded-For is believed, so uvicorn must not.
    uvicorn.run(app, port=int(sys.argv[1]) if sys.argv[1:] else 8000, proxy_headers=False)
