"""Parquet files, and Polars and pandas frames."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from recokit.data.logs.tables import BATCH_ROWS, FIRST_ROWS, LINE, Table, series_of


def polars_table(name: str, frame: pl.LazyFrame) -> Table:
    leaves = dict(
        leaf
        for place, (column, dtype) in enumerate(frame.collect_schema().items())
        for leaf in _leaves(column, pl.nth(place), dtype)
    )

    def batches(rows: pl.LazyFrame, wanted: dict[str, str]) -> Iterator[pl.DataFrame]:
        chosen = rows.select(leaves[column].alias(role) for role, column in wanted.items())
        yield from chosen.with_row_index(LINE, 1).collect_batches(chunk_size=BATCH_ROWS)

    return Table(name, list(leaves), partial(batches, frame), partial(batches, frame.head(FIRST_ROWS)))


def _leaves(name: str, values: pl.Expr, dtype: Any) -> Iterator[tuple[str, pl.Expr]]:
    """A struct's fields are columns named `struct.field`, and so are those of a list of structs."""
    if isinstance(dtype, pl.Struct):
        for field in dtype.fields:
            yield from _leaves(f"{name}.{field.name}", values.struct.field(field.name), field.dtype)
    elif isinstance(dtype, pl.List):
        for column, element in _leaves(name, pl.element(), dtype.inner):
            yield column, values.list.eval(element)
    else:
        yield name, values


def pandas_table(frame: Any) -> Table:
    """Column by column, because Polars' own conversion needs pyarrow and refuses columns of mixed types."""
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    columns = list(map(str, frame.columns))
    batches, first_rows = (partial(_pandas_batches, rows, columns) for rows in (frame, frame.iloc[:FIRST_ROWS]))
    return Table("the data frame", columns, batches, first_rows)


def _pandas_batches(frame: Any, columns: list[str], wanted: dict[str, str]) -> Iterator[pl.DataFrame]:
    for start in range(0, len(frame), BATCH_ROWS):
        rows = slice(start, start + BATCH_ROWS)
        batch = {role: _from_pandas(frame.iloc[rows, columns.index(column)]) for role, column in wanted.items()}
        yield pl.DataFrame(batch).with_row_index(LINE, start + 1)


def _from_pandas(column: Any) -> pl.Series:
    if column.dtype.kind == "M":
        utc = column if column.dt.tz is None else column.dt.tz_convert(None)
        return pl.Series(utc.to_numpy("datetime64[us]"))
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iufb":
        return pl.Series(column.to_numpy())
    values = column.astype(object).where(column.notna(), None)
    return series_of([value.tolist() if isinstance(value, np.ndarray) else value for value in values.tolist()])
