"""The Item-KNN baseline."""

import numpy as np

from recokit.contracts import Reranker, Shortlist
from recokit.support.arrays import Floats

SHRINKAGE = 20  # keeps two rare items that met once from looking alike


class ItemKNN(Reranker):
    """The items whose sessions are most like the last click's, by cosine."""

    def score(self, shortlist: Shortlist) -> Floats:
        return np.log(shortlist["with_last"] / np.sqrt(shortlist["popularity"] + SHRINKAGE) + 1e-9)
