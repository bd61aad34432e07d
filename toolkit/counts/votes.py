"""What recent sessions that share an item with this one say about each candidate.

The work for one session is bounded by the constants here, however popular its items are.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from recokit.counts.ring import AFTER, BEFORE, EARLIER, ITEM, LAST_LINKED, RING, SINCE_START, WRAP, Tables
from recokit.support.arrays import Floats, Ints
from recokit.support.prefetch import prefetch

SOURCES = 5  # latest distinct items of a session whose neighbours vote
REACH = 8  # clicks read on each side of the shared item

VOTES = (
    "live",  # was clicked near this session's items since the model was trained
    "follows",  # came right after the last click
    "follows_lately",  # the same, with newer sessions counting more
    "follows_pair",  # came right after the last two clicks
    "precedes",  # came right before the last click
    "ahead",  # came after it, by 1 / distance
    "with_last",  # shared a session with the last click
    "with_earlier",  # shared a session with earlier clicks
    "with_lately",  # shared a newer session with any click
    "neighbours",  # was in similar sessions, by their similarity (V-SKNN)
)
LIVE, FOLLOWS, FOLLOWS_LATELY, FOLLOWS_PAIR, PRECEDES, AHEAD = range(6)
WITH_LAST, WITH_EARLIER, WITH_LATELY, NEIGHBOURS = range(6, len(VOTES))
WEIGHT = len(VOTES)  # beside the votes: how much the item counts as one of the session's own
ROW, AFTER_STAMP, BEFORE_STAMP, LIVE_VOTER = range(4)


class Tally(NamedTuple):
    """Scratch space. Each item that a session touches gets the next slot."""

    slot_of: Ints  # [items], 0 for none
    marks: Ints  # [slots, 4]; marks[0, ROW] is the number of slots in use
    votes: Floats  # [slots, votes + 1]
    window: Ints  # [2 * REACH, 3]: one neighbour's slots, their distance, and whether the slot is new to it

    def fits(self, items: int, candidates: int, neighbours: int) -> bool:
        return len(self.slot_of) >= items and len(self.marks) >= _slots(candidates, neighbours)


def _slots(candidates: int, neighbours: int) -> int:
    return 1 + 2 * candidates + 2 * REACH * SOURCES * neighbours


def new_tally(items: int, candidates: int, neighbours: int) -> Tally:
    slots = _slots(candidates, neighbours)
    return Tally(
        np.zeros(items, np.int32),
        np.zeros((slots, 4), np.int64),
        np.zeros((slots, WEIGHT + 1), np.float32),
        np.zeros((2 * REACH, 3), np.int32),
    )


@njit(cache=True, forceinline=True)
def slot_for(slot_of: Ints, marks: Ints, votes: Floats, row: int) -> int:
    slot: int = slot_of[row]
    if slot == 0:
        slot = marks[0, ROW] + 1
        slot_of[row] = marks[0, ROW] = slot
        marks[slot, ROW] = row
        marks[slot, AFTER_STAMP] = marks[slot, BEFORE_STAMP] = marks[slot, LIVE_VOTER] = -1
        for column in range(WEIGHT + 1):
            votes[slot, column] = 0
    return slot


@njit(cache=True, nogil=True)
def clear(tally: Tally) -> None:
    for slot in range(1, tally.marks[0, ROW] + 1):
        tally.slot_of[tally.marks[slot, ROW]] = 0
    tally.marks[0, ROW] = 0


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def count_votes(tables: Tables, now: int, clicks: Ints, own_visit: int, neighbours: int, tally: Tally) -> int:
    """Tally the votes for one session, and return how many sessions voted for its last click."""
    ring, (slot_of, marks, votes, window) = tables.ring, tally
    for back in range(len(clicks) - 1, -1, -1):  # the latest click of an item sets its weight
        if clicks[-1 - back] >= 0:
            votes[slot_for(slot_of, marks, votes, clicks[-1 - back]), WEIGHT] = 1 / (1 + 0.5 * back)
    previous = clicks[-2] if len(clicks) > 1 else -1
    voters = sources = stamp = 0
    for back in range(len(clicks)):
        source, weight = clicks[-1 - back], np.float32(1 / (1 + 0.5 * back))
        if source < 0 or votes[slot_of[source], WEIGHT] > weight * 1.001:
            continue
        at = int(tables.items[source, LAST_LINKED]) - 1
        sources += at >= 0
        if sources > SOURCES:
            break
        for _ in range(neighbours if back == 0 else neighbours // 4):
            if at < 0 or now - at >= RING:
                break
            earlier = at - ring[at & WRAP, EARLIER] if ring[at & WRAP, EARLIER] else -1
            for line in (0, 64, -64):  # the next neighbour's clicks arrive while this one's are counted
                prefetch(np.intp(ring.ctypes.data) + (earlier & WRAP) * ring.strides[0] + line)
            visit = at - ring[at & WRAP, SINCE_START]
            if visit != own_visit:
                stamp += 1
                voters += back == 0
                size, similarity, counted, paired, walked = 0, weight, False, False, 0
                for link, column, sign in ((AFTER, AFTER_STAMP, 1), (BEFORE, BEFORE_STAMP, -1)):
                    near, distance = at, 0
                    for _ in range(REACH):
                        step = ring[near & WRAP, link]
                        near += sign * step
                        if step == 0 or now - near >= RING:
                            break
                        row, distance, walked = ring[near & WRAP, ITEM], distance + sign, walked + 1
                        slot = slot_for(slot_of, marks, votes, row)
                        paired |= distance == -1 and row == previous
                        if marks[slot, column] != stamp:
                            new = marks[slot, AFTER_STAMP] != stamp
                            marks[slot, column] = stamp
                            window[size, 0], window[size, 1], window[size, 2] = slot, distance, new
                            size += 1
                            if new and row != source:
                                similarity += votes[slot, WEIGHT]
                                counted |= votes[slot, WEIGHT] > weight  # it has voted through a later click
                        if row == source:
                            distance = 0
                lately = np.float32(1 / (1 + 16 * (now - at) / tables.horizon) ** 2)
                for i in range(size):
                    slot, distance, new = window[i, 0], window[i, 1], window[i, 2]
                    if at >= tables.live_from:
                        # A long live visit could be anyone's flood, so it counts only when another visit agrees.
                        if walked >= REACH and marks[slot, LIVE_VOTER] in (-1, visit):
                            marks[slot, LIVE_VOTER] = visit
                            continue
                        if marks[slot, LIVE_VOTER] == -1:
                            marks[slot, LIVE_VOTER] = visit
                        votes[slot, LIVE] += weight**3 * (1 / distance if distance > 0 else -0.3 / distance)
                    if new:
                        votes[slot, WITH_LAST if back == 0 else WITH_EARLIER] += weight
                        votes[slot, WITH_LATELY] += weight * lately
                        votes[slot, NEIGHBOURS] += 0 if counted else weight * similarity**2
                    if back == 0 and distance > 0:
                        votes[slot, AHEAD] += 1 / distance
                    if back == 0 and distance == 1:
                        votes[slot, FOLLOWS] += 1
                        votes[slot, FOLLOWS_LATELY] += lately
                        votes[slot, FOLLOWS_PAIR] += paired
                    if back == 0 and distance == -1:
                        votes[slot, PRECEDES] += 1
            at = earlier
    return voters
