"""A table of numbers for each item, which can also be read as it stood a few live clicks ago.

That lets a whole window of clicks be learned first, and each then be answered, on any thread, as of its own moment.
A line that a live click changes is first copied into the window's slot for that click.
"""

import numpy as np

from recokit.support.arrays import Floats, Ints
from recokit.support.kernels import step
from recokit.support.prefetch import prefetch

WINDOW = 512  # live clicks that can be looked back over; its slots are the table's first lines
BLANK = WINDOW  # the line of every item that has none of its own
FIRST_ITEM = BLANK + 1
CHANGED = 0  # the column that holds how many live clicks had been learned when the line last changed
SPARE_LINES = 4096  # added whenever the table has to grow, so that it seldom does


def new_ledger(items: Floats) -> Floats:
    """From [items, columns], whose column CHANGED is zero."""
    return np.pad(items, [(FIRST_ITEM, 0), (0, 0)])


def with_line_for(ledger: Floats, row: int) -> Floats:
    missing = FIRST_ITEM + row + 1 - len(ledger)
    return np.pad(ledger, [(0, missing + SPARE_LINES), (0, 0)]) if missing > 0 else ledger


@step
def line_of(ledger: Floats, row: int, learned: int) -> int:
    """Where the item's numbers are, as of that many live clicks."""
    line = FIRST_ITEM + row if 0 <= row < len(ledger) - FIRST_ITEM else BLANK
    while ledger[line, CHANGED] > learned:
        line = int(ledger[line, CHANGED]) % WINDOW
    return line


@step
def fetch_lines(ledger: Floats, rows: Ints) -> None:
    """Start loading these items' lines, which are scattered."""
    for row in rows:
        prefetch(np.intp(ledger.ctypes.data) + (FIRST_ITEM + row) * ledger.strides[0])
        prefetch(np.intp(ledger.ctypes.data) + (FIRST_ITEM + row + 1) * ledger.strides[0] - 1)


@step
def keep_line(ledger: Floats, row: int, learned: int) -> None:
    """Call it before the click that makes `learned` changes the item's line."""
    for column in range(ledger.shape[1]):
        ledger[learned % WINDOW, column] = ledger[FIRST_ITEM + row, column]
    ledger[FIRST_ITEM + row, CHANGED] = learned
