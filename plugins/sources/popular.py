"""The source that is never short of items."""

import numpy as np

from recokit.contracts import Batch, Catalogue, Column, Feature, Search, Source
from recokit.support.arrays import NO_ROW, Floats, Ints
from recokit.support.kernels import kernel


class Popular(Source, Feature):
    """Fills a list that the network has left short with the items that the most training sessions clicked."""

    columns = (
        Column("trained", "popular", is_count=True, blurred=True),  # training sessions with the candidate
        Column("last_trained", is_count=True, learnable=False),  # and with the last item
    )

    def prepare(self, catalogue: Catalogue) -> None:
        self._order = catalogue.by_popularity

    def propose(self, batch: Batch, search: Search) -> Ints:
        short = (search.found != NO_ROW).sum(axis=1) < search.size
        if not short.any():
            return search.found[:, :0]
        order = self._order if search.allowed is None else self._order[search.allowed[self._order]]
        return np.where(short[:, None], order[: search.size], NO_ROW)

    def describe(self, batch: Batch, rows: Ints) -> Floats:
        return _describe(batch.catalogue.popularity, batch.last_items, rows)  # type: ignore[no-any-return]


@kernel
def _describe(popularity: Ints, last_items: Ints, rows: Ints) -> Floats:
    out = np.zeros((2, *rows.shape), np.float32)
    for session, last in enumerate(last_items):
        for column, row in enumerate(rows[session]):
            out[0, session, column] = popularity[row] if 0 <= row < len(popularity) else 0
        out[1, session] = popularity[last] if 0 <= last < len(popularity) else 0
    return out
