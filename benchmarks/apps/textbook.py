"""The baseline: reserve and commit in FastAPI, each as three SQL statements in one transaction.

It has an allowance, a daily cap, a member's cap, idempotency keys and a journal. The budget is updated
last, so that its row is locked for as short a time as possible.
"""

import asyncio
import os
import re
from contextlib import asynccontextmanager
from functools import cache
from typing import Annotated

import psycopg
from fastapi import FastAPI, Header, HTTPException
from psycopg.rows import namedtuple_row
from pydantic import BaseModel
from sqlalchemy import make_url, text
from sqlalchemy.ext.asyncio import create_async_engine

CONNECTIONS = 10
SCHEMA = """
CREATE TABLE budgets (
    account text, resource text, remaining bigint NOT NULL, remaining_today bigint NOT NULL,
    PRIMARY KEY (account, resource)) WITH (fillfactor = 70);
CREATE TABLE members (
    account text, resource text, member text, remaining_today bigint NOT NULL,
    PRIMARY KEY (account, resource, member)) WITH (fillfactor = 70);
CREATE TABLE reservations (
    account text, id text, resource text NOT NULL, member text, reserved bigint NOT NULL, committed bigint,
    created_at timestamptz DEFAULT now(), PRIMARY KEY (account, id));
CREATE TABLE entries (
    id bigserial PRIMARY KEY, account text NOT NULL, reservation text NOT NULL, amount bigint NOT NULL,
    at timestamptz DEFAULT now());
"""

OPEN = """
INSERT INTO reservations (account, id, resource, member, reserved)
VALUES (:account, :id, :resource, :member, :amount) ON CONFLICT DO NOTHING RETURNING id
"""
CLOSE = """
UPDATE reservations SET committed = :amount WHERE account = :account AND id = :id AND committed IS NULL
RETURNING resource, member, reserved
"""
RECORD = "INSERT INTO entries (account, reservation, amount) VALUES (:account, :id, :amount)"
DEBIT = """
UPDATE budgets SET remaining = remaining - :amount, remaining_today = remaining_today - :amount
 WHERE account = :account AND resource = :resource AND remaining >= :amount AND remaining_today >= :amount
RETURNING remaining
"""
DEBIT_WITH_MEMBER = f"""
WITH budget AS ({DEBIT})
UPDATE members SET remaining_today = remaining_today - :amount FROM budget
 WHERE account = :account AND resource = :resource AND member = :member AND remaining_today >= :amount
RETURNING budget.remaining
"""


class Reserve(BaseModel):
    resource: str
    amount: int
    member: str | None = None


class Commit(BaseModel):
    amount: int


def create_tables(url, accounts, members):
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(SCHEMA)
        connection.execute(
            "INSERT INTO budgets SELECT 'acct-' || n, 'tokens', 1e12, 5e11"
            " FROM generate_series(0, %s::int) n",
            [accounts - 1],
        )
        connection.execute(
            "INSERT INTO members SELECT account, resource, 'member-' || n, 1e11"
            " FROM budgets, generate_series(0, %s::int) n",
            [members - 1],
        )


def on_sqlalchemy():
    """Text on an `AsyncConnection`, with no session and no query to build."""
    url = make_url(os.environ["DATABASE_URL"]).set(drivername="postgresql+psycopg")
    engine, statement = create_async_engine(url, pool_size=CONNECTIONS, max_overflow=0), cache(text)

    @asynccontextmanager
    async def transaction():
        async def run(sql, values):
            result = await connection.execute(statement(sql), values)
            return result.first() if result.returns_rows else None

        async with engine.begin() as connection:
            yield run

    return _app(transaction)


def on_psycopg():
    """The driver alone, with a queue for a pool."""
    idle = asyncio.Queue()
    for _ in range(CONNECTIONS):
        idle.put_nowait(None)
    statement = cache(lambda sql: re.sub(r":(\w+)", r"%(\1)s", sql))

    @asynccontextmanager
    async def transaction():
        async def run(sql, values):
            cursor = await connection.execute(statement(sql), values)
            return await cursor.fetchone() if cursor.rownumber is not None else None

        connection = await idle.get() or await psycopg.AsyncConnection.connect(
            os.environ["DATABASE_URL"], autocommit=True, row_factory=namedtuple_row
        )
        try:
            async with connection.transaction():
                yield run
        finally:
            idle.put_nowait(connection)

    return _app(transaction)


def _app(transaction):
    app = FastAPI()

    async def debit(run, values):
        await run(RECORD, values)
        if not (budget := await run(DEBIT_WITH_MEMBER if values["member"] else DEBIT, values)):
            raise HTTPException(429, "budget exhausted")
        return budget.remaining

    @app.post("/v1/accounts/{account}/reservations", status_code=201)
    async def reserve(account: str, body: Reserve, idempotency_key: Annotated[str, Header()]):
        names = {"account": account, "id": idempotency_key}
        values = names | body.model_dump()
        async with transaction() as run:
            if not await run(OPEN, values):
                return names | {"replayed": True}
            available = await debit(run, values)
        return names | {"reserved": body.amount, "available": available}

    @app.post("/v1/accounts/{account}/reservations/{id}/commit")
    async def commit(account: str, id: str, body: Commit):
        names = {"account": account, "id": id}
        async with transaction() as run:
            if not (held := await run(CLOSE, names | {"amount": body.amount})):
                raise HTTPException(409, "no such reservation is open")
            change = {"resource": held.resource, "member": held.member, "amount": body.amount - held.reserved}
            available = await debit(run, names | change)
        return names | {"committed": body.amount, "available": available}

    return app
