"""Cuts sessions into training steps. A step names only the item rows that it needs."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from recokit.arrays import Floats, Ints, padded, ranges
from recokit.sessions import Sessions
from recokit.settings import TrainingConfig

FEWEST_STEPS = 150
SMALLEST_BATCH = 64


class Step(NamedTuple):
    rows: Ints  # [gathered]: catalogue rows, the negatives first
    corrections: Floats  # [negatives], or [gathered] for in-batch: minus the log of how often each is expected
    block: Ints  # [sessions, clicks + 1]: indices into `rows`, padded with -1


class Batches:
    """Sessions of like length share a step, so almost nothing is padding and every click is trained in one pass."""

    def __init__(self, sessions: Sessions, config: TrainingConfig, max_clicks: int, replicas: int = 1) -> None:
        self.clicks, self.config, self.replicas = sessions.items, config, replicas
        # A long session becomes windows that overlap by one click, so that each click is a target once.
        windows = (sessions.lengths - 2) // max_clicks + 1
        self.starts = np.repeat(sessions.offsets[:-1], windows) + max_clicks * ranges(np.zeros_like(windows), windows)
        self.lengths = np.minimum(max_clicks + 1, np.repeat(sessions.offsets[1:], windows) - self.starts)
        self.size = min(config.batch_size, max(SMALLEST_BATCH, sessions.examples // FEWEST_STEPS))
        self.cuts = np.flatnonzero(np.diff((np.cumsum(np.sort(self.lengths) - 1) - 1) // self.size)) + 1
        counts = np.bincount(sessions.items, minlength=len(sessions.item_ids))
        weights = counts + 1e-9 if config.objective == "in-batch" else np.sqrt(np.maximum(counts, 1))
        self.chances = weights / weights.sum()
        self.cumulative = np.cumsum(self.chances)
        self.places = np.full(len(counts) + 1, -1, np.int32)  # the spare place keeps padding at -1

    def __len__(self) -> int:
        return len(self.cuts) + 1

    def epoch(self, rng: np.random.Generator) -> Iterator[Step]:
        order = rng.permutation(len(self.starts))
        groups = np.split(order[np.argsort(self.lengths[order], kind="stable")], self.cuts)
        for group in rng.permutation(len(groups)):
            lengths = self.lengths[groups[group]]
            block = padded(self.clicks, self.starts[groups[group]], lengths, lengths[-1])
            negatives, expected = self._negatives(rng)
            rows = np.concatenate([negatives, np.setdiff1d(block[block >= 0], negatives)]).astype(np.int32)
            self.places[rows] = np.arange(len(rows))
            if self.config.objective == "in-batch":
                expected = self.size * self.chances[rows]
            if len(block) < self.replicas:
                block = np.pad(block, [(0, self.replicas - len(block)), (0, 0)], constant_values=-1)
            yield Step(rows, -np.log(expected).astype(np.float32), self.places[block])

    def _negatives(self, rng: np.random.Generator) -> tuple[Ints, Floats]:
        """(distinct rows, how often each was expected for every time that it was drawn)"""
        items, draws = len(self.chances), self.config.negatives
        if self.config.objective == "in-batch":
            return np.zeros(0, np.int32), np.ones(0)
        if self.config.objective == "full" or items <= draws:
            return np.arange(items), np.ones(items)
        # One draw from each of `draws` equal slices of the distribution: unbiased, with less noise than free draws.
        drawn = np.searchsorted(self.cumulative[:-1], (np.arange(draws) + rng.random(draws)) / draws)
        rows, times = np.unique(drawn, return_counts=True)
        return rows, draws * self.chances[rows] / times
