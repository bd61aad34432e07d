"""Putting events in order: each session's clicks together and in sequence, and the oldest session first."""

import numpy as np
import polars as pl

from recokit.arrays import Ints, Mask, offsets_of, ranges


def click_order(rows: pl.DataFrame, owner: str) -> Ints:
    """Row numbers with each owner's rows together: by time, then by position, then as in the file."""
    owners = rows[owner].to_numpy()
    order = _grouped(owners)
    keys = [rows[key].fill_null(strategy="max").to_numpy() for key in ("time", "position") if key in rows]
    # Most logs are written as the clicks happen, and then there is nothing more to sort.
    if not _ascending(keys, order, same_owner=np.diff(owners[order]) == 0):
        order = np.arange(len(rows), dtype=np.int32)
        for key in reversed(keys):
            order = order[_stable_order(key[order])]
        order = order[_grouped(owners[order])]
    return order


def _ascending(keys: list[Ints], order: Ints, same_owner: Mask) -> bool:
    tied = same_owner
    for key in keys:
        values = key[order]
        if (tied & (values[1:] < values[:-1])).any():
            return False
        tied &= values[1:] == values[:-1]
    return True


def _grouped(codes: Ints) -> Ints:
    """A stable argsort. Sorting plain numbers is many times faster, so each code carries its row in its low half."""
    if (codes[1:] >= codes[:-1]).all():
        return np.arange(len(codes), dtype=np.int32)
    packed = codes.astype(np.int64)
    packed <<= 32
    packed |= np.arange(len(codes), dtype=np.int32)
    packed.sort()
    return packed.astype(np.int32)


def _stable_order(values: Ints) -> Ints:
    return pl.DataFrame({"key": values}).select(pl.arg_sort_by("key", maintain_order=True)).to_series().to_numpy()


def oldest_first(order: Ints, starts: Ints, times: Ints | None) -> tuple[Ints, Ints, Ints]:
    """Rearrange the sessions that begin at `starts` of `order`: (their old indices, the new order, the offsets)."""
    sessions = _grouped(np.minimum.reduceat(order, starts))
    if times is not None:
        sessions = sessions[_stable_order(times[order[starts[sessions]]])]
    lengths = np.diff(starts, append=len(order))[sessions]
    return sessions, order[ranges(starts[sessions], lengths)], offsets_of(lengths)
