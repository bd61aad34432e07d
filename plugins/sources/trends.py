"""What is popular now."""

from pathlib import Path

import numpy as np
from pydantic import Field

from recokit.contracts import Batch, Column, Config, Feature, LiveClicks, Search, Source
from recokit.counts import fading as f
from recokit.counts.clock import Clock, ticked
from recokit.counts.fading import Fading, count_live, count_training, shares, shares_after_training
from recokit.counts.ledger import FIRST_ITEM, WINDOW, fetch_lines, line_of, new_ledger, with_line_for
from recokit.data.batch import NO_CLICK
from recokit.data.shortlist import TRENDING
from recokit.support.arrays import NO_ROW, Floats, Ints, Mask
from recokit.support.kernels import kernel

SHARE_OF = 100_000  # shares are given as clicks in this many
AGE, IDLE = f.SPANS, f.SPANS + 1
UNSEEN = 30 * f.DAY  # how long an item with no click is taken to have been idle


class TrendsConfig(Config):
    count: int = Field(60, ge=1, le=1000)
    """The most candidates to propose."""
    notable: float = Field(0.002, ge=0, le=1)
    """An item with a smaller share of all clicks is proposed only to a session that has no known item."""


class Trends(Source, Feature):
    """Popularity that fades by the clock, over five spans from minutes to weeks. The reranker chooses among them."""

    config: TrendsConfig
    _fading: Fading
    reads_moments = True
    columns = (
        # Shares of all clicks, with these half-lives.
        *(
            Column(f"popular_{span}", TRENDING, is_count=True, blurred=True)
            for span in ("14d", "2d", "4h", "30m", "now")
        ),
        Column("age", "a recent arrival", is_count=True),  # hours since the candidate's first click
        Column("idle", is_count=True),  # and since its last
    )

    def fit(self, batch: Batch) -> None:
        order = np.argsort(batch["time"], kind="stable")  # without times, the order of the log
        starts = np.zeros(len(order), np.bool_)
        starts[batch.offsets[:-1]] = True
        times, starts, counted = batch["time"][order], starts[order], ~batch.repeats[order]
        self._clock, seconds = ticked(Clock.started(times[starts]), times, starts)
        self._start(np.zeros((batch.catalogue.trained, f.ITEM_COLUMNS)), np.zeros(1 + f.SPANS))
        count_training(self._fading, batch["item"][order][counted], seconds[counted])
        leaders = np.argsort(-shares_after_training(self._fading, batch.catalogue.trained), kind="stable")
        self._fading.leaders[0, : len(leaders)] = leaders[: self.config.count]

    def observe(self, clicks: LiveClicks) -> None:
        self._fading = self._fading._replace(items=with_line_for(self._fading.items, clicks.items.max()))
        self._clock, seconds = ticked(self._clock, clicks.times, clicks.previous == NO_CLICK)
        count_live(self._fading, clicks, seconds)
        self._live = clicks.first + len(clicks.items)

    def propose(self, batch: Batch, search: Search) -> Ints:
        learned = np.minimum(batch.moments.learned, self._live)
        notable = self.config.notable if search.reranked else np.inf
        return _notable(self._fading, learned, batch.cold, notable)  # type: ignore[no-any-return]

    def describe(self, batch: Batch, rows: Ints) -> Floats:
        out = np.zeros((len(self.columns), *rows.shape), np.float32)
        _describe(self._fading, rows, np.minimum(batch.moments.learned, self._live), out)
        return out

    def save(self, folder: Path) -> None:
        items, moments, leaders = self._fading
        counts = {"items": items[FIRST_ITEM:], "moment": moments[0], "leaders": leaders[0]}
        np.savez(folder / "trends.npz", **counts, **self._clock._asdict())

    def load(self, folder: Path) -> None:
        with np.load(folder / "trends.npz") as stored:
            self._start(stored["items"], stored["moment"])
            self._fading.leaders[0] = stored["leaders"]
            self._clock = Clock(*(stored[name][()] for name in Clock._fields))

    def _start(self, items: Floats, moment: Floats) -> None:
        leaders = np.full((WINDOW, self.config.count), NO_ROW, np.int32)
        self._fading, self._live = Fading(new_ledger(items), np.tile(moment, (WINDOW, 1)), leaders), 0


@kernel
def _notable(fading: Fading, learned: Ints, cold: Mask, least_share: float) -> Ints:
    """[sessions, leaders]: those that have that share at each session's moment. A cold session gets them all."""
    rows, scratch = np.empty((len(learned), fading.leaders.shape[1]), np.int32), np.zeros(f.SPANS)
    notable = np.empty(rows.shape[1], np.int32)
    for session, moment in enumerate(learned):
        leaders = fading.leaders[moment % WINDOW]
        if session == 0 or moment != learned[session - 1]:
            for place, row in enumerate(leaders):
                notable[place] = row if shares(fading, row, moment, scratch) >= least_share else NO_ROW
        rows[session] = leaders if cold[session] else notable
    return rows


@kernel
def _describe(fading: Fading, rows: Ints, learned: Ints, out: Floats) -> None:
    found = np.zeros(f.SPANS)
    for session in range(len(rows)):
        fetch_lines(fading.items, rows[session])
        now = fading.moments[learned[session] % WINDOW, f.NOW]
        for column, row in enumerate(rows[session]):
            if row == NO_ROW:
                break
            shares(fading, row, learned[session], found)
            for span in range(f.SPANS):
                out[span, session, column] = SHARE_OF * found[span]
            line = line_of(fading.items, row, learned[session])
            if fading.items[line, f.VISITS]:
                out[AGE, session, column] = (now - fading.items[line, f.BORN]) / f.HOUR
                out[IDLE, session, column] = (now - fading.items[line, f.LAST_SEEN]) / f.HOUR
            else:
                out[IDLE, session, column] = UNSEEN / f.HOUR
