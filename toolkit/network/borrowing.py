"""Vectors for items from those of their lookalikes."""

import numpy as np

from recokit.data.attributes.lookalikes import Lookalikes
from recokit.support.arrays import NO_ROW, Floats, Ints

SHARPNESS = 0.5  # of the softmax over the lookalikes' likeness; below 1, so that several have a say


def borrowed(vectors: Floats, lookalikes: Lookalikes, rows: Ints, sharpness: float = SHARPNESS) -> Floats:
    """For each row, the weighted mean of its nearest lookalikes among `vectors`, or zeros if it has none."""
    _, nearest, likeness = lookalikes.of(rows)
    weights = np.exp(sharpness * (likeness - likeness[:, :1]), where=nearest != NO_ROW, out=np.zeros_like(likeness))
    weights[nearest >= len(vectors)] = 0
    weights /= np.maximum(weights.sum(axis=1, keepdims=True), np.finfo(np.float32).tiny)
    means = np.zeros((len(rows), vectors.shape[1]), np.float32)
    for others, weight in zip(nearest.T, weights.T, strict=True):
        means += weight[:, None] * vectors.take(others, axis=0, mode="clip")
    return means
