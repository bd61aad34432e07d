"""The numbers that put a session's clicks in order where no time does."""

import logging

import numpy as np
import polars as pl

from recokit.data.logs.ordering import click_order
from recokit.errors import RecokitError

log = logging.getLogger("recokit")

DOUBTFUL_NAMES = ("position", "pos", "order")
_ODD_SHARE = 0.1  # of rows that were lost or written twice
_LAST_ON_A_PAGE = 100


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


def counts_clicks(rows: pl.DataFrame, owner: str, place: str, column: str) -> bool:
    """Whether a column called position orders the clicks of a log without times, or is the item's place on a page."""
    positions = rows["position"]
    if positions.null_count() > _ODD_SHARE * len(rows):
        return False  # an item that was not reached from a list has no place in one
    order, owners = click_order(rows, owner)
    within = owners[1:] == owners[:-1]
    if (np.diff(order)[within] > 0).all():
        return True  # the file has the same order
    steps = np.diff(positions.to_numpy()[order])
    is_copy = (steps == 0) & (np.diff(rows["item"].to_numpy()[order]) == 0)
    steps = steps[within & ~is_copy]
    if (steps != 1).mean() <= _ODD_SHARE or np.nanmedian(positions.to_numpy()) > _LAST_ON_A_PAGE:
        return True
    if (steps == 0).mean() >= _ODD_SHARE:
        log.info(f"{place}: {column!r} repeats within sessions, so the order of the rows is that of the clicks")
        return False
    raise RecokitError(
        f"{place}: {column!r} could be the order of the clicks or an item's place on a page; "
        f"give --position-column {column!r}, or --position-column none for the order of the rows"
    )
