"""Scores every item."""

from recokit.arrays import Floats, Ints, Mask
from recokit.contracts import Retriever
from recokit.search import ExactSearch


class Exact(Retriever):
    """The true nearest items, at a cost that grows with the catalogue."""

    def index(self, vectors: Floats, queries: Floats, count: int) -> None:
        self._search = ExactSearch(vectors)

    def search(self, queries: Floats, count: int, allowed: Mask | None = None) -> Ints:
        return self._search(queries, count, allowed)
