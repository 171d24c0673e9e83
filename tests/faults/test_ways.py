"""The clients' record has every attempt that they made."""

import asyncio
from functools import partial
from types import SimpleNamespace

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from tests.faults.harness import Round
from tests.faults.proxy import Proxy
from tests.faults.record import Record
from tests.faults.ways import Request, ways_to


@pytest.mark.parametrize("method", ["POST", "PUT", "DELETE"])
async def test_a_request_that_is_delivered_late_leaves_its_call_in_doubt(method):
    async def answer(_):
        return web.json_response({})

    async with (
        RawTestServer(answer) as server,
        Proxy(partial(asyncio.open_connection, server.host, server.port)).listening() as proxy,
    ):
        servers = [SimpleNamespace(proxy=proxy, url_for_clients=proxy.url)] * 2
        async with ways_to(servers, Record(), Round(calls=1, clients=1, faults=0, seed=1)) as ways:
            proxy.requests_to_delay = 1

            assert (await ways.request(Request(method, "/", None), server=0)).in_doubt
