"""Joins the candidates that sources propose."""

import numpy as np

from recokit.support.arrays import NO_ROW, Ints, Mask
from recokit.support.kernels import kernel, step

SCATTER = 40_503  # spreads neighbouring rows over the hash table


@kernel
def merged(found: Ints, proposed: Ints, allowed: Mask | None, row_count: int) -> Ints:
    """`found`, and then each new proposal that is allowed, as wide as the longest list. Strangers are allowed."""
    rows = np.full((len(found), found.shape[1] + proposed.shape[1]), NO_ROW, np.int32)
    listed, widest = np.empty(1 << int(np.log2(4 * rows.shape[1] + 1)), np.int32), 0  # a hash table, half empty or more
    for session in range(len(rows)):
        listed[:], size = NO_ROW, 0
        for row in found[session]:
            if row != NO_ROW:
                _is_new(listed, row)
                rows[session, size] = row
                size += 1
        for row in proposed[session]:
            if (
                0 <= row < row_count
                and (allowed is None or row >= len(allowed) or allowed[row])
                and _is_new(listed, row)
            ):
                rows[session, size] = row
                size += 1
        widest = max(widest, size)
    return rows[:, :widest].copy()


@step
def _is_new(listed: Ints, row: int) -> bool:
    """And list it."""
    wrap = len(listed) - 1
    place = row * SCATTER & wrap
    while listed[place] != NO_ROW and listed[place] != row:
        place = (place + 1) & wrap
    is_new: bool = listed[place] == NO_ROW
    listed[place] = row
    return is_new
