"""From sessions to a pipeline: train on the older ones, validate on the newest, then learn those too."""

import logging
from copy import copy
from typing import Any

import numpy as np

from recokit.counts.ring import Counts
from recokit.data.catalogue import Catalogue
from recokit.data.sessions import Sessions
from recokit.errors import RecokitError
from recokit.evaluation.metrics import metrics, sentence
from recokit.ranking.pipeline import Pipeline
from recokit.settings.recipe import Recipe
from recokit.support.arrays import Floats, Ints
from recokit.training.checkpoint import Checkpoint
from recokit.training.second_stage import divided, fit_reranker
from recokit.training.validation import popular_ranks

log = logging.getLogger("recokit")

MOST_HELD_OUT = 100_000  # examples
INDEX_QUERIES = 1000

Report = dict[str, Any]  # what training measured; it is saved with the model


def fit(recipe: Recipe, sessions: Sessions, checkpoint: Checkpoint | None = None) -> tuple[Pipeline, Report]:
    older, held = hold_out(sessions, recipe.training.validation)
    catalogue, counts = Catalogue(), Counts(len(sessions.items))
    older = catalogue.adopt(older)
    counts.add(older)
    pipeline = Pipeline(recipe, catalogue, counts)
    report: Report = {"sessions": len(sessions), "examples": sessions.examples, "curve": []}
    located = catalogue.locate(held)
    fitted, judged = divided(located)
    if recipe.encoder:
        from recokit.training.network.continuing import favour_recent
        from recokit.training.network.epochs import train_network

        report |= train_network(pipeline, older, located, checkpoint)
        if recipe.reranker and recipe.reranker.learns and fitted.examples:
            favour_recent(pipeline, located)
    build_index(pipeline, older)
    ranks = fit_reranker(pipeline, fitted, judged)
    if judged.examples:
        report["validation"] = validation_report({"popularity": popular_ranks(counts, judged), "model": ranks})
    else:
        log.info("The log is too small to hold sessions out, so nothing was validated")
    absorb(pipeline, held, "newest sessions")
    build_index(pipeline, sessions)
    return pipeline, report


def validation_report(ranks: dict[str, Ints]) -> Report:
    log.info("Validation: %s; popularity gets %s", sentence(ranks["model"]), sentence(ranks["popularity"]))
    return {"examples": len(ranks["model"]), **{name: metrics(each) for name, each in ranks.items()}}


def trainable(sessions: Sessions) -> Sessions:
    if not sessions.examples:
        raise RecokitError("there is nothing to learn: no session has a second click; check the session column")
    limit = sessions.click_limit
    if (long := int((sessions.lengths > limit).sum())) == 0:
        return sessions
    log.info("%s very long sessions are cut to their latest %d clicks", f"{long:,}", limit)
    return sessions.take(np.arange(len(sessions)), limit)


def hold_out(sessions: Sessions, share: float) -> tuple[Sessions, Sessions]:
    """(older, newest), in whole sessions. The older part always has something to learn from."""
    examples = np.cumsum(sessions.lengths[::-1] - 1)
    return sessions.split(int(np.searchsorted(examples, min(share * examples[-1], MOST_HELD_OUT), side="right")))


def absorb(pipeline: Pipeline, sessions: Sessions, label: str) -> None:
    """Go on with newer sessions, which may bring new items."""
    if not len(sessions):
        return
    sessions = pipeline.catalogue.adopt(sessions)
    if pipeline.network:
        from recokit.training.network.continuing import continue_network

        continue_network(pipeline, sessions, label)
    pipeline.counts.add(sessions)


def build_index(pipeline: Pipeline, sessions: Sessions) -> None:
    """Compile the network and build the chosen index, with queries from the newest sessions."""
    if pipeline.network and pipeline.recipe.retriever:
        pipeline.network.compile()
        pipeline.retriever = copy(pipeline.recipe.retriever)
        count = min(pipeline.recipe.shortlist.retrieved, len(pipeline.catalogue))
        pipeline.retriever.index(pipeline.network.vectors, _queries(pipeline, sessions), count)


def _queries(pipeline: Pipeline, sessions: Sessions) -> Floats:
    assert pipeline.network
    rng = np.random.default_rng(pipeline.recipe.seed)
    newest = pipeline.catalogue.locate(hold_out(sessions, 0.5)[1] if sessions.examples > 100 else sessions)
    # One prefix a session: prefixes of one session are too alike to count as separate queries.
    drawn = newest.take(rng.permutation(len(newest))[: 2 * INDEX_QUERIES])
    ends = drawn.offsets[:-1] + rng.integers(1, np.maximum(drawn.lengths, 2))
    clicks, offsets = drawn.endings(ends, pipeline.recipe.network.max_clicks)
    return pipeline.network.encode(clicks, offsets)[0]
