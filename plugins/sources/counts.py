"""Transitions and co-visits, from the latest sessions that share an item with this one."""

from copy import copy
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import Field

from recokit.contracts import Batch, Column, Config, Feature, LiveClicks, Search, Source
from recokit.counts.ledger import FIRST_ITEM, new_ledger, with_line_for
from recokit.counts.related import Wanted, count_related
from recokit.counts.ring import ITEM_COLUMNS, Memory, empty_ring, record
from recokit.counts.tally import clear_tally
from recokit.counts.votes import Voters, most_slots
from recokit.data.batch import NO_CLICK
from recokit.data.shortlist import POPULAR, TRENDING
from recokit.support.arrays import Floats, Ints, Mask

FOLLOWS, TOGETHER = "often follows {last}", "often seen with this session's items"


class CountsConfig(Config):
    recent: int = Field(800, ge=0, le=10_000)
    """Takes the place of `shortlist.neighbours` while the voters are from the last sixteenth of a log's length."""


class Counts(Source, Feature):
    """Proposes what other visitors clicked around this session's items. `shortlist.*` sets how many and how widely."""

    config: CountsConfig
    reads_moments = True
    columns = (
        Column("live", "clicked with this session's items just now", is_count=True),  # near them, since training
        Column("follows", FOLLOWS, is_count=True),  # came right after the last click
        Column("follows_lately", FOLLOWS, is_count=True),  # the same, with newer sessions counting more
        Column("follows_pair", FOLLOWS, is_count=True),  # came right after the last two clicks
        Column("precedes", TOGETHER, is_count=True),  # came right before the last click
        Column("ahead", FOLLOWS, is_count=True),  # came after it, by 1 / distance
        Column("with_last", TOGETHER, is_count=True),  # shared a session with the last click
        Column("with_earlier", TOGETHER, is_count=True),  # shared a session with earlier clicks
        Column("with_lately", TOGETHER, is_count=True),  # shared a newer session with any click
        Column("neighbours", TOGETHER, is_count=True),  # was in similar sessions, by their similarity (V-SKNN)
        Column("popularity", POPULAR, is_count=True, blurred=True),  # sessions that clicked the candidate
        Column("trend_slow", TRENDING, is_count=True, blurred=True),  # the same, fading over a quarter of the log
        Column("trend", TRENDING, is_count=True, blurred=True),  # over a sixteenth
        Column("trend_fast", TRENDING, is_count=True, blurred=True),  # over a sixty-fourth
        Column("voters", is_count=True, blurred=True),  # sessions that voted through the last click
        Column("learning"),  # from 0 for a frozen model to 1 once it has learned a thousand live clicks
    )

    def fit(self, batch: Batch) -> None:
        clicks, items = len(batch["item"]), np.zeros((batch.catalogue.trained, ITEM_COLUMNS))
        self._memory, self._live = Memory(empty_ring(), new_ledger(items), float(max(clicks, 1)), clicks), 0
        previous = np.arange(clicks) - 1
        previous[batch.offsets[:-1]] = NO_CLICK
        record(self._memory, 0, batch["item"], previous)

    def observe(self, clicks: LiveClicks) -> None:
        memory = self._memory = self._memory._replace(items=with_line_for(self._memory.items, clicks.items.max()))
        previous = np.where(clicks.previous == NO_CLICK, NO_CLICK, memory.live_from + clicks.previous)
        record(memory, memory.live_from + clicks.first, clicks.items, previous)
        self._live = clicks.first + len(clicks.items)

    def propose(self, batch: Batch, search: Search) -> Ints:
        # Nothing reads the votes of a model that has no reranker and has learned nothing live.
        voters = Voters(search.neighbours, self.config.recent) if search.reranked or self._live else Voters(0, 0)
        rows, counts = self._count(batch, search.found, search.allowed, Wanted(search.size, search.related, voters))
        batch.notes[self] = (rows, counts, voters)
        return rows

    def describe(self, batch: Batch, rows: Ints) -> Floats:
        counted, counts, voters = batch.notes[self]
        width = rows.shape[1]
        if np.array_equal(counted[:, :width], rows):  # no later source has added any
            return counts[:, :, :width]  # type: ignore[no-any-return]
        return self._count(batch, rows, None, Wanted(width, 0, voters))[1]

    def copy(self) -> Self:
        twin, ring, written = copy(self), empty_ring(), self._memory.live_from + self._live
        ring[:written] = self._memory.ring[:written]
        twin._memory = self._memory._replace(ring=ring, items=self._memory.items.copy())
        return twin

    def save(self, folder: Path) -> None:
        ring, items, horizon, clicks = self._memory
        np.save(folder / "ring.npy", ring[:clicks])
        np.savez(folder / "counts.npz", items=items[FIRST_ITEM:], horizon=horizon, clicks=clicks)

    def load(self, folder: Path) -> None:
        with np.load(folder / "counts.npz") as stored:
            memory = Memory(empty_ring(), new_ledger(stored["items"]), float(stored["horizon"]), int(stored["clicks"]))
        memory.ring[: memory.live_from] = np.load(folder / "ring.npy", mmap_mode="r")
        self._memory, self._live = memory, 0

    def _count(self, batch: Batch, found: Ints, allowed: Mask | None, wanted: Wanted) -> tuple[Ints, Floats]:
        slots = most_slots(found.shape[1] + int(batch.lengths.max()), wanted.voters)
        sessions, tally = (batch["item"], batch.offsets, batch.moments), clear_tally(batch.row_count, slots)
        return count_related(self._memory, self._live, *sessions, found, allowed, wanted, tally)  # type: ignore[no-any-return]
