"""What makes two ids the same. Ids are text: 7, 7.0 and " 7" are one item, and "007" is another."""

import re
import unicodedata
from collections.abc import Container, Iterable
from decimal import Decimal
from functools import lru_cache
from numbers import Integral, Real
from uuid import UUID

import polars as pl

from recokit.errors import RecokitError

# What databases, pandas, R, spreadsheets, JavaScript and analytics tools write where there is no value.
_PLACEHOLDERS = (
    "null",
    "(null)",
    "<null>",
    "none",
    "(none)",
    "nil",
    "n/a",
    "#n/a",
    "(not set)",
    "undefined",
    "unknown",
)
MISSING = frozenset(
    {spelling for word in _PLACEHOLDERS for spelling in (word, word.upper(), word.title())}
    | {"", "-", "NA", "<NA>", "nan", "NaN", "NAN", r"\N", "[object Object]", str(UUID(int=0))}
)

_WHOLE = r"^(-?(?:0|[1-9][0-9]*))\.0+$"  # pandas writes 7 as 7.0 in a column with gaps
_SHORTENED = r"^[1-9](?:\.[0-9]+)?e\+(?:0[5-9]|1[0-4])$"  # R writes 200000 as 2e+05, which is exact up to 15 digits
_ROUNDED = r"^[0-9](?:[.,][0-9]+)?[eE]\+[0-9][0-9]$"
_NUMBER = re.compile(f"{_WHOLE}|{_SHORTENED}")
# A spreadsheet runs a cell that starts like this as a formula, unless an apostrophe comes first.
_FORMULA = r"'*\s*[=+\-@]"
_EXACT_FLOATS = 2**53  # above it, several whole numbers share one float


def as_id(value: object, known: Container[str] = ()) -> str:
    """One id, cleaned as a log's are. One that is `known` stays as it is, since 7.0 can be a name."""
    if isinstance(value, str):
        return str(value) if value in known else _clean(value)
    if isinstance(value, UUID):
        return str(value)
    if isinstance(value, Integral) and not isinstance(value, bool):
        return str(int(value))
    if isinstance(value, Real | Decimal) and not isinstance(value, bool):
        if float(value).is_integer() and abs(float(value)) <= _EXACT_FLOATS:
            return str(int(float(value)))
        raise RecokitError(f"{value} is not an id: give text or a whole number")
    raise RecokitError(f"a {type(value).__name__} is not an id: give text or a whole number")


def _clean(text: str) -> str:
    text = text.strip()
    if _NUMBER.match(text) and (number := Decimal(text)) == number.to_integral_value():
        return f"{number.to_integral_value():f}"
    return text


def listed(values: Iterable[object], argument: str) -> Iterable[object]:
    # A string is iterable too, and would be read as one id a letter.
    if isinstance(values, str | bytes) or not hasattr(values, "__iter__"):
        raise RecokitError(f"{argument} must be a list of item ids, such as [{values!r}]")
    return values


def as_ids(values: Iterable[object], argument: str, known: Container[str] = ()) -> list[str]:
    return [as_id(value, known) for value in listed(values, argument)]


def spellings(values: Iterable[object], argument: str) -> frozenset[str]:
    """Ids both as written and cleaned, for a rule that is made before it meets a model."""
    given = list(listed(values, argument))
    return frozenset(as_ids(given, argument)).union(value for value in given if isinstance(value, str))


def as_text(values: pl.Series) -> pl.Series:
    """A column of ids of any type as text."""
    if not values.dtype.is_float():
        return values.cast(pl.String)
    if (values.fill_nan(None).abs() > (2**24 if values.dtype == pl.Float32 else _EXACT_FLOATS)).any():
        raise RecokitError(f"the {values.name} ids are floats too large to be exact: load that column as text")
    return values.cast(pl.Float64).fill_nan(None).cast(pl.String).str.strip_suffix(".0")


def cleaned(ids: pl.Series, role: str, delimited: bool = False) -> pl.Series:
    """`as_id` for a whole column, which shows by itself whether 7.0 is a name: it is, beside an id such as 7.5."""
    if not ids.str.contains(r"^[\s']|\s$|\.0+$|[eE]\+").any():
        return ids
    ids = ids.str.strip_chars()
    if len(shortened := ids.filter(ids.str.contains(_SHORTENED)).unique()):
        ids = ids.replace(shortened, list(map(_clean, shortened)))
    if len(rounded := ids.filter(ids.str.contains(_ROUNDED))):
        raise RecokitError(f"the {role} id {rounded[0]} is a rounded number: export that column again, as text")
    if delimited:
        ids = without_guards(ids)
    return ids if has_decimals(ids) else ids.str.replace(_WHOLE, "${1}")


def has_decimals(ids: pl.Series) -> bool:
    return bool(ids.str.contains(r"^[0-9]+\.[0-9]*[1-9][0-9]*$").any())


def without_formulas(text: pl.Expr) -> pl.Expr:
    """For writing CSV."""
    return pl.when(text.str.contains(f"^{_FORMULA}")).then("'" + text).otherwise(text)


def without_guards(text: pl.Series) -> pl.Series:
    """Undoes `without_formulas`."""
    return text.str.replace(f"^'({_FORMULA})", "${1}")


@lru_cache(maxsize=1024)
def label(text: str) -> str:
    """Unlike ids, event types and categories are words: 'View' and 'view' are one."""
    return unicodedata.normalize("NFKC", text).strip().rstrip(".").casefold()


def as_event_type(value: object) -> str | None:
    text = "" if value is None else as_id(value)
    return None if text in MISSING else label(text)
