"""Pipelines with sessions that they never saw: what a reranker is fitted on."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from recokit.data.batch import Batch
from recokit.data.catalogue import Catalogue
from recokit.network.search import Narrowed
from recokit.ranking.pipeline import Pipeline
from recokit.support.arrays import Mask, needed_for
from recokit.training.assembly import Shop, counted, with_network

NEW_SHARE = 0.1  # of the held-out clicks should be on items that the pipeline never met
STRUCK_EXAMPLES = 8000
LARGEST_BRAND = 0.15  # of the catalogue; striking more would leave another shop
LEAST_ARRIVING = 0.05  # of the catalogue
# Of the new items, a trial's table lists at least and at most this share, so that the reranker meets both kinds.
LISTED_SHARES = (0.25, 0.85)


class Trial(NamedTuple):
    pipeline: Pipeline  # with no reranker
    history: Batch  # what it was trained on
    held: Batch


class Past:
    """The item table as it may have stood before some sessions, given how today's stands before the coming ones.

    Today's items with no click are new or dead. As many as lately arrived are taken for new, and so were not listed
    then. If there are fewer, the table is behind the shop, and as large a share of new items was missing from it then.
    """

    def __init__(self, shop: Shop, older: Batch, held: Batch, seed: int) -> None:
        self._shop, rng, known, lately = shop, np.random.default_rng(seed), _clicked(older), _clicked(held)
        listed = [] if shop.table is None else shop.table["item_id"].to_list()
        unclicked = [item for item in listed if item not in known and item not in lately]
        arriving = max(len(lately - known), LEAST_ARRIVING * len(known))
        self._dead = {unclicked[place] for place in rng.permutation(len(unclicked))[int(arriving) :]}
        is_prompt = rng.random(len(listed)) < np.clip(len(unclicked) / arriving, *LISTED_SHARES)
        self._prompt = {listed[place] for place in np.flatnonzero(is_prompt)}  # listed before their first click

    def adopt(self, history: Batch, held: Batch, first: Sequence[str] = ()) -> Batch:
        """As `Shop.adopt`, with the table as it stood between `history` and `held`."""
        shop = self._shop
        if shop.table is not None:
            listed = self._dead.union(_clicked(history), _clicked(held) & self._prompt)
            shop = replace(shop, table=shop.table.filter(pl.col("item_id").is_in(listed)))
        return shop.adopt(history, first)


def with_items_struck(trial: Trial, past: Past) -> Trial | None:
    """The trial as if some items were new, for a log that has too few. A reranker must have met the case."""
    pipeline, history, held = trial
    catalogue = pipeline.catalogue
    lacking = NEW_SHARE - np.mean(held.on(catalogue)["item"] >= catalogue.trained)
    struck = _struck(catalogue, float(lacking), np.random.default_rng([pipeline.recipe.seed, 1]))
    if not struck.any() or struck.all():
        return None
    rows = np.flatnonzero(~struck)
    history = past.adopt(history.only(~struck[history["item"]]), held, history.ids(rows.tolist()))
    without = counted(pipeline.recipe, history)
    if source := pipeline.network:
        without = with_network(
            without, source.network.of_rows(rows, source.vectors[:0]), Narrowed(source.retriever, ~struck)
        )
    oldest = needed_for(STRUCK_EXAMPLES, held.lengths - 1)
    return Trial(without, history, held.take(np.arange(min(oldest, len(held)))))


def _struck(catalogue: Catalogue, share: float, rng: np.random.Generator) -> Mask:
    """About that share of the trained items, and all those of one label: a new brand has no history of any kind."""
    struck = rng.random(catalogue.trained) < share
    if struck.any() and catalogue.described and catalogue.described.labels.size:
        labels = catalogue.described.labels[: catalogue.trained, -1]  # the least telling column
        brand = labels == rng.choice(labels)
        if brand.mean() <= LARGEST_BRAND:
            struck |= brand
    return struck


def _clicked(batch: Batch) -> set[str]:
    return set(batch.ids(np.unique(batch["item"]).tolist()))
