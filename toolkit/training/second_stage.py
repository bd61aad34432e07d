"""Fits the reranker on sessions that the network and the counts never saw, and judges it on newer ones still."""

import logging
from copy import copy
from typing import Any

import numpy as np

from recokit.data.sessions import Sessions
from recokit.evaluation.metrics import sentence, standing
from recokit.ranking.pipeline import Pipeline
from recokit.ranking.shortlist import Shortlist
from recokit.support.arrays import Ints
from recokit.support.parallel import side_by_side
from recokit.training.validation import BATCH, held_out_ranks, ranks_in

log = logging.getLogger("recokit")

FEWEST_EXAMPLES = 1000
JUDGED_SHARE = 0.2


def divided(held: Sessions) -> tuple[Sessions, Sessions]:
    """(to fit a reranker on, to judge the model on). If there are too few for both, all are judged."""
    fitted, judged = held.split(max(round(JUDGED_SHARE * len(held)), 1))
    return (fitted, judged) if fitted.examples >= FEWEST_EXAMPLES and judged.examples else held.split(len(held))


def fit_reranker(pipeline: Pipeline, fitted: Sessions, judged: Sessions) -> Ints:
    """Give the pipeline its reranker if that helps, and return the resulting ranks on `judged`."""
    reranker = copy(pipeline.recipe.reranker)
    if reranker is None or not reranker.learns:
        pipeline.reranker = reranker
        return held_out_ranks(pipeline, judged)
    without = held_out_ranks(pipeline, judged)
    if not fitted.examples:
        log.info("The reranker is off: %d held-out examples are too few to fit and judge it", judged.examples)
        return without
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
    return ranks if helps else without


def _lists(pipeline: Pipeline, sessions: Sessions) -> tuple[Shortlist, Ints]:
    """The shortlists that hold their next click, and its column in each."""

    def useful(batch: tuple[Ints, Ints, Ints]) -> list[Any]:
        clicks, offsets, targets = batch
        shortlist = pipeline.shortlist(pipeline.retrieve(clicks, offsets, 1))
        places = ranks_in(shortlist.rows, targets)
        kept = (places > 0) & ~shortlist.cold
        return [each[kept] for each in (shortlist.rows, shortlist.features, shortlist.cold, places - 1)]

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
