"""The baseline that shows everyone what is clicked most at the moment."""

from recokit.contracts import Reranker, Shortlist
from recokit.support.arrays import Floats


class PopularNow(Reranker):
    """The items with the largest share of the latest clicks."""

    knows_live = True

    def score(self, shortlist: Shortlist) -> Floats:
        return shortlist.popular
