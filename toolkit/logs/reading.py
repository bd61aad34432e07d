"""From a click log to Sessions."""

from typing import Any

import numpy as np
import polars as pl

from recokit.arrays import offsets_of
from recokit.sessions import Sessions


def read_sessions(source: Any, **options: Any) -> Sessions:
    """Read a CSV of `session_id,item_id,position`, or lists of items."""
    if isinstance(source, Sessions):
        return source
    if isinstance(source, list):
        return Sessions.from_lists(source)
    log = pl.read_csv(source, infer_schema=False).with_row_index("row")
    log = log.sort(pl.col("row").min().over("session_id"), maintain_order=True)
    item_ids = log["item_id"].unique(maintain_order=True)
    runs = log["session_id"].rle().struct.unnest()
    items = log["item_id"].cast(pl.Enum(item_ids)).to_physical().to_numpy().astype(np.int32)
    return Sessions(item_ids.to_list(), items, offsets_of(runs["len"].to_numpy()), runs["value"])
