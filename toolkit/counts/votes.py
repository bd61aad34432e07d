"""What recent sessions that share an item with this one, its neighbours, say about each candidate.

The work for one session is bounded by the constants here, however popular its items are.
"""

from typing import NamedTuple

import numpy as np

from recokit.counts import tally as t
from recokit.counts.ledger import line_of
from recokit.counts.ring import AFTER, BEFORE, EARLIER, ITEM, LINKS_END, REMEMBERED, SINCE_START, WRAP, Memory
from recokit.counts.tally import Tally, slot_for
from recokit.data.batch import NO_CLICK
from recokit.support.arrays import NO_ROW, Ints
from recokit.support.kernels import step
from recokit.support.prefetch import CACHE_LINE, prefetch

SHARED_ITEMS = 5  # latest distinct items of a session whose neighbours vote
EARLIER_SHARE = 4  # an earlier click has this many times fewer neighbours than the last
CLICK_FADE = 0.5  # a click weighs 1 / (1 + CLICK_FADE * the clicks since)
LATELY = 16  # a neighbour from this many times less than the horizon ago counts a quarter as "lately"
LIVE_BACKWARD = 0.3  # of a live vote, for an item that came before the shared one
ROUNDING = 1.001  # a weight that is larger by less than this factor is the same click's


class Voters(NamedTuple):
    """The most neighbours that vote through a session's last click. An earlier click has fewer."""

    usual: int
    recent: int  # more go on voting, up to this many, while they are from "lately"


class Shared(NamedTuple):
    """The click of the session through which neighbours are found."""

    row: int
    weight: np.float32
    is_last: bool
    previous: int  # the row before the session's last, or NO_ROW


class Neighbour(NamedTuple):
    size: int  # lines of `Tally.near`
    similarity: np.float32  # the weights of the session's items that it has
    has_voted: bool  # through a later click of the session
    has_pair: bool  # it came to the shared item from where the session did
    is_long: bool


def most_slots(candidates: int, most: Voters) -> int:
    return candidates + 2 * t.REACH * SHARED_ITEMS * max(most)


@step
def count_votes(memory: Memory, now: int, clicks: Ints, own_visit: int, most: Voters, tally: Tally) -> int:
    """Tally the votes for one session, and return how many sessions voted through its last click."""
    for back in range(len(clicks) - 1, -1, -1):  # the latest click of an item sets its weight
        tally.votes[slot_for(tally, clicks[-1 - back]), t.WEIGHT] = 1 / (1 + CLICK_FADE * back)
    previous = clicks[-2] if len(clicks) > 1 else NO_ROW
    voters = shared_items = stamp = 0
    for back in range(len(clicks)):
        shared = Shared(clicks[-1 - back], np.float32(1 / (1 + CLICK_FADE * back)), back == 0, previous)
        at = int(memory.items[line_of(memory.items, shared.row, now - memory.live_from), LINKS_END]) - 1
        if at == NO_CLICK or tally.votes[tally.slot_of[shared.row], t.WEIGHT] > shared.weight * ROUNDING:
            continue
        shared_items += 1
        if shared_items > SHARED_ITEMS:
            break
        fewer = 1 if shared.is_last else EARLIER_SHARE
        for walked in range(max(most.usual, most.recent) // fewer):
            if at == NO_CLICK or now - at >= REMEMBERED:
                break
            if walked >= most.usual // fewer and now - at > memory.horizon / LATELY:
                break
            earlier = _earlier(memory.ring, at)
            visit = at - memory.ring[at & WRAP, SINCE_START]
            if visit != own_visit:
                stamp += 1
                voters += shared.is_last
                _vote(memory, now, at, visit, shared, _read(memory.ring, now, at, shared, stamp, tally), tally)
            at = earlier
    return voters


@step
def _earlier(ring: Ints, at: int) -> int:
    """The item's click in the session before. Its clicks are fetched while this session's are counted."""
    if ring[at & WRAP, EARLIER] == 0:
        return NO_CLICK
    earlier: int = at - ring[at & WRAP, EARLIER]
    for line in (0, CACHE_LINE, -CACHE_LINE):
        prefetch(np.intp(ring.ctypes.data) + (earlier & WRAP) * ring.strides[0] + line)
    return earlier


@step
def _read(ring: Ints, now: int, at: int, shared: Shared, stamp: int, tally: Tally) -> Neighbour:
    """Put the items around the click `at` into `tally.near`, each once for a side."""
    size, similarity, has_voted, has_pair, walked = 0, shared.weight, False, False, 0
    near = tally.near
    for link, side, direction in ((AFTER, t.SEEN_AFTER, 1), (BEFORE, t.SEEN_BEFORE, -1)):
        place, distance = at, 0
        for _ in range(t.REACH):
            hop = ring[place & WRAP, link]
            place += direction * hop
            if hop == 0 or not 0 < now - place < REMEMBERED:
                break
            row, distance, walked = ring[place & WRAP, ITEM], distance + direction, walked + 1
            slot = slot_for(tally, row)
            has_pair |= (distance == -1) & (row == shared.previous)
            is_first, is_new = tally.marks[slot, side] != stamp, tally.marks[slot, t.SEEN_AFTER] != stamp
            tally.marks[slot, side] = stamp
            near[size, t.SLOT], near[size, t.DISTANCE], near[size, t.IS_NEW] = slot, distance, is_new
            size += is_first  # or the next one overwrites it
            own_weight = tally.votes[slot, t.WEIGHT] * (is_first & is_new & (row != shared.row))
            similarity += own_weight
            has_voted |= own_weight > shared.weight
            distance = 0 if row == shared.row else distance
    return Neighbour(size, similarity, has_voted, has_pair, walked >= t.REACH)


@step
def _vote(memory: Memory, now: int, at: int, visit: int, shared: Shared, neighbour: Neighbour, tally: Tally) -> None:
    votes, weight = tally.votes, shared.weight
    lately = np.float32(1 / (1 + LATELY * (now - at) / memory.horizon) ** 2)
    together = t.WITH_LAST if shared.is_last else t.WITH_EARLIER
    closeness = np.float32(0) if neighbour.has_voted else neighbour.similarity * neighbour.similarity
    for line in range(neighbour.size):
        slot, distance = tally.near[line, t.SLOT], tally.near[line, t.DISTANCE]
        if at >= memory.live_from:
            if tally.marks[slot, t.LIVE_VOTER] == t.NOBODY:
                tally.marks[slot, t.LIVE_VOTER] = visit
            if neighbour.is_long and tally.marks[slot, t.LIVE_VOTER] == visit:
                continue  # a long live visit could be anyone's flood, so it counts only when another visit agrees
            votes[slot, t.LIVE] += weight**3 * (1 if distance > 0 else LIVE_BACKWARD) / abs(distance)
        once = weight * np.float32(tally.near[line, t.IS_NEW])
        votes[slot, together] += once
        votes[slot, t.WITH_LATELY] += once * lately
        votes[slot, t.NEIGHBOURS] += once * closeness
        if shared.is_last:
            follows = np.float32(distance == 1)
            votes[slot, t.AHEAD] += max(np.float32(1) / np.float32(distance), np.float32(0))
            votes[slot, t.FOLLOWS] += follows
            votes[slot, t.FOLLOWS_LATELY] += follows * lately
            votes[slot, t.FOLLOWS_PAIR] += follows * np.float32(neighbour.has_pair)
            votes[slot, t.PRECEDES] += np.float32(distance == -1)
