"""From a reranker's scores to chances, and to the best rows. No result depends on how far a list is padded."""

import numpy as np

from recokit.support.arrays import NO_ROW, Floats, Ints
from recokit.support.best import keep_best
from recokit.support.kernels import kernel

ABSENT = -1.0  # the chance of a place that has no candidate
MOST_BY_INSERTION = 128  # a longer answer is quicker to sort


@kernel
def softmax(logits: Floats, rows: Ints) -> Floats:
    """ABSENT where there is no candidate, and NaN where a logit is."""
    chances = np.full(rows.shape, ABSENT)
    for session in range(len(rows)):
        size, best, total = 0, -np.inf, 0.0
        while size < rows.shape[1] and rows[session, size] != NO_ROW:
            best, size = max(best, logits[session, size]), size + 1
        for column in range(size):
            chances[session, column] = np.exp(logits[session, column] - best)
            total += chances[session, column]
        for column in range(size):
            chances[session, column] /= total
    return chances


@kernel
def best_first(rows: Ints, chances: Floats, count: int) -> tuple[Ints, Floats]:
    """The best `count` of each list. Of equal chances the earlier wins."""
    shape = (len(rows), min(count, rows.shape[1]))
    best, their_chances = np.empty(shape, np.int32), np.empty(shape)
    for session in range(len(rows)):
        if shape[1] > MOST_BY_INSERTION:
            order = np.argsort(-chances[session], kind="mergesort")[: shape[1]]
            best[session], their_chances[session] = rows[session][order], chances[session][order]
        else:
            kept, scores, size = best[session], their_chances[session], 0
            for column, row in enumerate(rows[session]):
                size = keep_best(kept, scores, size, row, chances[session, column])
    return best, their_chances
