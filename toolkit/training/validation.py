"""Ranks on held-out sessions during training, in catalogue rows."""

import numpy as np

from recokit.counts.ring import Counts
from recokit.data.sessions import Sessions
from recokit.ranking.pipeline import Pipeline
from recokit.support.arrays import Ints
from recokit.support.parallel import side_by_side

BATCH = 1024


def popular_ranks(counts: Counts, sessions: Sessions, k: int = 20) -> Ints:
    """[examples], if every answer were the most popular items."""
    ranks = np.zeros(len(counts.popular) + 1, np.int32)  # the spare place is for -1
    ranks[counts.popular[:k]] = 1 + np.arange(len(counts.popular[:k]))
    return ranks[np.delete(sessions.items, sessions.offsets[:-1])]


def ranks_in(rows: Ints, targets: Ints) -> Ints:
    """[examples]: each target's place in its list of `rows`, counted from 1, or 0."""
    found = (rows == targets[:, None]) & (targets[:, None] >= 0)
    return found.any(axis=1) * (found.argmax(axis=1) + 1)  # type: ignore[no-any-return]


def held_out_ranks(pipeline: Pipeline, sessions: Sessions, k: int = 20) -> Ints:
    """[examples], for sessions that `Catalogue.locate` has put in the pipeline's rows."""

    def ranks(batch: tuple[Ints, Ints, Ints]) -> Ints:
        clicks, offsets, targets = batch
        rows, _ = pipeline.rank(pipeline.retrieve(clicks, offsets, k))
        return ranks_in(rows[:, :k], targets)

    batches = sessions.prefixes(pipeline.recipe.network.max_clicks, BATCH)
    return np.concatenate([np.zeros(0, np.int64), *side_by_side(ranks, batches)])
