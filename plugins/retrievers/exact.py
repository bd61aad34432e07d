"""Scores every item."""

from recokit.network.search import ExactRetriever


class Exact(ExactRetriever):
    """The true nearest items, at a cost that grows with the catalogue. Validation uses the same search."""
