"""The baseline: the reserve route that a careful engineer writes first, in FastAPI and async SQLAlchemy."""

import os
from typing import Annotated

from fastapi import FastAPI, Header, HTTPException
from pydantic import BaseModel
from sqlalchemy import BigInteger, Column, DateTime, MetaData, Table, Text, func, make_url, update
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.ext.asyncio import async_sessionmaker, create_async_engine

tables = MetaData()
budgets = Table(
    "budgets",
    tables,
    Column("account", Text, primary_key=True),
    Column("resource", Text, primary_key=True),
    Column("remaining", BigInteger, nullable=False),
    Column("remaining_today", BigInteger, nullable=False),
)
reservations = Table(
    "reservations",
    tables,
    Column("account", Text, primary_key=True),
    Column("id", Text, primary_key=True),
    Column("amount", BigInteger, nullable=False),
    Column("created_at", DateTime(timezone=True), server_default=func.now()),
)
entries = Table(
    "entries",
    tables,
    Column("id", BigInteger, primary_key=True),
    Column("account", Text, nullable=False),
    Column("reservation", Text, nullable=False),
    Column("amount", BigInteger, nullable=False),
    Column("at", DateTime(timezone=True), server_default=func.now()),
)


class Reserve(BaseModel):
    resource: str
    amount: int


def driver_url(url):
    return make_url(url).set(drivername="postgresql+psycopg")


def create_app():
    engine = create_async_engine(driver_url(os.environ["DATABASE_URL"]), pool_size=10, max_overflow=0)
    sessions = async_sessionmaker(engine)
    app = FastAPI()

    @app.post("/v1/accounts/{account}/reservations", status_code=201)
    async def reserve(account: str, body: Reserve, idempotency_key: Annotated[str, Header()]):
        async with sessions.begin() as session:
            claim = insert(reservations).values(account=account, id=idempotency_key, amount=body.amount)
            if await session.scalar(claim.on_conflict_do_nothing().returning(reservations.c.id)) is None:
                return {"id": idempotency_key, "replayed": True}
            remaining = await session.scalar(
                update(budgets)
                .where(budgets.c.account == account, budgets.c.resource == body.resource)
                .where(budgets.c.remaining >= body.amount, budgets.c.remaining_today >= body.amount)
                .values(
                    remaining=budgets.c.remaining - body.amount,
                    remaining_today=budgets.c.remaining_today - body.amount,
                )
                .returning(budgets.c.remaining)
            )
            if remaining is None:
                raise HTTPException(429, "budget exhausted")
            await session.execute(
                insert(entries).values(account=account, reservation=idempotency_key, amount=body.amount)
            )
        return {"id": idempotency_key, "reserved": body.amount, "available": remaining}

    return app
