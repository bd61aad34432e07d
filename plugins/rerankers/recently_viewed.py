"""The baseline that a shop can write in one query."""

import numpy as np

from recokit.contracts import Reranker, Shortlist
from recokit.support.arrays import Floats

SAME_CATEGORY, VIEWED = 2.0, 4.0  # what each tier adds to a weight from 0 to 1, so that the tiers never mix


class RecentlyViewed(Reranker):
    """The session's items, latest first; then the most popular of the last one's category; then of the whole shop."""

    knows_live = True

    def score(self, shortlist: Shortlist) -> Floats:
        popular, recency = shortlist.popular.astype(np.float64), shortlist["recency"]
        weights = np.exp(popular - popular.max(axis=1, keepdims=True))
        if "in_category" in shortlist:
            weights += SAME_CATEGORY * shortlist["in_category"]
        return np.log(np.where(recency > 0, VIEWED + recency, weights))
