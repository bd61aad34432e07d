"""A row that lists several items, as a real list or as text, becomes one row for each."""

import polars as pl

from recokit.data.ids import AROUND_ENTRY, AROUND_LIST, entry_pattern
from recokit.data.logs.id_columns import as_text
from recokit.data.names import plain
from recokit.errors import RecokitError

_BRACKETED = r"(?s)^\s*[\[{].*[\]}]\s*$"
_PLURAL_ENDINGS = ("s", "list", "seq", "sequence", "history")
# Without brackets, a list must not look like a name: "green tent" and "Tent, green" are one item each.
_WORD, _CODE = r"[^\s,;|>]+", r"[^\s,;|>]*\d[^\s,;|>]*"
_BARE_LISTS = {mark: rf"^(?:{_WORD}(?:[{mark}]{_WORD})+|{_CODE}(?: ?[{mark}] ?{_CODE})+)$" for mark in ",;|>"}
_BARE_LISTS[" "] = rf"^{_CODE}(?: {_CODE})+$"
_LISTS_AMONG_CELLS = 0.1  # most sessions and orders have one item


def separator_in(cells: pl.Series, owners: pl.Series, place: str, column: str) -> str | None:
    """What stands between the items that these cells list. None if they are no lists."""
    cells = cells.drop_nulls()
    bracketed = cells.filter(cells.str.contains(_BRACKETED))
    if bracketed.str.contains(r"""\{\s*["'][^"']*["']\s*:""").any():
        raise RecokitError(f"{place}: the column {column!r} holds a list of objects; export the log as JSON Lines")
    if len(bracketed) > len(cells) / 2:
        if bracketed.str.contains(",").any():
            return ","
        if bracketed.str.contains(r"^\s*\[[^\]]*\]\s*$").all():  # as NumPy prints; braces alone may hold a GUID
            return " "
    for mark, pattern in _BARE_LISTS.items():
        if cells.str.contains(pattern).sum() > _LISTS_AMONG_CELLS * len(cells) and (
            plain(column).endswith(_PLURAL_ENDINGS) or column.endswith(":token_seq")
        ):
            return mark
    for mark, pattern in _BARE_LISTS.items():
        suspects = cells.filter(cells.str.contains(pattern if mark == " " else f"[{mark}]"))
        if len(suspects) > max(1, len(cells) / 3) and owners.is_unique().all():
            raise RecokitError(
                f"{place}: each session has one row, and {suspects[0][:40]!r} could be a list of items; "
                f"give --item-separator {mark!r}, or --item-separator none"
            )
    return None


def one_item_a_row(batch: pl.DataFrame, separator: str | None = None) -> pl.DataFrame:
    """Another list is spread beside the items if it is as long as theirs, and is otherwise joined into one value."""
    items = [name for name in batch.columns if name.split()[0] == "item"]
    if separator is not None:
        written = [name for name in batch.columns if name in items or is_bracketed(batch[name])]
        batch = batch.with_columns(_split(batch[name], separator) for name in written)
    if len(items) > 1:
        parts = [_as_lists(batch[name]).fill_null([]) for name in items]
        batch = batch.drop(items).with_columns(item=pl.concat_list(parts))
    lists = [name for name, dtype in batch.schema.items() if dtype == pl.List and name != "item"]
    if batch["item"].dtype != pl.List:
        return batch.with_columns(_joined(batch[name]) for name in lists)
    lengths = batch["item"].list.len()
    batch = batch.filter(lengths.ne_missing(0))
    spread = batch.select(pl.exclude(lists)).with_row_index("row").explode("item", empty_as_null=False)
    rows, places = spread["row"], spread.select(pl.int_range(pl.len()).over("row")).to_series()
    return spread.drop("row").with_columns(_beside(batch[name], batch["item"], rows, places) for name in lists)


def _beside(lists: pl.Series, items: pl.Series, rows: pl.Series, places: pl.Series) -> pl.Series:
    fits = (lists.list.len() == items.list.len()).fill_null(False)
    if lists.dtype.inner.is_nested():  # type: ignore[attr-defined]
        return _joined(lists).gather(rows)
    if fits.all():
        return lists.explode(empty_as_null=False)
    firsts = (lists.list.len().fill_null(0) * fits).cum_sum().shift(fill_value=0).gather(rows)
    values = as_text(lists.filter(fits).explode(empty_as_null=False)).gather(
        (firsts + places).set(~fits.gather(rows), None)
    )
    return values.zip_with(fits.gather(rows), _joined(lists).gather(rows))


def _joined(lists: pl.Series) -> pl.Series:
    """A path of categories, as a rule."""
    if lists.dtype.inner.is_nested():  # type: ignore[attr-defined]
        return pl.repeat(None, len(lists), dtype=pl.String, eager=True).alias(lists.name)
    return lists.cast(pl.List(pl.String)).list.join("/")


def _as_lists(values: pl.Series) -> pl.Series:
    if values.dtype == pl.List:
        return values.cast(pl.List(pl.String))
    return as_text(values).reshape((-1, 1)).cast(pl.List(pl.String))


def is_bracketed(values: pl.Series) -> bool:
    return values.dtype == pl.String and bool(values.count()) and values.str.contains(_BRACKETED).all()


def _split(cells: pl.Series, separator: str) -> pl.Series:
    """`split_ids` for a column."""
    if cells.dtype != pl.String:
        return cells
    entries = cells.str.strip_chars(AROUND_LIST).str.extract_all(entry_pattern(separator))
    return entries.list.eval(pl.element().str.strip_chars(AROUND_ENTRY))
