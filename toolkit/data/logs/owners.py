"""Whose clicks they are, where the ids alone would merge shoppers."""

import numpy as np
import polars as pl

from recokit.data.ids import WITHIN
from recokit.data.reading import Reading
from recokit.errors import RecokitError

_CROWD = 3  # times the clicks of the busiest other visitor


def with_one_owner(
    rows: pl.DataFrame, texts: dict[str, pl.Series], is_sure: bool
) -> tuple[pl.DataFrame, pl.Series, bool]:
    """(the rows without `visitor`, the ids of their sessions, whether those count only within a visitor)"""
    pairs = rows.select("session", "visitor").filter(pl.col("session") >= 0).unique(maintain_order=True)
    if not is_sure and not _are_shared(pairs):
        return rows.drop("visitor"), texts["session"], False
    visitors = texts["visitor"].gather(pairs["visitor"].replace(-1, None))
    ids = (visitors + WITHIN).fill_null("") + texts["session"].gather(pairs["session"])
    codes = rows.join(pairs.with_row_index("code"), on=pairs.columns, how="left", maintain_order="left")["code"]
    return rows.drop("visitor").with_columns(session=codes.cast(pl.Int32).fill_null(-1)), ids, True


def _are_shared(pairs: pl.DataFrame) -> bool:
    """Several visitors have one session id, and more often than somebody signs in during a session."""
    is_named = pl.col("visitor") >= 0
    sessions = pairs.group_by("session").agg(named=is_named.sum(), nameless=(~is_named).any())
    shared = (sessions["named"] > 1).sum()
    return shared > ((sessions["named"] == 1) & sessions["nameless"]).sum()


def refuse_shared_zero(visitors: pl.Series, ids: pl.Series, reading: Reading, log_name: str) -> None:
    """Many shops number their guests 0, and many data sets their first user."""
    if "0" in reading.keep_ids or (zero := ids.index_of("0")) is None:
        return
    clicks = np.bincount(visitors.to_numpy() + 1, minlength=len(ids) + 1)[1:]
    if len(clicks) > 1 and clicks[zero] > _CROWD * max(_CROWD, np.delete(clicks, zero).max()):
        raise RecokitError(
            f"{log_name}: the visitor 0 has {clicks[zero]:,} events, far more than any other; "
            "give --missing-id 0 if it stands for every guest, or --keep-id 0 if it is one person"
        )
