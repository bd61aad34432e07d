"""Pipelines with sessions that they never saw: what a reranker is fitted on."""

from typing import NamedTuple

import numpy as np

from recokit.data.batch import Batch
from recokit.ranking.pipeline import Pipeline
from recokit.training.assembly import Shop, counted, searching_exactly

NEW_SHARE = 0.1  # of the held-out clicks should be on items that the pipeline never met
STRUCK_EXAMPLES = 8000


class Trial(NamedTuple):
    pipeline: Pipeline  # with no reranker
    history: Batch  # what it was trained on
    held: Batch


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
    network = pipeline.network and pipeline.network.network
    without = searching_exactly(
        counted(pipeline.recipe, history), network and network.of_rows(rows, network.vectors[:0])
    )
    oldest = int(np.searchsorted(np.cumsum(held.lengths - 1), STRUCK_EXAMPLES)) + 1
    return Trial(without, history, held.take(np.arange(min(oldest, len(held)))))
