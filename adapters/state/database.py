"""The tables of the stream's state, and a connection to them."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from recokit.errors import RecokitError

SCHEMA_VERSION = 1
# A frozen worker's locks are taken from it after this long. It must outlast the wait for Kafka's acknowledgements.
_IDLE_TRANSACTION_SECONDS = 20

# Ids are stored as UTF-8 bytes, because PostgreSQL's text cannot hold a NUL.
tables = sa.MetaData()
schema = sa.Table("recokit_schema", tables, sa.Column("version", sa.Integer, primary_key=True, autoincrement=False))
sessions = sa.Table(
    "recokit_sessions",
    tables,
    sa.Column("group_id", sa.Text, primary_key=True),
    sa.Column("session_id", sa.LargeBinary, primary_key=True),
    sa.Column("visit", sa.LargeBinary),  # a Visit in MessagePack
    sa.Column("clicked", sa.Double, index=True),  # the time of its newest click
    sa.Column("written", sa.Double),  # the wall clock then
    sa.Column("expires", sa.Double),  # the wall clock at which a reader takes it to have ended
)
positions = sa.Table(
    "recokit_positions",
    tables,
    sa.Column("group_id", sa.Text, primary_key=True),
    sa.Column("topic", sa.Text, primary_key=True),
    sa.Column("partition", sa.Integer, primary_key=True),
    sa.Column("next_offset", sa.BigInteger, nullable=False),
    sa.Column("last_offset", sa.BigInteger),
    sa.Column("checksum", sa.BigInteger),
    sa.Column("clock", sa.Double),
)
journal = sa.Table(
    "recokit_journal",
    tables,
    sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
    sa.Column("group_id", sa.Text, nullable=False),
    sa.Column("model", sa.Text, nullable=False),
    sa.Column("visit", sa.BigInteger, nullable=False),
    sa.Column("item_id", sa.LargeBinary, nullable=False),
    sa.Column("time", sa.Double, nullable=False),
)

# What an outage raises. Anything else is a fault that waiting will not mend.
DATABASE_ERRORS = (sa.exc.OperationalError, sa.exc.InterfaceError, sa.exc.InternalError, sa.exc.TimeoutError)


def connect(url: str, create: bool) -> sa.Engine:
    """Open a SQLite or PostgreSQL database. Without `create`, a stream must have used it before."""
    engine = _create_engine(url)
    with fatal_database_errors():
        if create:
            _create_tables(engine)
        elif not _has_tables(engine):
            raise RecokitError("no stream has used this --state: check the URL, or start `recokit stream` first")
        with engine.connect() as connection:
            version = connection.scalar(sa.select(schema.c.version))
    if version != SCHEMA_VERSION:
        raise RecokitError(f"the state has schema {version} and this recokit reads {SCHEMA_VERSION}: upgrade recokit")
    return engine


def insert(engine: sa.Engine, table: sa.Table) -> sqlite.Insert | postgresql.Insert:
    """An INSERT that takes ON CONFLICT."""
    return sqlite.insert(table) if engine.name == "sqlite" else postgresql.insert(table)


def describe(error: Exception) -> str:
    """The driver's own first line, without SQLAlchemy's copy of the statement and the visitors' ids in it."""
    return str(getattr(error, "orig", error)).partition("\n")[0]


@contextmanager
def fatal_database_errors() -> Iterator[None]:
    try:
        yield
    except sa.exc.DBAPIError as error:
        raise RecokitError(f"cannot use the state database: {describe(error)}") from None


def _create_engine(text: str) -> sa.Engine:
    # No message here quotes the URL, which may hold a password.
    try:
        url = sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError):
        raise RecokitError("--state must be a URL such as sqlite:///state.db or postgresql://USER@HOST/DB") from None
    if url.get_backend_name() == "sqlite":
        # A database in memory lasts as long as its connection, so every thread must get the same one.
        pool = sa.QueuePool if url.database not in (None, "", ":memory:") else sa.StaticPool
        engine = sa.create_engine(url, hide_parameters=True, poolclass=pool, connect_args={"check_same_thread": False})
        sa.event.listen(engine, "connect", _tune_sqlite)
        return engine
    if url.get_backend_name() not in ("postgresql", "postgres"):
        raise RecokitError("--state must be a sqlite:/// or a postgresql:// URL")
    if "@" in (url.host or ""):
        raise RecokitError("write an @ in the password of --state as %40")
    limits = {"connect_timeout": "5", "keepalives_idle": "10", "tcp_user_timeout": "20000"}
    url = url.set(drivername="postgresql+psycopg", query=limits | dict(url.query))
    try:
        engine = sa.create_engine(url, hide_parameters=True)
    except ImportError:
        raise RecokitError("PostgreSQL needs its driver: pip install 'psycopg[binary]'") from None
    sa.event.listen(engine, "connect", _tune_postgresql)
    return engine


def _tune_sqlite(connection: sqlite3.Connection, _: object) -> None:
    # A power cut can then undo the last transactions, but only whole: their offsets go too, and they are read again.
    connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")


def _tune_postgresql(connection: sa.engine.interfaces.DBAPIConnection, _: object) -> None:
    connection.cursor().execute(f"SET idle_in_transaction_session_timeout = '{_IDLE_TRANSACTION_SECONDS}s'")
    connection.commit()


def _has_tables(engine: sa.Engine) -> bool:
    if engine.name == "sqlite" and not Path(engine.url.database or "").is_file():
        return False  # connecting would create the file
    return sa.inspect(engine).has_table(schema.name)


def _create_tables(engine: sa.Engine) -> None:
    with engine.begin() as connection:
        # Workers that start together take turns.
        turn = "BEGIN IMMEDIATE" if engine.name == "sqlite" else "SELECT pg_advisory_xact_lock(7365)"
        connection.exec_driver_sql(turn)
        if not sa.inspect(connection).has_table(schema.name):
            tables.create_all(connection)
            connection.execute(schema.insert().values(version=SCHEMA_VERSION))
