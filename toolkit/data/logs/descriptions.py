"""The columns of a log that describe the item and not the click, such as its brand."""

import polars as pl

from recokit.data.ids import MISSING
from recokit.data.logs.id_columns import as_text, cleaned, without_guards
from recokit.data.logs.tables import OTHER

_ENOUGH_RETURNS = 20
# Prices change and products are renamed, so a column may differ between an item's clicks this often, against chance.
_TOLERATED_CHANGE = 0.25
_CURRENCY = r"^(?:\p{Sc}\s*|[A-Z]{3}\s+)|(?:\s*\p{Sc}|\s+[A-Z]{3})$"
_NUMBER = r"^-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][+-][0-9]{1,2})?$"  # 007 is a code
_LONG_CODE = r"^-?[0-9]{16,}$"  # a float would merge two of them


class Descriptions:
    """Keeps each item's latest value of some columns."""

    def __init__(self, columns: dict[str, str]) -> None:
        self.columns = {OTHER + column: name for column, name in columns.items()}  # in a batch: in the result
        self._parts: list[pl.DataFrame] = []

    def add(self, batch: pl.DataFrame) -> None:
        if values := [values_of(batch[key]) for key in self.columns if key in batch]:
            self._parts.append(_latest(pl.DataFrame([as_text(batch["item"]), *values])))

    def finish(self, item_ids: pl.Series, delimited: bool, decimals: bool) -> pl.DataFrame | None:
        """A row for each of `item_ids`."""
        if not self._parts:
            return None
        rows = pl.concat(self._parts, how="diagonal")
        rows = _latest(rows.with_columns(cleaned(rows["item"], "item", delimited, decimals)))
        rows = item_ids.to_frame("item").join(rows, on="item", how="left", maintain_order="left")
        values = [rows[key].alias(name) for key, name in self.columns.items() if rows[key].count()]
        values = list(map(without_guards, values)) if delimited else values
        return pl.DataFrame([item_ids.alias("item_id"), *map(typed, values)]) if values else None


def values_of(column: pl.Series, delimited: bool = False) -> pl.Series:
    """A column of any type as text, and null where a value is missing."""
    text = written(column).str.strip_chars()
    text = without_guards(text) if delimited else text
    return text.set(text.is_in(MISSING).fill_null(False), None)


def written(column: pl.Series) -> pl.Series:
    """A column that plays no role must not stop the reading, so one that cannot be text is null."""
    try:
        return as_text(column) if column.dtype == pl.Binary else column.cast(pl.String)
    except pl.exceptions.PolarsError:
        return pl.repeat(None, len(column), dtype=pl.String, eager=True).alias(column.name)


def typed(text: pl.Series) -> pl.Series:
    """Int64 or Float64 if the values are numbers or amounts of money, and else the text as it is."""
    numbers = text.str.normalize("NFKC").str.replace(_CURRENCY, "")
    if numbers.str.contains(r",[0-9]{1,2}$").any():  # 1.299,50
        numbers = numbers.str.replace_all(r"[.\s]([0-9]{3})", "${1}").str.replace(",", ".", literal=True)
    elif numbers.str.contains(r"\.[0-9]").any():  # 1,299.50
        numbers = numbers.str.replace_all(r",([0-9]{3})", "${1}")
    numbers = numbers.set(~numbers.str.contains(_NUMBER).fill_null(True), None)
    # A word among whole numbers makes them codes. Among prices it is a gap, such as "on request".
    is_measure = "price" in text.name.casefold() or numbers.str.contains(r"\.").any()
    if numbers.count() <= text.count() / 2 or (numbers.count() < text.count() and not is_measure):
        return text
    if (whole := numbers.cast(pl.Int64, strict=False)).count() == numbers.count():
        return whole
    return text if numbers.str.contains(_LONG_CODE).any() else numbers.cast(pl.Float64)


def _latest(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.group_by("item", maintain_order=True).agg(pl.all().last(ignore_nulls=True))


def follows_item(rows: pl.DataFrame, owner: str, column: str) -> bool:
    """Whether the column is nearly constant for an item."""
    # A session counts once, because a column such as the device is constant within it.
    known = rows.unique([owner, "item"], keep="first", maintain_order=True).select("item", column).drop_nulls()
    returns = known.with_columns(first=pl.col(column).first().over("item")).filter(~pl.col("item").is_first_distinct())
    if returns.is_empty():
        return False
    shares = known[column].unique_counts() / len(known)
    by_chance = len(returns) * (1 - float((shares**2).sum()))
    changes = (returns[column] != returns["first"]).sum()
    return by_chance > 0 and changes <= (_TOLERATED_CHANGE * by_chance if len(returns) >= _ENOUGH_RETURNS else 0)
