"""The rules of `recokit.data.ids`, for whole columns."""

import polars as pl

from recokit.data.ids import DECIMAL, EXACT_FLOATS, SHORTENED, WHOLE, as_id
from recokit.errors import RecokitError

_ROUNDED = r"^[0-9](?:[.,][0-9]+)?[eE]\+[0-9][0-9]$"
# A spreadsheet runs a cell that starts like this as a formula, unless an apostrophe comes first.
_FORMULA = r"'*\s*[=+\-@]"
_UUID_BYTES = 16


def as_text(values: pl.Series) -> pl.Series:
    """A column of ids of any type as text."""
    if values.dtype == pl.Binary:
        return _from_bytes(values)
    if not values.dtype.is_float():
        return values.cast(pl.String)
    if (values.fill_nan(None).abs() > (2**24 if values.dtype == pl.Float32 else EXACT_FLOATS)).any():
        raise RecokitError(f"the {values.name} ids are floats too large to be exact: load that column as text")
    return values.cast(pl.Float64).fill_nan(None).cast(pl.String).str.strip_suffix(".0")


def _from_bytes(values: pl.Series) -> pl.Series:
    """Parquet and databases hold a UUID as 16 bytes, and some older writers hold text as bytes too."""
    digits = values.bin.encode("hex")
    is_ascii_text = digits.str.contains("^(?:[2-7].)*$").all()
    if is_ascii_text or not (values.bin.size() == _UUID_BYTES).all():
        return values.cast(pl.String)
    return digits.str.replace("(.{8})(.{4})(.{4})(.{4})(.{12})", "${1}-${2}-${3}-${4}-${5}")


def cleaned(ids: pl.Series, role: str, delimited: bool = False, decimals: bool = False) -> pl.Series:
    """`as_id` for a whole column, which shows by itself whether 7.0 is a name: it is, beside an id such as 7.5."""
    if not ids.str.contains(r"^[\s']|\s$|\.0+$|[eE]\+").any():
        return ids
    ids = ids.str.strip_chars()
    if len(shortened := ids.filter(ids.str.contains(SHORTENED)).unique()):
        ids = ids.replace(shortened, list(map(as_id, shortened)))
    if len(rounded := ids.filter(ids.str.contains(_ROUNDED))):
        raise RecokitError(f"the {role} id {rounded[0]} is a rounded number: export that column again, as text")
    if delimited:
        ids = without_guards(ids)
    return ids if decimals or ids.str.contains(DECIMAL).any() else ids.str.replace(WHOLE, "${1}")


def without_formulas(text: pl.Expr) -> pl.Expr:
    """For writing CSV."""
    return pl.when(text.str.contains(f"^{_FORMULA}")).then("'" + text).otherwise(text)


def without_guards(text: pl.Series) -> pl.Series:
    """Undoes `without_formulas`."""
    return text.str.replace(f"^'({_FORMULA})", "${1}")
