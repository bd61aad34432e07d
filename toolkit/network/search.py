"""The toolkit's own searches. The exact one is the reference for validation and for approximate indexes."""

import numpy as np

from recokit.contracts import Retriever
from recokit.support.arrays import Floats, Ints, Mask, offsets_of
from recokit.support.kernels import kernel

SCORES_AT_ONCE = 2**22


class ExactRetriever(Retriever):
    """The true nearest items, at a cost that grows with the catalogue."""

    def index(self, vectors: Floats, queries: Floats, count: int) -> None:
        self._search = ExactSearch(vectors)

    def search(self, queries: Floats, count: int, allowed: Mask | None = None) -> Ints:
        return self._search(queries, count, allowed)


class Narrowed(Retriever):
    """Another retriever's index, as if it held only the `kept` items. That saves building one for them."""

    def __init__(self, whole: Retriever, kept: Mask) -> None:
        super().__init__()
        self._whole, self._kept, self._new_rows = whole, kept, offsets_of(kept).astype(np.int32)

    def index(self, vectors: Floats, queries: Floats, count: int) -> None:
        """The other one has."""

    def search(self, queries: Floats, count: int, allowed: Mask | None = None) -> Ints:
        kept = self._kept.copy()
        if allowed is not None:
            kept[self._kept] = allowed
        return self._new_rows[self._whole.search(queries, count, kept)]


class ExactSearch:
    def __init__(self, vectors: Floats) -> None:
        self.vectors = vectors

    def __call__(self, queries: Floats, count: int, allowed: Mask | None = None) -> Ints:
        """[queries, count], best first; of equal scores the earlier row wins."""
        best = np.zeros((len(queries), count), np.int32)
        if allowed is not None and 8 * np.count_nonzero(allowed) < len(allowed):
            rows = np.flatnonzero(allowed).astype(np.int32)
            return rows[ExactSearch(self.vectors[rows])(queries, count)]
        size = max(64, SCORES_AT_ONCE // max(1, len(self.vectors)))
        for first in range(0, len(queries), size):
            scores = queries[first : first + size] @ self.vectors.T
            best[first : first + size] = highest(scores, count, allowed)
        return best


def highest(scores: Floats, count: int, allowed: Mask | None) -> Ints:
    """[queries, count]: the allowed columns of `scores` [queries, items], best first."""
    best = np.zeros((len(scores), count), np.int32)
    if count:
        _select(scores, np.ones(0, np.bool_) if allowed is None else allowed, best)
    return best


@kernel
def _select(scores: Floats, allowed: Mask, best: Ints) -> None:
    """Insertion into a sorted list: after the first few hundred items, almost none passes the threshold."""
    count = best.shape[1]
    kept = np.empty(count, np.float32)
    for query in range(len(scores)):
        kept[:] = threshold = np.float32(-np.inf)
        for start in range(0, scores.shape[1], 64):
            block, passing = scores[query, start : start + 64], 0
            for i in range(len(block)):  # branch-free, so it compiles to vector instructions
                passing += block[i] > threshold
            for i in range(len(block) if passing else 0):
                if block[i] > threshold and (len(allowed) == 0 or allowed[start + i]):
                    at = count - 1
                    while at and kept[at - 1] < block[i]:
                        kept[at], best[query, at] = kept[at - 1], best[query, at - 1]
                        at -= 1
                    kept[at], best[query, at] = block[i], start + i
                    threshold = kept[-1]
