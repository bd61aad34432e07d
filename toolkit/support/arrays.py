"""Array types, and helpers for ragged arrays: flat values with the offsets at which each run starts."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.integer[Any]]
Floats = NDArray[np.floating[Any]]
Mask = NDArray[np.bool_]

NO_ROW = -1  # pads a list of catalogue rows


def offsets_of(lengths: Ints | Mask) -> Ints:
    """[2, 3] -> [0, 2, 5]"""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    lengths.cumsum(out=offsets[1:])
    return offsets


def ranges(starts: Ints, lengths: Ints) -> Ints:
    """([10, 20], [2, 3]) -> [10, 11, 20, 21, 22]"""
    offsets = offsets_of(lengths)
    return np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], lengths)


def needed_for(total: float, sizes: Ints) -> int:
    """How many of the first `sizes` it takes to reach `total`: (5, [2, 3, 4]) -> 2. One too many if all fall short."""
    return int(np.searchsorted(np.cumsum(sizes), total)) + 1


def padded(values: Ints, starts: Ints, lengths: Ints, width: int) -> Ints:
    """One run of `values` a row, [runs, width], filled with -1 on the right."""
    table = np.full((len(starts), width), -1, np.int32)
    table[np.arange(width) < lengths[:, None]] = values[ranges(starts, lengths)]
    return table


def norms(vectors: Floats) -> Floats:
    """Each row's length, and never zero. Unlike `np.linalg.norm`, it makes no copy of the table."""
    return np.maximum(np.sqrt(np.einsum("ij,ij->i", vectors, vectors)), np.float32(1e-12))  # type: ignore[no-any-return]
