"""The session-kNN baseline, after V-SKNN (Ludewig and Jannach, 2018)."""

import numpy as np

from recokit.contracts import Reranker, Shortlist
from recokit.support.arrays import Floats


class SessionKNN(Reranker):
    """The items of recent, similar sessions; later clicks weigh more in the similarity."""

    def score(self, shortlist: Shortlist) -> Floats:
        # A neighbour also votes for the items that it shares with the session, the last click above all.
        shared = shortlist["recency"] * shortlist["voters"]
        return np.log(shortlist["neighbours"] + shared + 1e-9)
