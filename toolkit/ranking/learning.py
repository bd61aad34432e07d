"""Learns live clicks. What it then knows depends only on their order, and never on how they were batched."""

from array import array
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from copy import copy
from math import nan
from typing import Any, Self

import numpy as np

from recokit.counts.ledger import WINDOW
from recokit.data.batch import NO_CLICK, LiveClicks, Moments
from recokit.data.catalogue import VIEW
from recokit.data.sessions import Click
from recokit.ranking.pipeline import Pipeline

VISITS = 200_000  # live visits that can still be continued
VISIT_CLICKS = 100  # clicks learned from one visit
NEW_ITEMS = 200_000  # ids learned live; one more evicts at least half of them
KEPT_CLICKS = 1_000_000  # at most this many of the latest are learned again after an eviction
LOG_TYPES = "qidb"  # as `array` names them: a click's visit, item, time and event


class Learner:
    """`pipeline` is a copy of the trained one that has observed the clicks."""

    pipeline: Pipeline
    _listed: int  # rows of its catalogue that did not come from live clicks

    def __init__(self, trained: Pipeline) -> None:
        self.trained = trained
        self._start()

    def windows(self, visits: Sequence[int], clicks: Sequence[Click | None]) -> Iterator[tuple[slice, Moments]]:
        """Learn a run of the clicks, and yield when each came. They can be answered until the next run is asked for."""
        start = 0
        while start < len(clicks):
            if len(self.pipeline.catalogue) - self._listed >= NEW_ITEMS:
                self._evict()
            room = NEW_ITEMS - (len(self.pipeline.catalogue) - self._listed)
            run = slice(start, min(start + min(self._window, room), len(clicks)))
            yield run, self._observe(visits[run], clicks[run])
            start = run.stop

    def learn(self, visits: Sequence[int], clicks: Sequence[Click | None]) -> None:
        for _ in self.windows(visits, clicks):
            pass

    def relist(self, trained: Pipeline) -> None:
        """Take on the item table of `trained`, and keep all that was learned."""
        known, self.trained = len(self.pipeline.catalogue), trained
        self.pipeline = self.pipeline.with_catalogue(
            self.pipeline.catalogue.with_attributes(trained.catalogue.attributes)
        )
        self._listed += len(self.pipeline.catalogue) - known

    def copy(self) -> Self:
        twin = copy(self)
        twin.pipeline, twin._visits, twin._log = self.pipeline.copy(), self._visits.copy(), [*map(copy, self._log)]
        return twin

    def _start(self) -> None:
        self.pipeline, self._learned, self._listed = self.trained.copy(), 0, len(self.trained.catalogue)
        self._observers = [name for name, part in self.pipeline.parts.items() if part.observes]
        self._window = WINDOW if all(self.pipeline.parts[name].reads_moments for name in self._observers) else 1
        self._visits: OrderedDict[int, tuple[int, tuple[int, ...]]] = OrderedDict()  # its latest click, and its rows
        self._log: list[array[Any]] = [array(kind) for kind in LOG_TYPES]

    def _observe(self, visits: Sequence[int], clicks: Sequence[Click | None]) -> Moments:
        catalogue, first = self.pipeline.catalogue, self._learned
        taken, moments = [], []
        for visit, click in zip(map(hash, visits), clicks, strict=True):
            latest, rows = self._visits.pop(visit, (NO_CLICK, ()))
            if click is not None and len(rows) < VISIT_CLICKS:
                row, time = catalogue.add(click.item_id), nan if click.timestamp is None else click.timestamp
                taken.append((visit, row, time, catalogue.event_codes.get(click.event_type, VIEW), latest, row in rows))
                latest, rows = self._learned, (*rows, row)
                self._learned += 1
            self._visits[visit] = (latest, rows)
            if len(self._visits) > VISITS:
                self._visits.popitem(last=False)
            moments.append((self._learned, latest))
        if taken:
            columns = list(zip(*taken, strict=True))
            live = LiveClicks(first, *map(np.array, columns[1:], (np.int32, np.float64, np.int8, np.int64, np.bool_)))
            for name in self._observers:
                self.pipeline.parts[name].observe(live)
            self._note(columns)
        return Moments(*np.array(moments).T.copy())

    def _note(self, columns: Sequence[Sequence[float]]) -> None:
        for log, values in zip(self._log, columns, strict=False):
            log.extend(values)
            if len(log) > 2 * KEPT_CLICKS:
                del log[:-KEPT_CLICKS]

    def _evict(self) -> None:
        """Start again with only the latest new ids, and the latest of those that several visits clicked."""
        catalogue = self.pipeline.catalogue
        visits, items, times, events = (np.array(log[-KEPT_CLICKS:]) for log in self._log)
        is_new = ~np.isin(items, [catalogue.rows[item] for item in self.trained.catalogue.ids])
        newest_first = np.stack([items, visits])[:, is_new][:, ::-1]
        rows, ages = np.unique(newest_first[0], return_index=True)
        is_shared = np.unique(np.unique(newest_first, axis=1)[0], return_counts=True)[1] > 1
        latest, latest_shared = rows[np.argsort(ages)], rows[np.lexsort((ages, ~is_shared))]
        spared = np.append(latest[: NEW_ITEMS // 4], latest_shared[: NEW_ITEMS // 4])  # at most half, together
        kept, types = ~is_new | np.isin(items, spared), catalogue.event_types or (None,)
        logged = zip(items[kept].tolist(), events[kept].tolist(), times[kept].tolist(), strict=True)
        self._start()
        self.learn(visits[kept].tolist(), [Click(catalogue.ids[row], types[code], time) for row, code, time in logged])
