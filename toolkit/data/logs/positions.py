"""The numbers that put a session's clicks in order where no time does."""

import polars as pl

from recokit.errors import RecokitError


def read_positions(written: pl.Series) -> pl.Series:
    """As floats, null where a value is no number."""
    numbers = (written if written.dtype.is_numeric() else _from_text(written.cast(pl.String))).cast(pl.Float64)
    return numbers.set(~numbers.is_finite().fill_null(True), None)


def _from_text(text: pl.Series) -> pl.Series:
    if (whole := text.cast(pl.Int64, strict=False)).count() == text.count():
        return whole
    text = text.str.normalize("NFKC").str.strip_chars()
    if len(doubtful := text.filter(text.str.contains(r"^[1-9]\d{0,2}(?:\.\d{3})+$"))):
        raise RecokitError(
            f"the point in the position {doubtful[0]} could mark decimals or thousands: "
            "export that column as whole numbers, or give --position-column none"
        )
    grouped = text.str.contains(r"^\d{1,3}(?:[, ']\d{3})+$").fill_null(False)
    return text.str.replace_all(r"[, ']", "").zip_with(grouped, text).cast(pl.Float64, strict=False)
