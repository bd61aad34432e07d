"""Putting events in order: each session's clicks together and in sequence, and the oldest session first."""

import numpy as np
import polars as pl

from recokit.support.arrays import Ints, offsets_of, ranges


def click_order(rows: pl.DataFrame, owner: str) -> tuple[Ints, Ints]:
    """(row numbers by owner, then time, then position, then as in the file; the owner of each)"""
    order, owners = _grouped(rows[owner].to_numpy())
    same_owner = owners[1:] == owners[:-1]
    for key in (key for key in ("position", "time") if key in rows):
        values = rows[key].fill_null(strategy="max").gather(order).to_numpy()
        # Most logs are written as the clicks happen, and then there is nothing more to sort.
        if (same_owner & (values[1:] < values[:-1])).any():
            # Complex numbers sort by their real part first. That is in order already, which makes the sort quick.
            pairs = owners.astype(np.complex128)
            pairs.imag = values - values.min()  # leaves a float the digits for nanoseconds
            order = order[pairs.argsort(kind="stable")]
    return order, owners


def _grouped(codes: Ints) -> tuple[Ints, Ints]:
    """(a stable argsort, the sorted codes). Plain numbers sort fastest, so a code carries its row in its low half."""
    if (codes[1:] >= codes[:-1]).all():
        return np.arange(len(codes), dtype=np.int32), codes
    packed = codes.astype(np.int64)
    packed <<= 32
    packed |= np.arange(len(codes), dtype=np.int32)
    packed = pl.Series(packed).sort().to_numpy()
    return packed.astype(np.int32), (packed >> 32).astype(np.int32)


def oldest_first(order: Ints, starts: Ints, times: Ints | None) -> tuple[Ints, Ints, Ints]:
    """Rearrange the sessions that begin at `starts` of `order`: (their old indices, the new order, the offsets)."""
    keys = {} if times is None else {"time": times[order[starts]]}
    keys["first row"] = np.minimum.reduceat(order, starts)
    sessions = pl.DataFrame(keys).select(pl.arg_sort_by(*keys)).to_series().to_numpy()
    lengths = np.diff(starts, append=len(order))[sessions]
    return sessions, order[ranges(starts[sessions], lengths)], offsets_of(lengths)
