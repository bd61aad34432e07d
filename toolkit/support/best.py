"""Keeps the best few of many rows, inside a kernel."""

from recokit.support.arrays import Floats, Ints
from recokit.support.kernels import step


@step
def keep_best(rows: Ints, scores: Floats, size: int, row: int, score: float) -> int:
    """Offer a row to a list that holds `size` of them, best first, and return its new size. An earlier tie wins."""
    if size == len(rows) and (size == 0 or score <= scores[size - 1]):
        return size
    size = min(size + 1, len(rows))
    place = size - 1
    while place > 0 and scores[place - 1] < score:
        rows[place], scores[place] = rows[place - 1], scores[place - 1]
        place -= 1
    rows[place], scores[place] = row, score
    return size
