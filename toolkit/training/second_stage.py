"""Fits rerankers on sessions that the network and the counts never saw, and judges them on newer ones still."""

import logging
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from recokit.contracts import Reranker
from recokit.data.batch import Batch
from recokit.errors import RecokitError
from recokit.evaluation.examples import next_clicks
from recokit.evaluation.metrics import sentence, standing
from recokit.ranking.goals import Goal
from recokit.ranking.pipeline import Pipeline
from recokit.support.arrays import Ints, needed_for
from recokit.training.assembly import goal_counts
from recokit.training.lists import Lists, lists_of
from recokit.training.trials import Trial
from recokit.training.validation import Asked, K, ask, enough, excluding, ranks_in

log = logging.getLogger("recokit")

FEWEST_EXAMPLES = 500
ENOUGH_EXAMPLES = 25_000
FEWEST_GOAL_LISTS = 100
JUDGED_SHARE = 0.2
MOST_JUDGED = 10_000  # examples


class Judged(NamedTuple):
    """Ranks of the same examples."""

    frozen: Ints
    learning: Ints
    on_a_page: Ints  # frozen, with exclude="current"


def divided(held: Batch) -> tuple[Batch, Batch]:
    """(to fit a reranker on, to judge the model on). If there are too few for both, all are judged."""
    newest = needed_for(min(JUDGED_SHARE * held.examples, MOST_JUDGED), held.lengths[::-1] - 1)
    fitted, judged = held.split(newest)
    return (fitted, judged) if fitted.examples >= FEWEST_EXAMPLES and judged.examples else held.split(len(held))


def is_small(fitted: Batch) -> bool:
    """Whether a second network should be trained on a shorter stretch of the log, so that more can be held out."""
    return fitted.examples < ENOUGH_EXAMPLES


def with_reranker(trials: Sequence[Trial], judged: Batch) -> tuple[Pipeline, Judged]:
    """The first trial's pipeline, with its reranker if that helps, and how it does on `judged`."""
    plain, reranker = trials[0].pipeline, trials[0].pipeline.recipe.reranker
    if reranker is None or not reranker.learns:
        pipeline = replace(plain, reranker=reranker, knows_live=bool(reranker and reranker.knows_live))
        return pipeline, _judge([pipeline], trials[0].held, judged)[0]
    lists = lists_of([_reranked(trial) for trial in trials]) if trials[0].held.examples else None
    if lists is None:
        log.info("The reranker is off: %d held-out examples are too few to fit and judge it", judged.examples)
        return plain, _judge([plain], trials[0].held, judged)[0]
    log.info("Fitting the reranker on %s held-out shortlists", f"{len(lists.answers):,}")
    pipeline = replace(plain, reranker=_fitted(plain, lists), knows_live=True)
    ranks, without = _judge([pipeline, plain], trials[0].held, judged)
    helps = standing(np.append(ranks.frozen, ranks.learning), np.append(without.frozen, without.learning)) > 0
    is_on = helps or plain.recipe.training.keep_reranker
    verdict = "on" if is_on else "off, as it shows no gain"
    log.info("The reranker is %s: %s with it and %s without", verdict, sentence(ranks.frozen), sentence(without.frozen))
    return (pipeline, ranks) if is_on else (plain, _judge([plain], trials[0].held, judged)[0])


def fitted_goal(trials: Sequence[Trial], goal: str) -> Goal:
    """For the first trial's pipeline."""
    plain = trials[0].pipeline
    assert plain.recipe.reranker
    unfitted = [Goal(goal_counts(goal, trial.history), plain.recipe.reranker) for trial in trials]
    asked = [
        trial._replace(pipeline=replace(trial.pipeline, goals={goal: each}).for_goal(goal))
        for trial, each in zip(trials, unfitted, strict=True)
    ]
    lists = lists_of(asked, goal)
    if lists is None or len(lists.answers) < FEWEST_GOAL_LISTS:
        raise RecokitError(f"the newest sessions have too few {goal!r} events to learn that goal: give a longer log")
    log.info("Fitting the goal %r on %s held-out shortlists", goal, f"{len(lists.answers):,}")
    return unfitted[0]._replace(reranker=_fitted(plain, lists))


def _reranked(trial: Trial) -> Trial:
    """Sources save work for a pipeline that has no reranker, so it gets one, though not a fitted one."""
    return trial._replace(pipeline=replace(trial.pipeline, reranker=trial.pipeline.recipe.reranker))


def _fitted(pipeline: Pipeline, lists: Lists) -> Reranker:
    reranker = deepcopy(pipeline.recipe.reranker)
    assert reranker
    reranker.fit(*lists, pipeline.recipe.seed)
    return reranker


def _judge(pipelines: Sequence[Pipeline], before: Batch, judged: Batch) -> list[Judged]:
    """Each one's order of the first one's shortlists. The sessions `before` are learned and not judged."""
    held = before.then(judged)
    examples = next_clicks(held.offsets)
    examples = examples.take(examples.lasts >= len(before["item"]))

    def work(asked: Asked) -> tuple[Ints, list[list[Ints]]]:
        shortlist = asked.pipeline.shortlist(asked.prefixes, K)
        orders = [pipeline.order(shortlist, enough(asked.prefixes))[0] for pipeline in pipelines]
        return asked.examples, [
            [ranks_in(each[:, :K], asked.targets) for each in (rows, excluding("current", rows, asked.prefixes))]
            for rows in orders
        ]

    ranks = np.zeros((2, len(pipelines), 2, len(examples.lasts)), np.int64)
    for learning, table in enumerate(ranks):
        for chosen, found in ask(pipelines[0], held, examples, bool(learning), work):
            table[:, :, chosen] = found
    return [Judged(frozen[0], learning[0], frozen[1]) for frozen, learning in zip(*ranks, strict=True)]
