"""Fits the reranker on sessions that the network and the counts never saw, and judges it on newer ones still."""

import logging
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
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
    judged = pipeline.catalogue.locate(judged if enough else held)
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
    """The shortlists that hold their next click, and its column in each.

    Blocks of sessions take turns at being answered by the frozen model and by one that learns each click, so that the
    reranker meets both ways in which it will be served.
    """
    blocks = np.array_split(np.arange(len(sessions)), min(len(sessions), 2 + len(sessions.items) // BATCH))
    shapes = next(_half(pipeline, sessions, blocks, live=False))
    # Each half writes straight into the tables, outwards from the middle. Pages that stay unwritten cost no memory.
    tables = [np.empty((2 * sessions.examples, *each.shape[1:]), each.dtype) for each in shapes]

    def fill(live: bool) -> int:
        edge = sessions.examples
        for part in _half(pipeline, sessions, blocks, live):
            start = edge if live else edge - len(part[0])
            for table, each in zip(tables, part, strict=True):
                table[start : start + len(each)] = each
            edge = start + len(part[0]) * live
        return edge

    first, end = side_by_side(fill, (False, True))
    rows, features, cold, answers = (table[first:end] for table in tables)
    return Shortlist(rows, features, cold), answers


def _half(pipeline: Pipeline, sessions: Sessions, blocks: Sequence[Ints], live: bool) -> Iterator[list[Any]]:
    pipeline = pipeline.with_own_counts() if live else pipeline
    for number, chosen in enumerate(blocks):
        block, mine, before = sessions.take(chosen), number % 2 == live, None
        ids = [block.item_ids[item] for item in block.items.tolist()]
        if live:
            rows, before = pipeline.counts.admit(pipeline.catalogue, np.repeat(chosen, block.lengths).tolist(), ids)
            if not mine:
                pipeline.counts.learn(rows, before)
        if mine:
            block = replace(block, items=np.array([pipeline.catalogue.rows.get(item, -1) for item in ids], np.int32))
            targets = np.roll(block.items, -1)
            targets[block.offsets[1:] - 1] = -1
            asked = np.flatnonzero(live | (targets >= 0))  # a session's last click is learned, with nothing to predict
            prefixes, targets = block.endings(asked + 1, pipeline.recipe.network.max_clicks), targets[asked, None]
            shortlist = pipeline.shortlist(pipeline.retrieve(*prefixes, 1), before)
            found = (shortlist.rows == targets) & (targets >= 0)
            useful = found.any(axis=1) & ~shortlist.cold
            yield [each[useful] for each in (shortlist.rows, shortlist.features, shortlist.cold, found.argmax(axis=1))]
