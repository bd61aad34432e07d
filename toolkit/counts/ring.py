"""A ring of the latest clicks, each linked to its neighbours in its session and to the item's previous session.

Learning a click appends it; `votes.py` counts by walking a bounded number of links.
"""

from typing import NamedTuple

import numpy as np

from recokit.counts.ledger import FIRST_ITEM, WINDOW, keep_line
from recokit.data.batch import NO_CLICK
from recokit.support.arrays import Floats, Ints
from recokit.support.kernels import kernel, step

RING = 2**22  # a power of two
WRAP = RING - 1  # a mask, which compiles to less than a remainder does
REMEMBERED = RING - WINDOW  # clicks; older ones may be overwritten before a window is answered
LOOK_BACK = 200  # clicks searched for a repeat

# Columns of the ring. A link is a distance in clicks, and 0 is no link.
RING_COLUMNS = 5
ITEM, SINCE_START, BEFORE, AFTER, EARLIER = range(RING_COLUMNS)
# Columns of the items' ledger, after its own. Times are positions in the order of clicks.
SESSIONS, LAST_SEEN, LINKS_END, TRENDS = range(1, 5)  # LINKS_END is just past the item's latest linked click, or 0
TREND_SPANS = (1 / 4, 1 / 16, 1 / 64)  # of the horizon
ITEM_COLUMNS = TRENDS + len(TREND_SPANS)


class Memory(NamedTuple):
    ring: Ints  # [RING, RING_COLUMNS]
    items: Floats  # a ledger of ITEM_COLUMNS
    horizon: float  # the scale of "recent", in clicks
    live_from: int  # position of the first click learned live


def empty_ring() -> Ints:
    return np.zeros((RING, RING_COLUMNS), np.int32)  # zeroed pages cost no memory until they are written


@kernel
def record(memory: Memory, first: int, items: Ints, previous: Ints) -> None:
    """Append clicks from position `first` on. `previous` is the position of each one's visit's last, or NO_CLICK."""
    for click, item in enumerate(items):
        now = first + click
        _append(memory.ring, now, item, previous[click])
        if not _is_repeat(memory.ring, now):  # a session counts once for each item
            _count(memory, now, item)


@step
def _append(ring: Ints, now: int, item: int, previous: int) -> None:
    for column in range(RING_COLUMNS):
        ring[now & WRAP, column] = 0
    ring[now & WRAP, ITEM] = item
    if previous != NO_CLICK and now - previous < REMEMBERED:
        ring[now & WRAP, BEFORE] = ring[previous & WRAP, AFTER] = now - previous
        ring[now & WRAP, SINCE_START] = ring[previous & WRAP, SINCE_START] + now - previous


@step
def _is_repeat(ring: Ints, now: int) -> bool:
    at = now
    for _ in range(LOOK_BACK):
        link = ring[at & WRAP, BEFORE]
        at -= link
        if link == 0 or now - at >= REMEMBERED:
            return False
        if ring[at & WRAP, ITEM] == ring[now & WRAP, ITEM]:
            return True
    return False


@step
def _count(memory: Memory, now: int, item: int) -> None:
    items, line, is_live = memory.items, FIRST_ITEM + item, now >= memory.live_from
    if is_live:
        keep_line(items, item, now + 1 - memory.live_from)
    linked = int(items[line, LINKS_END]) - 1
    if linked != NO_CLICK and now - linked < REMEMBERED:
        memory.ring[now & WRAP, EARLIER] = now - linked
    items[line, LINKS_END] = now + 1
    if is_live and linked == NO_CLICK:
        return  # a new item's first visit is not counted, so that one visitor alone cannot bring it into answers
    idle = (now - items[line, LAST_SEEN]) / memory.horizon
    for trend, span in enumerate(TREND_SPANS):
        items[line, TRENDS + trend] = 1 + items[line, TRENDS + trend] * np.exp(-idle / span)
    items[line, SESSIONS] += 1
    items[line, LAST_SEEN] = now
