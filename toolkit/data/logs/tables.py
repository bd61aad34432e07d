"""What every source is reduced to: named columns that arrive in batches, so that no log is held as text."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime
from functools import partial

import polars as pl

from recokit.errors import RecokitError

# Beside the columns that were asked for, a batch has these:
LINE = "line"  # where the row stands in its source, counting from 1
OVERLONG = "overlong"  # only if some row has more fields than the header, so its values may have shifted
OTHER = "other: "  # goes before the name of a column that is asked for in no role
BATCH_ROWS = 200_000
FIRST_ROWS = 10_000

Batches = Callable[[dict[str, str]], Iterator[pl.DataFrame]]


@dataclass(frozen=True)
class Table:
    """`batches({"item": "SKU", "time": "ts"})` gives frames with the columns `item`, `time` and `line`, once.

    Blank rows are left out. A row that cannot be parsed is all nulls, so that it is counted with the other
    unusable ones. `first_rows` is the same for a sample, and may be called at any time before.
    """

    name: str
    columns: list[str]
    batches: Batches
    first_rows: Batches
    unit: str = "row"  # what LINE counts
    delimited: bool = False

    def place(self, line: int) -> str:
        return f"{self.name}, {self.unit} {line}"

    def with_constants(self, constants: dict[str, str]) -> "Table":
        """With more columns, each of which has one value."""
        added = {column: value for column, value in constants.items() if column not in self.columns}

        def extended(batches: Batches, wanted: dict[str, str]) -> Iterator[pl.DataFrame]:
            values = [pl.lit(added[column]).alias(role) for role, column in wanted.items() if column in added]
            for batch in batches({role: column for role, column in wanted.items() if column not in added}):
                yield batch.with_columns(values)

        return replace(
            self,
            columns=[*self.columns, *added],
            batches=partial(extended, self.batches),
            first_rows=partial(extended, self.first_rows),
        )


class EmptyTableError(RecokitError):
    """A source without even a header. One such file among many is no reason to stop."""

    def __init__(self, name: str) -> None:
        super().__init__(f"{name} is empty: export it again")


def series_of(values: Sequence[object]) -> pl.Series:
    """Python values as a column: of their own type if they share one that Polars holds exactly, or else as text."""
    types = set(map(type, values)) - {type(None)}
    if len(types) == 1 and types <= {str, bytes, float, bool, date, datetime}:
        return pl.Series(values)
    if types == {list}:
        return pl.Series([None if each is None else list(map(_text, each)) for each in values], dtype=pl.List(str))  # type: ignore[call-overload]
    return pl.Series(list(map(_text, values)), dtype=pl.String)


def _text(value: object) -> str | None:
    if isinstance(value, float):
        return None if value != value else str(value).removesuffix(".0")
    return None if value is None else str(value)


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0]
