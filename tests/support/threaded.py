"""Real HTTP servers on threads of this process, which start far sooner than another interpreter."""

import socket
import threading
from contextlib import contextmanager

import httpx
import uvicorn

from quota_ledger_api.app import create_app
from quota_ledger_api.settings import Settings
from tests.support.services import ADMIN_KEY


@contextmanager
def running(serve, stop):
    (thread := threading.Thread(target=serve, daemon=True)).start()
    try:
        yield
    finally:
        stop()
        thread.join()


@contextmanager
def serving_asgi(app, lifespan="on"):
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, proxy_headers=False, lifespan=lifespan))
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        running(lambda: server.run([listener]), lambda: setattr(server, "should_exit", True)),
    ):
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"


@contextmanager
def serving_on_a_thread(database_url, **settings):
    """Yields the address of the service, which runs no background jobs."""
    given = Settings(database_url=database_url, **{"admin_key": ADMIN_KEY, "timeout_seconds": 30} | settings)
    with serving_asgi(create_app(given, jobs=False)) as url:
        httpx.get(f"{url}/healthz", timeout=60).raise_for_status()
        yield url
