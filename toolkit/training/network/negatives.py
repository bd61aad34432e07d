"""Draws a step's negatives, mostly from the topics that its sessions are about.

Nearly all of a softmax's weight lies on items like the target. Drawing there, and correcting for it, estimates the
full softmax as well as several times more draws from the whole catalogue.
"""

import numpy as np

from recokit.support.arrays import Floats, Ints
from recokit.support.backend import tf

TOPICS = 256
FOCUS = 0.7  # share of the draws that follow the step's topics


class Negatives:
    def __init__(self, vectors: Floats, clicks: Ints, draws: int, rng: np.random.Generator) -> None:
        self.draws = draws
        self.topics = _cluster(vectors, rng) if len(vectors) > draws else np.zeros(len(vectors), np.int32)
        weights = np.sqrt(np.maximum(clicks, 1))
        self._chances = weights / weights.sum()
        self._rows = np.argsort(self.topics, kind="stable")
        self._cumulative = np.cumsum(self._chances[self._rows])[:-1]
        self._shares = np.bincount(self.topics, self._chances, TOPICS)

    def draw(self, clicked: Ints, rng: np.random.Generator) -> tuple[Ints, Floats]:
        """(distinct rows, how often each was expected for every time that it was drawn)"""
        if len(self.topics) <= self.draws:
            return np.arange(len(self.topics)), np.ones(len(self.topics))
        wanted = FOCUS * np.bincount(self.topics[clicked], minlength=TOPICS) / len(clicked) + (1 - FOCUS) * self._shares
        # One draw from each of `draws` equal slices of the distribution: unbiased, with less noise than free draws.
        slices = (np.arange(self.draws) + rng.random()) / self.draws
        places = np.interp(slices, np.append(0, np.cumsum(wanted)), np.append(0, np.cumsum(self._shares)))
        rows, times = np.unique(self._rows[np.searchsorted(self._cumulative, places)], return_counts=True)
        topics = self.topics[rows]
        return rows, self.draws * self._chances[rows] * wanted[topics] / self._shares[topics] / times


def _cluster(vectors: Floats, rng: np.random.Generator) -> Ints:
    """[items]: spherical k-means on a sample, then each item's nearest centre."""
    sample = vectors[rng.integers(len(vectors), size=100 * TOPICS), :-1]
    centres = sample[:TOPICS]
    for _ in range(6):
        centres = tf.math.l2_normalize(tf.math.unsorted_segment_sum(sample, _nearest(sample, centres), TOPICS), axis=1)
    return np.concatenate([_nearest(vectors[i : i + 2**16, :-1], centres) for i in range(0, len(vectors), 2**16)])


def _nearest(vectors: Floats, centres: Floats) -> Ints:
    return np.argmax(tf.matmul(vectors, centres, transpose_b=True).numpy(), axis=1).astype(np.int32)  # type: ignore[no-any-return]
