"""Pipelines with sessions that they never saw: what a reranker is fitted on."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from recokit.data.batch import Batch
from recokit.ranking.pipeline import Pipeline
from recokit.training.assembly import Shop, counted, searching_exactly

NEW_SHARE = 0.1  # of the held-out clicks should be on items that the pipeline never met
STRUCK_EXAMPLES = 8000
LEAST_ARRIVING = 0.05  # of the catalogue


class Trial(NamedTuple):
    pipeline: Pipeline  # with no reranker
    history: Batch  # what it was trained on
    held: Batch


def as_listed_then(shop: Shop, history: Batch, held: Batch, dead: set[str]) -> Shop:
    """Without the table's items that arrived after `held`, which would only teach that new products get no clicks."""
    if shop.table is None:
        return shop
    listed = dead.union(clicked(history), clicked(held))
    return replace(shop, table=shop.table.filter(pl.col("item_id").is_in(listed)))


def likely_dead(shop: Shop, older: Batch, held: Batch, seed: int) -> set[str]:
    """Of the table's items with no click at all, those that are left when as many as lately arrived count as new."""
    known, lately = clicked(older), clicked(held)
    listed = [] if shop.table is None else shop.table["item_id"].to_list()
    unclicked = [item for item in listed if item not in known and item not in lately]
    arriving = max(len(lately - known), round(LEAST_ARRIVING * len(known)))
    return {unclicked[place] for place in np.random.default_rng(seed).permutation(len(unclicked))[arriving:]}


def clicked(batch: Batch) -> set[str]:
    return set(batch.ids(np.unique(batch["item"]).tolist()))


def with_items_struck(trial: Trial, shop: Shop) -> Trial | None:
    """The trial as if some items were new, for a log that has too few. A reranker must have met the case."""
    pipeline, history, held = trial
    catalogue, rng = pipeline.catalogue, np.random.default_rng(pipeline.recipe.seed)
    lacking = NEW_SHARE - np.mean(held.on(catalogue)["item"] >= catalogue.trained)
    struck = rng.random(catalogue.trained) < lacking
    if not struck.any() or struck.all():
        return None
    rows = np.flatnonzero(~struck)
    history = shop.adopt(history.only(~struck[history["item"]]), history.ids(rows.tolist()))
    without = counted(pipeline.recipe, history)
    if source := pipeline.network:
        without = searching_exactly(without, source.network.of_rows(rows, source.vectors[:0]))
    oldest = int(np.searchsorted(np.cumsum(held.lengths - 1), STRUCK_EXAMPLES)) + 1
    return Trial(without, history, held.take(np.arange(min(oldest, len(held)))))
