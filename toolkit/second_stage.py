"""Fits the reranker on sessions that the network and the counts never saw, and judges it on newer ones still."""

import logging
from copy import copy

import numpy as np

from recokit.arrays import Ints
from recokit.evaluation import BATCH, held_out_ranks, sentence, standing
from recokit.parallel import side_by_side
from recokit.pipeline import Pipeline
from recokit.progress import track
from recokit.sessions import Sessions
from recokit.shortlist import Shortlist

log = logging.getLogger("recokit")

FEWEST_EXAMPLES = 1000
JUDGED_SHARE = 0.2
LIST_BYTES = 2**30  # the most memory that the training lists may take


def fit_reranker(pipeline: Pipeline, held: Sessions) -> tuple[Sessions, Ints]:
    """Give the pipeline its reranker if that helps. Returns sessions that no part was fitted on, and their ranks."""
    reranker = copy(pipeline.recipe.reranker)
    fitted, judged = held.split(max(round(JUDGED_SHARE * len(held)), 1))
    if reranker is None or not reranker.learns:
        pipeline.reranker, judged = reranker, judged if fitted.examples >= FEWEST_EXAMPLES else held
        return judged, held_out_ranks(pipeline, judged)
    if fitted.examples < FEWEST_EXAMPLES or not judged.examples:
        log.info("The reranker is off: %d held-out examples are too few to fit and judge it", held.examples)
        return held, held_out_ranks(pipeline, held)
    without = held_out_ranks(pipeline, judged)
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
    tables: list[np.typing.NDArray[np.generic]] = []
    size = 0
    batches = sessions.prefixes(pipeline.recipe.network.max_clicks, BATCH)
    built = side_by_side(lambda batch: (pipeline.shortlist(batch[0], batch[1], 1), batch[2]), batches)
    for shortlist, targets in track(built, "Building shortlists", -(-sessions.examples // BATCH)):
        found = (shortlist.rows == targets[:, None]) & (targets[:, None] >= 0)
        parts = (shortlist.rows, shortlist.features, shortlist.cold, found.argmax(axis=1).astype(np.int32))
        room = min(sessions.examples, LIST_BYTES // shortlist.features[0].nbytes)
        tables = tables or [np.empty((room, *part.shape[1:]), part.dtype) for part in parts]
        useful = np.flatnonzero(found.any(axis=1) & ~shortlist.cold)[: room - size]
        for table, part in zip(tables, parts, strict=True):
            table[size : size + len(useful)] = part[useful]
        size += len(useful)
    *lists, answers = (table[:size] for table in tables)
    return Shortlist(*lists), answers  # type: ignore[arg-type,return-value]
