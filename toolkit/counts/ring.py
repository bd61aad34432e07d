"""Count statistics: one object for the reranker, the baselines and learning from the stream.

It is a ring of the latest clicks, each linked to its neighbours in its session and to the previous session that
clicked the same item. Learning a click appends it; `votes.py` counts by walking a bounded number of links.
"""

from collections import OrderedDict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numba import njit

from recokit.data.catalogue import Catalogue
from recokit.data.sessions import Sessions
from recokit.support.arrays import Floats, Ints, offsets_of

RING = 2**22  # clicks remembered; a power of two
WRAP = RING - 1  # a mask, which compiles to less than a remainder does
VISITS = 200_000  # live visits that can still be continued
VISIT_CLICKS = 100  # clicks learned from one live visit
NEW_ITEMS = 200_000  # items learned live, beyond the trained ones
LOOK_BACK = 200  # clicks searched for a repeat

# Columns of the ring. A link is a distance in clicks, and 0 is no link.
ITEM, SINCE_START, BEFORE, AFTER, EARLIER = range(5)
# Columns of the item table. Times are positions in the order of clicks.
SESSIONS, TRAINED, LAST_SEEN, LAST_LINKED, TRENDS = range(5)
TREND_SPANS = np.array([1 / 4, 1 / 16, 1 / 64])  # of the horizon


class Tables(NamedTuple):
    ring: Ints  # [RING, 5]
    items: Floats  # [at least items, 7]
    horizon: float  # clicks in the first training log: the scale of "recent"
    live_from: int  # position of the first click learned live


class Counts:
    def __init__(self, horizon: int) -> None:
        # Zeroed pages cost no memory until they are written.
        ring, items = np.zeros((RING, 5), np.int32), np.zeros((0, TRENDS + len(TREND_SPANS)))
        self.tables = Tables(ring, items, float(horizon), 0)
        self.clicks = 0
        self.popular: Ints = np.zeros(0, np.int32)
        self._visits: OrderedDict[int, tuple[int, int]] = OrderedDict()  # its last position, and clicks learned

    @property
    def has_live_clicks(self) -> bool:
        return self.clicks > self.tables.live_from

    def add(self, sessions: Sessions) -> None:
        """Count whole training sessions."""
        self._reserve(len(sessions.item_ids))
        before = self.clicks + np.arange(len(sessions.items)) - 1
        before[sessions.offsets[:-1]] = -1
        self.tables = self.tables._replace(live_from=self.clicks + len(before))
        self.learn(sessions.items, before)
        self._rank(len(sessions.item_ids))

    def learn(self, rows: Ints, before: Ints) -> None:
        self.clicks = _record_all(self.tables, self.clicks, rows, before)

    def admit(self, catalogue: Catalogue, visits: Sequence[int], items: Sequence[str | None]) -> tuple[Ints, Ints]:
        """Give live clicks their places: (rows, the position of each visit's previous click).

        That position is -1 for a visit's first click and -2 for a click that is past a limit and will not be learned.
        """
        rows, before, position = np.full(len(items), -1, np.int32), np.full(len(items), -2), self.clicks
        for click, (visit, item) in enumerate(zip(visits, items, strict=True)):
            last, learned = self._visits.pop(visit, (-1, 0))
            room = item in catalogue.rows or len(catalogue) < len(self.popular) + NEW_ITEMS
            if item is not None and room and learned < VISIT_CLICKS:
                rows[click], before[click], last, position = catalogue.add(item), last, position, position + 1
            self._visits[visit] = (last, learned + 1)
            if len(self._visits) > VISITS:
                self._visits.popitem(last=False)
        if len(catalogue) > len(self.tables.items):
            self._reserve(len(catalogue) + 4096)
        return rows, before

    def sessions(self, item_ids: list[str]) -> Sessions:
        """The training sessions that the ring still holds, for a warm start to rehearse."""
        end = self.tables.live_from
        clicks = self.tables.ring[np.arange(max(0, end - RING), end) & WRAP]
        starts = np.flatnonzero(clicks[:, SINCE_START] == 0)
        return Sessions.from_arrays(
            item_ids, clicks[starts[0] :, ITEM], offsets_of(np.diff(starts, append=len(clicks)))
        )

    def copy(self) -> "Counts":
        twin = Counts(0)
        twin.tables.ring[: self.clicks] = self.tables.ring[: self.clicks]
        twin.tables = self.tables._replace(ring=twin.tables.ring, items=self.tables.items.copy())
        twin.clicks, twin.popular, twin._visits = self.clicks, self.popular, self._visits.copy()
        return twin

    def save(self, path: Path) -> None:
        ring, items, horizon, _ = self.tables
        np.savez(path, ring=ring[: self.clicks], items=items[: len(self.popular)], horizon=horizon, clicks=self.clicks)

    @classmethod
    def load(cls, path: Path) -> "Counts":
        with np.load(path) as stored:
            counts = cls(int(stored["horizon"]))
            counts.clicks = int(stored["clicks"])
            counts.tables.ring[: counts.clicks] = stored["ring"]
            counts.tables = counts.tables._replace(items=stored["items"], live_from=counts.clicks)
        counts._rank(len(counts.tables.items))
        return counts

    def _reserve(self, items: int) -> None:
        if (missing := items - len(self.tables.items)) > 0:
            self.tables = self.tables._replace(items=np.pad(self.tables.items, [(0, missing), (0, 0)]))

    def _rank(self, items: int) -> None:
        self.popular = np.argsort(-self.tables.items[:items, SESSIONS], kind="stable").astype(np.int32)


@njit(cache=True, nogil=True)
def record(tables: Tables, now: int, item: int, before: int) -> None:
    """Append a click at position `now`."""
    ring, stats = tables.ring, tables.items[item]
    click = ring[now & WRAP]
    click[:] = 0
    click[ITEM] = item
    if before >= 0 and now - before < RING:
        click[BEFORE] = ring[before & WRAP, AFTER] = now - before
        click[SINCE_START] = ring[before & WRAP, SINCE_START] + now - before

    at = now
    for _ in range(LOOK_BACK):
        step = ring[at & WRAP, BEFORE]
        at -= step
        if step == 0 or now - at >= RING:
            break
        if ring[at & WRAP, ITEM] == item:
            return  # a session counts once for each item

    linked = int(stats[LAST_LINKED]) - 1  # stored plus one, so that zero is never
    if linked >= 0 and now - linked < RING:
        click[EARLIER] = now - linked
    stats[LAST_LINKED] = now + 1
    if now >= tables.live_from and linked < 0:
        return  # a new item's first visit is not counted, so that one visitor alone cannot bring it into answers
    for i, span in enumerate(TREND_SPANS):
        stats[TRENDS + i] = 1 + stats[TRENDS + i] * np.exp((stats[LAST_SEEN] - now) / (span * tables.horizon))
    stats[SESSIONS] += 1
    stats[TRAINED] += now < tables.live_from
    stats[LAST_SEEN] = now


@njit(cache=True, nogil=True)
def _record_all(tables: Tables, now: int, items: Ints, before: Ints) -> int:
    for click in range(len(items)):
        if before[click] >= -1:
            record(tables, now, items[click], before[click])
            now += 1
    return now
