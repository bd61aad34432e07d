"""Loads a few sessions' neighbours into the processor's cache before they are counted. It changes no result.

One item's neighbours are a chain of links, so each waits for memory in turn. Many chains, followed side by side,
wait together.
"""

import numpy as np

from recokit.counts.ledger import line_of
from recokit.counts.ring import AFTER, BEFORE, EARLIER, LINKS_END, WRAP, Memory
from recokit.counts.votes import EARLIER_SHARE, SHARED_ITEMS
from recokit.data.batch import NO_CLICK
from recokit.support.arrays import Ints
from recokit.support.kernels import kernel
from recokit.support.prefetch import CACHE_LINE, prefetch

SESSIONS_AT_ONCE = 8  # their neighbours still fit the cache


@kernel
def fetch_neighbours(memory: Memory, live: int, clicks: Ints, offsets: Ints, neighbours: int) -> None:
    """`offsets` are those of the few sessions."""
    ring, start, stride = memory.ring, np.intp(memory.ring.ctypes.data), memory.ring.strides[0]
    # For each chain that goes on: where it stands in the ring, and how many neighbours it still wants.
    places, left = np.empty(SHARED_ITEMS * len(offsets), np.int64), np.empty(SHARED_ITEMS * len(offsets), np.int64)
    chains = 0
    for session in range(len(offsets) - 1):
        for back, row in enumerate(clicks[offsets[session] : offsets[session + 1]][::-1][:SHARED_ITEMS]):
            places[chains] = int(memory.items[line_of(memory.items, row, live), LINKS_END]) - 1
            left[chains] = neighbours // EARLIER_SHARE if back else neighbours
            chains += places[chains] != NO_CLICK
    while chains:
        going_on = 0
        for chain in range(chains):
            at = places[chain] & WRAP
            link = ring[at, EARLIER]
            prefetch(start + ((at - link) & WRAP) * stride)
            prefetch(start + ((at + ring[at, AFTER]) & WRAP) * stride + CACHE_LINE // 2)
            prefetch(start + ((at - ring[at, BEFORE]) & WRAP) * stride - CACHE_LINE // 2)
            places[going_on], left[going_on] = at - link, left[chain] - 1
            going_on += (link != 0) & (left[going_on] > 0)
        chains = going_on
