"""Fits the reranker on sessions that the network and the counts never saw, and judges it on newer ones still."""

import logging
from copy import copy
from typing import Any

import numpy as np

from recokit.arrays import Ints
from recokit.evaluation import BATCH, held_out_ranks, sentence, standing
from recokit.parallel import side_by_side
from recokit.pipeline import Pipeline
from recokit.sessions import Sessions
from recokit.shortlist import Shortlist

log = logging.getLogger("recokit")

FEWEST_EXAMPLES = 1000
JUDGED_SHARE = 0.2


def fit_reranker(pipeline: Pipeline, held: Sessions) -> tuple[Sessions, Ints]:
    """Give the pipeline its reranker if that helps. Returns sessions that no part was fitted on, and their ranks."""
    reranker = copy(pipeline.recipe.reranker)
    fitted, judged = held.split(max(round(JUDGED_SHARE * len(held)), 1))
    enough = fitted.examples >= FEWEST_EXAMPLES and judged.examples > 0
    judged = judged if enough else held
    if reranker is None or not reranker.learns:
        pipeline.reranker = reranker
        return judged, held_out_ranks(pipeline, judged)
    without = held_out_ranks(pipeline, judged)
    if not enough:
        log.info("The reranker is off: %d held-out examples are too few to fit and judge it", held.examples)
        return judged, without
    log.info("Fitting the reranker on %s held-out examples", f"{fitted.examples:,}")
    pipeline.reranker = reranker
    shortlist, answers = _lists(pipeline, fitted)
    if len(answers):
        reranker.fit(shortlist, answers, pipeline.recipe.seed)
    ranks = held_out_ranks(pipeline, judged) if len(answers) else without
    helps = standing(ranks, without) > 0
    pipeline.reranker = reranker if helps else None
    verdict = "on" if helps else "off, as it shows no gain"
    log.info("The reranker is %s: %s with it and %s without", verdict, sentence(ranks), sentence(without))
    return judged, ranks if helps else without


def _lists(pipeline: Pipeline, sessions: Sessions) -> tuple[Shortlist, Ints]:
    """The shortlists that hold their next click, and its column in each."""

    def useful(batch: tuple[Ints, Ints, Ints]) -> list[Any]:
        clicks, offsets, targets = batch
        shortlist = pipeline.shortlist(pipeline.retrieve(clicks, offsets, 1))
        found = (shortlist.rows == targets[:, None]) & (targets[:, None] >= 0)
        kept = found.any(axis=1) & ~shortlist.cold
        return [each[kept] for each in (shortlist.rows, shortlist.features, shortlist.cold, found.argmax(axis=1))]

    tables: list[Any] = []
    filled = 0
    for part in side_by_side(useful, sessions.prefixes(pipeline.recipe.network.max_clicks, BATCH)):
        # Joining the parts at the end would take twice the memory. Pages that stay unwritten take none.
        tables = tables or [np.empty((sessions.examples, *each.shape[1:]), each.dtype) for each in part]
        for table, each in zip(tables, part, strict=True):
            table[filled : filled + len(each)] = each
        filled += len(part[0])
    rows, features, cold, answers = (table[:filled] for table in tables)
    return Shortlist(rows, features, cold), answers
