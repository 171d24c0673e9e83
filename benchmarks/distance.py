"""A proxy that makes each round trip to a private PostgreSQL longer, as to a managed server."""

import multiprocessing
import socket
import threading
import time
from contextlib import contextmanager, suppress

from rig import throw_away_folder
from sqlalchemy import make_url

ADDED_SECONDS = 0.001


def _relay(source, target, delay):
    # Threads, because an event loop rounds its timers to whole milliseconds.
    with suppress(OSError):
        while data := source.recv(1 << 18):
            if delay:
                time.sleep(delay)
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)


def _serve(listener, server_path):
    while True:
        client, _ = listener.accept()
        server = socket.socket(socket.AF_UNIX)
        server.connect(server_path)
        for direction in ((client, server, ADDED_SECONDS), (server, client, 0)):
            threading.Thread(target=_relay, args=direction).start()


@contextmanager
def at_a_distance(url):
    """Yields the proxy's URL and process."""
    near = make_url(url)
    name = f".s.PGSQL.{near.query['port']}"
    with (
        throw_away_folder() as folder,
        socket.create_server(str(folder / name), family=socket.AF_UNIX) as listener,
    ):
        process = multiprocessing.Process(target=_serve, args=(listener, f"{near.query['host']}/{name}"))
        process.start()
        try:
            yield near.update_query_dict({"host": str(folder)}).render_as_string(), process
        finally:
            process.terminate()
            process.join()
