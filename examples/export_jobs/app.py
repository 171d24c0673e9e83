"""Takes orders for exports, and reports on them."""

import os
from contextlib import asynccontextmanager
from pathlib import Path
from uuid import UUID, uuid4

from fastapi import FastAPI, HTTPException, Request
from fastapi.responses import JSONResponse
from sqlalchemy.orm import Session

from examples.export_jobs.jobs import Base, ExportJob, connect
from quota_ledger import Gate, Identity, Ledger, QuotaError, QuotaMiddleware, Unauthorized

POLICY = Path(__file__).with_name("quota.toml")
API_KEYS = {"demo-acme": "acme", "demo-other": "other"}  # stands in for your own table


def identify(request: Request) -> Identity:
    if (account := API_KEYS.get(request.headers.get("x-api-key"))) is None:
        raise Unauthorized("Send an X-API-Key.")
    return Identity(account=account)


def create_app() -> FastAPI:
    ledger, engine = Ledger(os.environ["DATABASE_URL"]), connect(os.environ["DATABASE_URL"])

    @asynccontextmanager
    async def lifespan(_: FastAPI):
        with ledger:
            ledger.migrate()
            ledger.apply_policy(POLICY)
            Base.metadata.create_all(engine)
            yield
        engine.dispose()

    app = FastAPI(lifespan=lifespan)
    app.add_middleware(QuotaMiddleware, gate=Gate(policy=POLICY), identify=identify)  # polling's limit

    @app.exception_handler(QuotaError)
    def refuse(_: Request, error: QuotaError) -> JSONResponse:
        return JSONResponse(error.problem(), error.status, error.headers, "application/problem+json")

    @app.post("/exports", status_code=202)
    def order(rows: int, request: Request):
        id, account = uuid4().hex, identify(request).account
        with Session(engine) as session, session.begin():  # the charge and the job: both or neither
            ledger.charge(account, "rows", rows, key=id, connection=session)
            session.add(ExportJob(id=id, account=account, rows=rows))
        return {"id": id}

    @app.get("/exports/{id}")
    def poll(id: UUID, request: Request):
        with Session(engine) as session:
            job = session.get(ExportJob, id.hex)
        if job is None or job.account != identify(request).account:
            raise HTTPException(404)
        return {"state": job.state, "attempts": job.attempts}

    return app
