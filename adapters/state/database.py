"""Opening the state's database, and its errors."""

import logging
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa

from recokit.adapters.state.migrations import MIGRATIONS
from recokit.adapters.state.tables import SCHEMA_VERSION, schema, tables
from recokit.errors import RecokitError

log = logging.getLogger("recokit")

# How long one process may hold up the others. It must outlast the wait for Kafka's acknowledgements.
_IDLE_TRANSACTION_SECONDS = 20
_IN_MEMORY = (None, "", ":memory:")

# What an outage raises. Anything else is a fault that waiting will not mend.
DATABASE_ERRORS = (sa.exc.OperationalError, sa.exc.InterfaceError, sa.exc.InternalError, sa.exc.TimeoutError)


def is_missing_file(engine: sa.Engine) -> bool:
    """Whether connecting would create a SQLite file."""
    name = engine.url.database
    return engine.name == "sqlite" and name not in _IN_MEMORY and not Path(name or "").is_file()


def set_up(engine: sa.Engine, create: bool) -> None:
    """Create the tables, or bring them up to date. Without `create`, they must be there."""
    if not create and (is_missing_file(engine) or not sa.inspect(engine).has_table(schema.name)):
        raise RecokitError("no stream has used this --state: check the URL, or start `recokit stream` first")
    with engine.connect() as connection:
        if _version(connection) == SCHEMA_VERSION:
            return
    with engine.begin() as connection:
        # Processes that start together take turns.
        turn = "BEGIN IMMEDIATE" if engine.name == "sqlite" else "SELECT pg_advisory_xact_lock(7365)"
        connection.exec_driver_sql(turn)
        if (found := _version(connection)) is None:
            tables.create_all(connection)
            connection.execute(schema.insert().values(version=SCHEMA_VERSION))
        elif found > SCHEMA_VERSION:
            raise RecokitError(f"the state has schema {found} and this recokit reads {SCHEMA_VERSION}: upgrade recokit")
        else:
            for version in range(found, SCHEMA_VERSION):
                log.info("Migrating the state from schema %d to %d", version, version + 1)
                MIGRATIONS[version](connection)
                connection.execute(schema.update().values(version=version + 1))


def _version(connection: sa.Connection) -> int | None:
    return connection.scalar(sa.select(schema.c.version)) if sa.inspect(connection).has_table(schema.name) else None


def describe(error: Exception) -> str:
    """The driver's own first line, without SQLAlchemy's copy of the statement and the visitors' ids in it."""
    return str(getattr(error, "orig", error)).partition("\n")[0]


@contextmanager
def fatal_database_errors() -> Iterator[None]:
    try:
        yield
    except sa.exc.DBAPIError as error:
        raise RecokitError(f"cannot use the state database: {describe(error)}") from None


def create_engine(text: str) -> sa.Engine:
    """For a SQLite or PostgreSQL URL. No message here quotes it, since it may hold a password."""
    try:
        url = sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError):
        raise RecokitError("--state must be a URL such as sqlite:///state.db or postgresql://USER@HOST/DB") from None
    if url.get_backend_name() == "sqlite":
        # A database in memory lasts as long as its connection, so threads must take turns with the one.
        pool = {"pool_size": 1, "max_overflow": 0} if url.database in _IN_MEMORY else {}
        options = {"check_same_thread": False, "timeout": _IDLE_TRANSACTION_SECONDS}
        engine = sa.create_engine(url, hide_parameters=True, poolclass=sa.QueuePool, connect_args=options, **pool)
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
