"""The baseline that ignores the session."""

import numpy as np

from recokit.contracts import Reranker, Shortlist
from recokit.support.arrays import Floats


class Popularity(Reranker):
    """The items that the most sessions clicked."""

    knows_live = True

    def score(self, shortlist: Shortlist) -> Floats:
        scores: Floats = np.log(shortlist["popularity"] + 1e-9)
        return scores
