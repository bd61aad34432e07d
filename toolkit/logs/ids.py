"""Ids are text. A log's ids are numbered as they arrive, and each distinct one is cleaned only once."""

import unicodedata

import numpy as np
import polars as pl

from recokit.arrays import Ints
from recokit.errors import RecokitError

# A spreadsheet runs a cell that starts like this as a formula, unless an apostrophe comes first.
_FORMULA = r"'*\s*[=+\-@]"


def without_formulas(text: pl.Expr) -> pl.Expr:
    """For writing CSV. Reading it takes the apostrophe off again."""
    return pl.when(text.str.contains(f"^{_FORMULA}")).then("'" + text).otherwise(text)


def as_text(values: pl.Series) -> pl.Series:
    if not values.dtype.is_float():
        return values.cast(pl.String)
    # A float holds every whole number up to this one, and above it several ids share one value.
    if (values.fill_nan(None).abs() > 2 ** (24 if values.dtype == pl.Float32 else 53)).any():
        raise RecokitError(f"the {values.name} ids are floats too large to be exact: load that column as text")
    return values.cast(pl.Float64).fill_nan(None).cast(pl.String).str.strip_suffix(".0")


def cleaned(ids: pl.Series, role: str, delimited: bool) -> pl.Series:
    """Without the spaces around them and the marks that pandas or a CSV writer added. A blank id becomes null."""
    if not ids.str.contains(r"^[\s']|\s$|^$|\.0+$|[eE]\+").any():
        return ids
    ids = ids.str.strip_chars().replace("", None)
    if len(rounded := ids.filter(ids.str.contains(r"^\d(?:[.,]\d+)?[eE]\+\d\d$"))):
        raise RecokitError(f"the {role} id {rounded[0]} is a rounded number: export that column again, as text")
    if delimited:
        ids = ids.str.replace(f"^'({_FORMULA})", "${1}")
    # pandas writes 7 as 7.0 in a column with gaps. Beside an id such as 7.5, though, 7.0 is a name.
    whole = ids.str.contains(r"^-?(?:0|[1-9]\d*)\.0+$")
    if not (ids.str.contains(r"^\d+\.\d+$") & ~whole).any():
        ids = ids.str.replace(r"\.0+$", "").zip_with(whole.fill_null(False), ids)
    return ids


class Numbering:
    """Numbers one column's texts across batches, so that each is held once."""

    def __init__(self) -> None:
        self._categories = pl.Categories.random()
        self.dtype = pl.Categorical(self._categories)

    def finish(self, column: pl.Series, delimited: bool) -> tuple[Ints, pl.Series]:
        """(a code for each row, -1 where it is blank; the text of each code)"""
        codes = column.to_physical().cast(pl.Int32).fill_null(-1).to_numpy()
        written = self._categories.to_series()
        texts = cleaned(written, column.name, delimited)
        if texts is written:
            return codes, texts
        distinct = texts.drop_nulls().unique(maintain_order=True)
        merged = texts.cast(pl.Enum(distinct)).to_physical().cast(pl.Int32).fill_null(-1).to_numpy()
        return np.append(merged, np.int32(-1))[codes], distinct


def by_first_appearance(codes: Ints, count: int) -> tuple[Ints, Ints]:
    """([7, 2, 7], 8) -> ([0, 1, 0], [7, 2]). Nothing downstream then depends on how ids are spelled or hashed."""
    used = pl.Series(codes).unique(maintain_order=True).to_numpy()
    renumbered = np.empty(count, np.int32)
    renumbered[used] = np.arange(len(used))
    return renumbered[codes], used


def label(text: str) -> str:
    """Unlike ids, event types and categories are words: 'View' and 'view' are one."""
    return unicodedata.normalize("NFKC", text).strip().rstrip(".").casefold()
