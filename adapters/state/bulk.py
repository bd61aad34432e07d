"""Writing many rows with one call of the driver."""

from collections.abc import Callable, Sequence
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

Insert = sqlite.Insert | postgresql.Insert


def insert(engine: sa.Engine, table: sa.Table) -> Insert:
    """An INSERT that takes ON CONFLICT."""
    return sqlite.insert(table) if engine.name == "sqlite" else postgresql.insert(table)


class BulkInsert:
    """Inserts tuples with a value for each column of the table. Given dicts, SQLAlchemy takes several times as long."""

    def __init__(self, engine: sa.Engine, table: sa.Table, on_conflict: Callable[[Insert], Insert] | None = None):
        self._columns, self._by_column = table.c.keys(), engine.name == "postgresql"
        statement = insert(engine, table)
        if self._by_column:  # one statement for all rows, which spares the server a round for each
            arrays = [sa.bindparam(column.name, type_=postgresql.ARRAY(column.type)) for column in table.c]
            rows = sa.func.unnest(*arrays).table_valued(*self._columns).render_derived()
            statement = statement.from_select(self._columns, sa.select(rows))
        self._sql = str((on_conflict(statement) if on_conflict else statement).compile(engine))

    def __call__(self, connection: sa.Connection, rows: Sequence[tuple[Any, ...]]) -> None:
        if not rows:
            return
        if self._by_column:
            columns = map(list, zip(*rows, strict=True))
            connection.exec_driver_sql(self._sql, dict(zip(self._columns, columns, strict=True)))
        else:
            connection.exec_driver_sql(self._sql, rows)
