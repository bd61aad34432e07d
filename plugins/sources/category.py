"""The best sellers of the last item's category."""

import numpy as np

from recokit.contracts import Batch, Catalogue, Column, Feature, Search, Source
from recokit.data.attributes.likeness import NO_LABEL, columns_of
from recokit.data.names import usual
from recokit.support.arrays import Floats, Ints, padded


class Category(Source, Feature):
    """Proposes the most popular items of the last one's category. If no column is so named, the most telling label."""

    columns = (Column("in_category", "in the category of {last}"),)

    def prepare(self, catalogue: Catalogue) -> None:
        self._categories: Ints = np.full(len(catalogue.offered), NO_LABEL, np.int32)  # [items]
        if catalogue.described and (labels := columns_of(catalogue.uses, "label")):
            column = (usual(labels, "category") or labels)[0]
            self._categories = catalogue.described.labels[:, labels.index(column)]
        popularity = np.pad(catalogue.popularity, (0, len(self._categories) - catalogue.trained))
        order = np.lexsort((-popularity, self._categories))
        self._members = order[(self._categories[order] != NO_LABEL) & catalogue.offered[order]]
        self._sorted = self._categories[self._members]

    def propose(self, batch: Batch, search: Search) -> Ints:
        kept = slice(None) if search.allowed is None else search.allowed[self._members]
        categories, wanted = self._sorted[kept], self._of(batch, batch.last_items)
        starts, ends = categories.searchsorted(wanted, "left"), categories.searchsorted(wanted, "right")
        return padded(self._members[kept], starts, np.minimum(ends - starts, search.size), search.size)

    def describe(self, batch: Batch, rows: Ints) -> list[Floats]:
        wanted = self._of(batch, batch.last_items)[:, None]
        return [((self._of(batch, rows) == wanted) & (wanted != NO_LABEL)).astype(np.float32)]

    def _of(self, batch: Batch, rows: Ints) -> Ints:
        return batch.lookup(self._categories, rows, NO_LABEL)
