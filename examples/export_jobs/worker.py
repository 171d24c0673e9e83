"""Runs the exports: python -m examples.export_jobs.worker. Any number may run, and any may be killed."""

import logging
import os
import time
from contextlib import suppress

from sqlalchemy import Engine, select, update
from sqlalchemy.orm import Session

from examples.export_jobs.jobs import ExportJob, connect
from quota_ledger import ConcurrencyExceeded, Ledger

MAX_ATTEMPTS = 3


def export(job: ExportJob) -> None:
    """Stands in for the real work."""


def slot(job: ExportJob) -> str:
    return f"{job.id}:attempt-{job.attempts}"


def begin_attempt(ledger: Ledger, session: Session, id: str) -> ExportJob | None:
    """The attempt's hold is also its lease: if its worker dies, the hold expires and frees the job."""
    job = session.get_one(ExportJob, id, with_for_update=True)
    if job.state != "open" or (
        job.attempts and ledger.get_reservation(job.account, slot(job)).state == "held"
    ):
        return None
    if job.attempts == MAX_ATTEMPTS:
        job.state = "failed"
        ledger.refund(job.account, job.id, key=job.id, reason="The export failed", connection=session)
        return None
    job.attempts += 1
    ledger.reserve(job.account, "workers", 0, key=slot(job), connection=session)
    return job


def attempt(ledger: Ledger, engine: Engine, id: str) -> None:
    with Session(engine, expire_on_commit=False) as session, session.begin():
        if (job := begin_attempt(ledger, session, id)) is None:
            return
    try:
        export(job)
    except Exception:
        logging.exception("export %s failed", id)
        ledger.release(job.account, slot(job))
        return
    with Session(engine) as session, session.begin():
        session.execute(update(ExportJob).filter_by(id=id, state="open").values(state="done"))
        ledger.release(job.account, slot(job), connection=session)


def work_once(ledger: Ledger, engine: Engine) -> None:
    with Session(engine) as session:
        ids = session.scalars(select(ExportJob.id).filter_by(state="open")).all()
    for id in ids:
        with suppress(ConcurrencyExceeded):  # the account's slot is taken, so the job waits
            attempt(ledger, engine, id)


if __name__ == "__main__":
    ledger, engine = Ledger(os.environ["DATABASE_URL"]), connect(os.environ["DATABASE_URL"])
    while True:
        work_once(ledger, engine)
        time.sleep(1)
