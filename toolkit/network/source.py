"""The network as a source of candidates, and as their features."""

from typing import NamedTuple

import numpy as np

from recokit.contracts import Batch, Catalogue, Column, Feature, Retriever, Search, Source
from recokit.network.borrowing import borrowed
from recokit.network.context import click_context
from recokit.network.network import Encoded, Network
from recokit.network.opinion import COLUMNS, add_opinions
from recokit.network.search import highest
from recokit.support.arrays import NO_ROW, Floats, Ints, Mask, norms, offsets_of

COMPARED = 8  # latest clicks that a reranker compares a candidate's vector with


class Neighbours(NamedTuple):
    rows: Ints  # [1, count], nearest first
    cosines: Floats


class NetworkSource(Source, Feature):
    """A model has one if it has an encoder. It skips the clicks on items that it has no vector for."""

    columns = (
        *COLUMNS,
        Column("last_new"),  # 1 if training never met the last item
        Column("cold"),  # 1 if the network could read none of the clicks
    )

    def __init__(self, network: Network, retriever: Retriever) -> None:
        super().__init__()
        self.network, self.retriever = network, retriever

    def prepare(self, catalogue: Catalogue) -> None:
        self.vectors, self._trained = self.network.vectors, catalogue.trained
        if catalogue.lookalikes and len(catalogue.placed) > catalogue.trained:
            lent = borrowed(self.vectors, catalogue.lookalikes, np.arange(catalogue.trained, len(catalogue.placed)))
            if self.network.config.head == "cosine":
                lent[:, :-1] /= norms(lent[:, :-1])[:, None]
            self.vectors = np.vstack([self.vectors, lent])
        self._placed = catalogue.placed[: len(self.vectors)]

    def encode(self, batch: Batch) -> tuple[Ints, Ints, Encoded]:
        """(the clicks that it can read, their offsets, its output)"""
        clicks, offsets, context = batch["item"], batch.offsets, click_context(batch, self.network.context)
        if not batch.placed.all():
            clicks, offsets, context = clicks[batch.placed], offsets_of(batch.placed)[offsets], context[batch.placed]
        return clicks, offsets, self.network.encode(self.vectors, clicks, context, offsets)

    def propose(self, batch: Batch, search: Search) -> Ints:
        clicks, offsets, encoded = self.encode(batch)
        batch.notes[self] = (clicks, offsets, *encoded, COMPARED if search.reranked else 0)
        count, allowed = self._searchable(search.size, search.allowed)
        rows, warm = np.full((len(batch), count), NO_ROW, np.int32), ~batch.cold
        if count and warm.any():
            rows[warm] = self.retriever.search(encoded.queries[warm], count, allowed)
        return rows

    def describe(self, batch: Batch, rows: Ints) -> Floats:
        out = np.zeros((len(self.columns), *rows.shape), np.float32)
        add_opinions(self.vectors, self._placed, self._trained, *batch.notes[self], rows, out)
        out[-2], out[-1] = (batch.last_items >= self._trained)[:, None], batch.cold[:, None]
        return out

    def has_vector(self, row: int) -> bool:
        return row < len(self._placed) and bool(self._placed[row])

    def neighbours(self, row: int, count: int, allowed: Mask | None) -> Neighbours:
        """The `count` allowed items nearest to one, itself included, or as many as there are."""
        qualifying = self._placed if allowed is None else self._placed & allowed[: len(self._placed)]
        rows: Ints = self._trained + np.flatnonzero(qualifying[self._trained :])
        indexed, searchable = self._searchable(count, allowed)
        if self.network.config.head != "cosine":  # the index ranks by dot product, which is then another order
            rows = np.flatnonzero(qualifying)
        elif indexed:
            unbiased = np.append(self.vectors[row, :-1], np.float32(0))
            rows = np.append(self.retriever.search(unbiased[None], indexed, searchable), rows)
        vectors, own = self.vectors[rows, :-1], self.vectors[row : row + 1, :-1]
        cosines = own @ vectors.T / (norms(own) * norms(vectors))
        best = highest(cosines, min(count, len(rows)), None)
        return Neighbours(rows[best], cosines[0, best])

    def _searchable(self, count: int, allowed: Mask | None) -> tuple[int, Mask | None]:
        """The same search, narrowed to the items of the index."""
        if allowed is None:
            return min(count, self._trained), None
        return min(count, int(np.count_nonzero(allowed[: self._trained]))), allowed[: self._trained]
