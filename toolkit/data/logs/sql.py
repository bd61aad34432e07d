"""Databases, through SQLAlchemy. No message shows a URL's password."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import polars as pl
import sqlalchemy as sa

from recokit.data.logs.tables import BATCH_ROWS, FIRST_ROWS, LINE, Table, first_line, series_of
from recokit.data.names import listing
from recokit.errors import RecokitError


@contextmanager
def connect(database: str | sa.URL | sa.Engine, *, create: bool = False) -> Iterator[sa.Connection]:
    """A connection that keeps nothing unless it is committed. What goes wrong inside is a RecokitError."""
    if not isinstance(database, str | sa.URL | sa.Engine):
        raise RecokitError(f"cannot read a {type(database).__name__}: give a database URL or an engine")
    engine = database if isinstance(database, sa.Engine) else _engine(database, create)
    try:
        with engine.connect() as connection:
            yield connection
    except sa.exc.SQLAlchemyError as error:
        cause = first_line(getattr(error, "orig", None) or error)
        if engine.url.password:
            cause = cause.replace(engine.url.password, "***")
        raise RecokitError(f"{_shown(engine.url)}: {cause}; check the URL and the table or query") from None
    finally:
        if engine is not database:
            engine.dispose()


def _engine(database: str | sa.URL, create: bool) -> sa.Engine:
    try:
        url = sa.make_url(database)
        # What follows a bare @ in a password is taken for the host, which drivers name in their errors.
        if "@" in (url.host or "") or (url.password and "@" in (url.database or "")):
            raise ValueError
    except (sa.exc.ArgumentError, ValueError):
        raise RecokitError(
            "the database URL is not like postgresql://user:password@host/name; write an @ in a password as %40"
        ) from None
    if url.get_backend_name() == "postgres":  # as hosting services write it
        url = url.set(drivername=url.drivername.replace("postgres", "postgresql", 1))
    # SQLite would answer a mistyped path by making an empty database there.
    is_file = url.get_backend_name() == "sqlite" and "uri" not in url.query
    if is_file and not create and not Path(url.database or "").is_file():
        raise RecokitError(f"there is no database at {_shown(url)}: an absolute path takes four slashes")
    try:
        return sa.create_engine(url)
    except sa.exc.NoSuchModuleError:
        raise RecokitError(f"{url.drivername}:// is no database that SQLAlchemy knows: give a local file") from None
    except ImportError as error:
        raise RecokitError(f"{url.drivername}:// needs the driver {error.name}: install it with pip") from None
    except (sa.exc.ArgumentError, ValueError):
        raise RecokitError(f"{_shown(url)} is not a valid URL for its database: check its slashes") from None


def _shown(url: sa.URL) -> str:
    """Options are left out too, since they may hold a password or a token."""
    return url.set(query={}).render_as_string(hide_password=True)


def locate(connection: sa.Connection, table: str) -> tuple[str, str | None]:
    """(name, schema). `shop.clicks` is a table in the schema `shop`, if there is such a schema."""
    schema, _, name = table.partition(".")
    return (name, schema) if name and schema in sa.inspect(connection).get_schema_names() else (table, None)


def sql_table(connection: sa.Connection, table: str | None, query: str | None) -> Table:
    connection = connection.execution_options(stream_results=True)
    database = _shown(connection.engine.url)
    if table is not None and query is not None:
        raise RecokitError("give either --table or --query, not both")
    if query is not None:
        # The query goes to the database as it was typed: a colon or a percent sign is no parameter.
        result = connection.exec_driver_sql(query, execution_options={"no_parameters": True})
        if not result.returns_rows:
            raise RecokitError("the query returns no rows: --query takes a SELECT")
    else:
        inspector = sa.inspect(connection)
        name, schema = locate(connection, table or "")
        if not name or not inspector.has_table(name, schema):
            tables = listing(inspector.get_table_names() + inspector.get_view_names()) or "none"
            problem = f"has no table {table!r}" if table else "needs --table or --query"
            raise RecokitError(f"{database} {problem}; its tables are: {tables}")
        result = connection.execute(sa.select(sa.text("*")).select_from(sa.table(name, schema=schema)))
    columns, first_rows = list(result.keys()), [result.fetchmany(FIRST_ROWS)]

    def batches(parts: Iterable[Sequence[sa.Row[Any]]], wanted: dict[str, str]) -> Iterator[pl.DataFrame]:
        places = {role: columns.index(column) for role, column in wanted.items()}
        first = 1
        for rows in filter(None, parts):
            batch = {role: series_of([row[place] for row in rows]) for role, place in places.items()}
            yield pl.DataFrame(batch).with_row_index(LINE, first)
            first += len(rows)

    all_rows = chain(first_rows, result.partitions(BATCH_ROWS))
    return Table(
        f"{table or 'the query'} in {database}", columns, partial(batches, all_rows), partial(batches, first_rows)
    )
