"""The columns of a log that describe the item and not the click, such as its brand."""

from collections.abc import Collection

import polars as pl

from recokit.data.ids import MISSING, as_text, cleaned, without_guards

_ROWS_JUDGED = 50_000
_ENOUGH_RETURNS = 20
# Prices change and products are renamed, so a column may differ between an item's clicks this often, against chance.
_TOLERATED_CHANGE = 0.25
_CURRENCY = r"^(?:\p{Sc}\s*|[A-Z]{3}\s+)|(?:\s*\p{Sc}|\s+[A-Z]{3})$"
_NUMBER = r"^-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:e[+-][0-9]{1,2})?$"  # 007 is a code
_LONG_CODE = r"^-?[0-9]{16,}$"  # a float would merge two of them


class Descriptions:
    """Keeps each item's latest value of those `columns` that are `certain` or prove nearly constant for an item."""

    def __init__(self, columns: dict[str, str], certain: Collection[str]) -> None:
        self.columns = columns  # name in a batch: name in the result
        self._certain = certain
        self._parts: list[pl.DataFrame] = []

    def add(self, batch: pl.DataFrame, owner: str) -> None:
        if not self.columns or batch.is_empty():
            return
        rows = batch.select(
            owner, as_text(batch["item"]), *(values_of(batch[key]) for key in self.columns if key in batch)
        )
        if not self._parts:
            judged = rows.head(_ROWS_JUDGED).unique([owner, "item"], keep="first", maintain_order=True)
            self.columns = {
                key: name for key, name in self.columns.items() if key in self._certain or _follows_item(judged, key)
            }
        self._parts.append(_latest(rows.select("item", *(key for key in self.columns if key in rows))))

    def finish(self, item_ids: pl.Series, delimited: bool) -> pl.DataFrame | None:
        """A row for each of `item_ids`."""
        if not self.columns or not self._parts:
            return None
        rows = pl.concat(self._parts, how="diagonal")
        rows = _latest(rows.with_columns(cleaned(rows["item"], "item", delimited)))
        rows = item_ids.to_frame("item").join(rows, on="item", how="left", maintain_order="left")
        values = [rows[key].alias(name) for key, name in self.columns.items() if rows[key].count()]
        values = list(map(without_guards, values)) if delimited else values
        return pl.DataFrame([item_ids.alias("item_id"), *map(typed, values)]) if values else None


def values_of(column: pl.Series, delimited: bool = False) -> pl.Series:
    """An attribute as text, and null where it is missing."""
    text = column.cast(pl.String, strict=False).str.strip_chars()
    text = without_guards(text) if delimited else text
    return text.set(text.is_in(MISSING).fill_null(False), None)


def typed(text: pl.Series) -> pl.Series:
    """Int64 or Float64 if every value is a number or an amount of money, and else the text as it is."""
    numbers = text.str.replace(_CURRENCY, "")
    if numbers.str.contains(r",[0-9]{1,2}$").any():  # 1.299,50
        numbers = numbers.str.replace_all(r"[.\s]([0-9]{3})", "${1}").str.replace(",", ".", literal=True)
    elif numbers.str.contains(r"\.[0-9]").any():  # 1,299.50
        numbers = numbers.str.replace_all(r",([0-9]{3})", "${1}")
    if not numbers.count() or not numbers.str.contains(_NUMBER).all():
        return text
    if (whole := numbers.cast(pl.Int64, strict=False)).count() == numbers.count():
        return whole
    return text if numbers.str.contains(_LONG_CODE).any() else numbers.cast(pl.Float64)


def _latest(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.group_by("item", maintain_order=True).agg(pl.all().last(ignore_nulls=True))


def _follows_item(rows: pl.DataFrame, column: str) -> bool:
    """`rows` has one row for each session and item, because a column such as the device is constant in a session."""
    known = rows.select("item", column).drop_nulls()
    returns = known.with_columns(first=pl.col(column).first().over("item")).filter(~pl.col("item").is_first_distinct())
    if returns.is_empty():
        return False
    shares = known[column].unique_counts() / len(known)
    by_chance = len(returns) * (1 - float((shares**2).sum()))
    changes = (returns[column] != returns["first"]).sum()
    return by_chance > 0 and changes <= (_TOLERATED_CHANGE * by_chance if len(returns) >= _ENOUGH_RETURNS else 0)
