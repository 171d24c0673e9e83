"""The application's own table, in the same database as the ledger."""

from sqlalchemy import Engine, create_engine, make_url
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column


class Base(DeclarativeBase):
    pass


class ExportJob(Base):
    __tablename__ = "export_jobs"

    id: Mapped[str] = mapped_column(primary_key=True)
    account: Mapped[str]
    rows: Mapped[int]
    state: Mapped[str] = mapped_column(default="open")  # then done or failed
    attempts: Mapped[int] = mapped_column(default=0)


def connect(database_url: str) -> Engine:
    return create_engine(make_url(database_url).set(drivername="postgresql+psycopg"))
