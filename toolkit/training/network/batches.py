"""Cuts sessions into training steps. A step names only the item rows that it needs."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from recokit.data.batch import Batch
from recokit.network.context import BARE_SHARE, GAP_COLUMNS, UNTIMED_SHARE, click_context
from recokit.settings.layers import TrainingConfig
from recokit.support.arrays import Floats, Ints, padded, ranges
from recokit.training.network.negatives import Negatives

BAND = 1.25  # sessions that share a step differ in length by about this factor at most


class Step(NamedTuple):
    rows: Ints  # [gathered]: catalogue rows, the negatives first
    corrections: Floats  # [negatives], or [gathered] for in-batch: minus the log of how often each is expected
    block: Ints  # [sessions, clicks + 1]: indices into `rows`, padded with -1
    context: Floats  # [sessions, clicks, context columns]


class Batches:
    """Sessions of like length share a step, so almost nothing is padding and every click is trained in one pass."""

    def __init__(
        self, sessions: Batch, config: TrainingConfig, size: int, max_clicks: int, context: int, replicas: int = 1
    ) -> None:
        self.clicks, self.config, self.size, self.replicas = sessions["item"], config, size, replicas
        self.context = click_context(sessions, context, np.bool_)
        # A long session becomes windows that overlap by one click, so that each click is a target once.
        windows = (sessions.lengths - 2) // max_clicks + 1
        self.starts = np.repeat(sessions.offsets[:-1], windows) + max_clicks * ranges(np.zeros_like(windows), windows)
        self.lengths = np.minimum(max_clicks + 1, np.repeat(sessions.offsets[1:], windows) - self.starts)
        self.bands = (np.log(self.lengths - 1) / np.log(BAND)).astype(np.int32)
        self.counts = np.bincount(self.clicks, minlength=sessions.catalogue.trained)
        self.places = np.full(len(self.counts) + 1, -1, np.int32)  # the spare place keeps padding at -1

    def __len__(self) -> int:
        return -(-int((self.lengths - 1).sum()) // self.size)

    def epoch(self, vectors: Floats, rng: np.random.Generator) -> Iterator[Step]:
        objective = self.config.objective
        negatives = Negatives(
            vectors, self.counts, self.config.negatives if objective == "sampled" else len(vectors), rng
        )
        # Sessions on one topic share a step, so that its negatives can be hard ones for all of them.
        topics = negatives.topics[self.clicks[self.starts + rng.integers(self.lengths)]]
        order = rng.permutation(len(self.starts))
        order = order[np.lexsort((topics[order], self.bands[order]))]
        groups = np.split(order, np.flatnonzero(np.diff((np.cumsum(self.lengths[order] - 1) - 1) // self.size)) + 1)
        for group in rng.permutation(len(groups)):
            starts, lengths = self.starts[groups[group]], self.lengths[groups[group]]
            block = padded(self.clicks, starts, lengths, lengths.max())
            context = self.context.take(starts[:, None] + np.arange(lengths.max() - 1), axis=0, mode="clip")
            if context.size:
                draws = rng.random(len(starts))
                context[draws < UNTIMED_SHARE, :, :GAP_COLUMNS] = context[draws < BARE_SHARE] = False
            rows = clicked = np.unique(block[block >= 0])
            if objective == "in-batch":
                expected: Floats = self.size * self.counts[rows] / len(self.clicks)
            else:
                drawn, expected = negatives.draw(block[block >= 0], rng)
                rows = np.concatenate([drawn, np.setdiff1d(clicked, drawn, assume_unique=True)]).astype(np.int32)
            self.places[rows] = np.arange(len(rows))
            if len(block) < self.replicas:
                context = np.pad(context, [(0, self.replicas - len(block)), (0, 0), (0, 0)])
                block = np.pad(block, [(0, self.replicas - len(block)), (0, 0)], constant_values=-1)
            yield Step(rows, -np.log(expected).astype(np.float32), self.places[block], context.astype(np.float32))
