"""The source that is never short of items."""

import numpy as np

from recokit.contracts import Batch, Catalogue, Column, Feature, Search, Source
from recokit.support.arrays import NO_ROW, Floats, Ints


class Popular(Source, Feature):
    """Fills a list that the network has left short with the items that the most training sessions clicked."""

    columns = (
        Column("trained", "popular", is_count=True, blurred=True),  # training sessions with the candidate
        Column("last_trained", is_count=True, learnable=False),  # and with the last item
    )

    def prepare(self, catalogue: Catalogue) -> None:
        self._order = catalogue.by_popularity

    def propose(self, batch: Batch, search: Search) -> Ints:
        short = np.count_nonzero(search.found != NO_ROW, axis=1) < search.size
        if not short.any():
            return search.found[:, :0]
        order = self._order if search.allowed is None else self._order[search.allowed[self._order]]
        return np.where(short[:, None], order[: search.size], NO_ROW)

    def describe(self, batch: Batch, rows: Ints) -> Floats:
        out = np.empty((len(self.columns), *rows.shape), np.float32)
        out[0] = batch.lookup(batch.catalogue.popularity, rows)
        out[1] = batch.lookup(batch.catalogue.popularity, batch.last_items)[:, None]
        return out
