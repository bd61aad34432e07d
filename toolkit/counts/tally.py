"""Scratch space for one session's votes. Each item that the session touches gets the next slot."""

import threading
from typing import NamedTuple

import numpy as np

from recokit.support.arrays import Floats, Ints
from recokit.support.kernels import step

VOTES = 10
LIVE, FOLLOWS, FOLLOWS_LATELY, FOLLOWS_PAIR, PRECEDES, AHEAD, WITH_LAST, WITH_EARLIER, WITH_LATELY, NEIGHBOURS = range(
    VOTES
)
WEIGHT = VOTES  # beside the votes: how much the item counts as one of the session's own
# Columns of `marks`: the slot's item, the last neighbour that had it on either side, and the first live visit that did.
MARKS = 4
ROW, SEEN_AFTER, SEEN_BEFORE, LIVE_VOTER = range(MARKS)
NOBODY = 0  # no neighbour and no live visit has that number
NO_SLOT = 0  # which is why slots are numbered from 1
REACH = 8  # clicks read on each side of the item that a neighbour shares
SLOT, DISTANCE, IS_NEW = range(3)  # columns of `near`


class Tally(NamedTuple):
    slot_of: Ints  # [rows]
    used: Ints  # [1]: the last slot in use
    marks: Ints  # [slots, MARKS]
    votes: Floats  # [slots, VOTES + 1]
    near: Ints  # [2 * REACH, 3]: one neighbour's items


_threads = threading.local()


def clear_tally(rows: int, slots: int) -> Tally:
    """This thread's, made anew only when it is too small."""
    tally: Tally | None = getattr(_threads, "tally", None)
    if tally is None or len(tally.slot_of) < rows or len(tally.marks) <= slots:
        rows, slots = 2 * rows, 2 * slots + 1  # room to grow; zeroed pages cost no memory until they are written
        marks, votes = np.zeros((slots, MARKS), np.int64), np.zeros((slots, WEIGHT + 1), np.float32)
        near = np.zeros((2 * REACH, 3), np.int32)
        tally = _threads.tally = Tally(np.zeros(rows, np.int32), np.zeros(1, np.int64), marks, votes, near)
    return tally


@step
def slot_for(tally: Tally, row: int) -> int:
    """It has no branch, because whether a row is new cannot be predicted."""
    known, used = tally.slot_of[row], tally.used[0]
    slot: int = used + 1 if known == NO_SLOT else known
    tally.used[0], tally.slot_of[row], tally.marks[slot, ROW] = max(used, slot), slot, row
    return slot


@step
def clear(tally: Tally) -> None:
    for slot in range(1, tally.used[0] + 1):
        tally.slot_of[tally.marks[slot, ROW]] = NO_SLOT
        for mark in range(MARKS):
            tally.marks[slot, mark] = NOBODY
        for column in range(WEIGHT + 1):
            tally.votes[slot, column] = 0
    tally.used[0] = 0
