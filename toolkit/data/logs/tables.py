"""What every source is reduced to: named columns that arrive in batches, so that no log is held as text."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime

import polars as pl

from recokit.errors import RecokitError

# Beside the columns that were asked for, a batch has these:
LINE = "line"  # where the row stands in its source, counting from 1
OVERLONG = "overlong"  # only if some row has more fields than the header, so its values may have shifted
BATCH_ROWS = 200_000


@dataclass(frozen=True)
class Table:
    """`batches({"item": "SKU", "time": "ts"})` gives frames with the columns `item`, `time` and `line`, once.

    Blank rows are left out. A row that cannot be parsed is all nulls, so that it is counted with the other
    unusable ones. Where the `item` column holds lists, each element becomes a row.
    """

    name: str
    columns: list[str]
    batches: Callable[[dict[str, str]], Iterator[pl.DataFrame]]
    unit: str = "row"  # what LINE counts
    delimited: bool = False

    def place(self, line: int) -> str:
        return f"{self.name}, {self.unit} {line}"


class EmptyTableError(RecokitError):
    """A source without even a header. One such file among many is no reason to stop."""

    def __init__(self, name: str) -> None:
        super().__init__(f"{name} is empty: export it again")


def series_of(values: Sequence[object]) -> pl.Series:
    """Python values as a column: of their own type if they share one that Polars holds exactly, or else as text."""
    types = set(map(type, values)) - {type(None)}
    if len(types) == 1 and types <= {str, float, bool, date, datetime}:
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
