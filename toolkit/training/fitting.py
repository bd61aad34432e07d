"""From sessions to a pipeline: train on the older ones, validate on the newest, then learn those too."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import polars as pl

from recokit.data.batch import Batch
from recokit.data.sessions import Sessions
from recokit.errors import RecokitError
from recokit.evaluation.metrics import metrics, sentence
from recokit.network.network import Network
from recokit.ranking.pipeline import Pipeline
from recokit.settings.recipe import Recipe
from recokit.support.arrays import Ints, needed_for
from recokit.support.cluster import is_alone
from recokit.training.assembly import Shop, counted, goal_counts, indexed, searching_exactly
from recokit.training.baselines import beside_baselines
from recokit.training.checkpoint import Checkpoint
from recokit.training.second_stage import divided, fitted_goal, is_small, with_reranker
from recokit.training.trials import Past, Trial, with_items_struck
from recokit.training.validation import hold_out, popular_ranks

log = logging.getLogger("recokit")

HISTORY = 4_000_000  # clicks that a model keeps for a warm start
EARLIER_SHARE = 0.4  # of the older sessions

Report = dict[str, Any]  # what training measured; it is saved with the model


class Fitted(NamedTuple):
    pipeline: Pipeline
    history: Batch  # the sessions that it has learned
    report: Report


def fit(
    recipe: Recipe,
    sessions: Sessions,
    table: pl.DataFrame | None = None,
    goals: Sequence[str] = (),
    checkpoint: Checkpoint | None = None,
) -> Fitted:
    _check_goals(recipe, sessions, goals)
    shop = Shop.of(sessions, table, goals)
    for use in shop.uses:
        log.info("Item attribute %s", use)
    whole = shop.batch(sessions)
    older, held = hold_out(whole, recipe.training.validation)
    fitted, judged = divided(held)
    past = Past(shop, older, held, recipe.seed)
    trial, report = _trial(recipe, past.adopt(older, held), held, checkpoint)
    trial = trial._replace(pipeline=indexed(trial.pipeline, network_of(trial.pipeline), trial.history))
    trials = [trial._replace(held=fitted)]
    if recipe.reranker and recipe.reranker.learns and fitted.examples:
        trials += _more_trials(trials[0], past)
    pipeline, ranks = with_reranker(trials, judged)
    report |= {"sessions": len(sessions), "examples": sessions.examples}
    if judged.examples:
        rows = {"model": ranks.frozen, "model, learning": ranks.learning, "model, --exclude current": ranks.on_a_page}
        rows = beside_baselines(rows, recipe, trial.history, held)
        report["validation"] = validation_report({"popularity": popular_ranks(pipeline, judged), **rows})
    else:
        log.info("The log is too small to hold sessions out, so nothing was validated")
    pipeline = replace(pipeline, goals={goal: fitted_goal([trial, *trials[1:]], goal) for goal in goals})
    uncut = whole.split(len(held))[0].on(pipeline.catalogue)
    pipeline, network, history = absorbed(pipeline, network_of(pipeline), shop, uncut, held, "newest sessions")
    return Fitted(indexed(pipeline, network, history), latest(history, HISTORY), report)


def absorbed(
    pipeline: Pipeline, network: Network | None, shop: Shop, history: Batch, newer: Batch, label: str
) -> tuple[Pipeline, Network | None, Batch]:
    """(a pipeline with the same rerankers that has counted the newer sessions too, its network, all the sessions)"""
    catalogue = history.catalogue
    whole = shop.adopt(history.then(newer), catalogue.ids[: catalogue.trained])
    if network:
        from recokit.training.network.fine_tuning import fine_tuned

        network = fine_tuned(pipeline.recipe, network, whole, len(newer), label)
    goals = {goal: each._replace(counts=goal_counts(goal, whole)) for goal, each in pipeline.goals.items()}
    parts = counted(pipeline.recipe, whole).parts
    return replace(pipeline, catalogue=whole.catalogue, parts=parts, goals=goals), network, whole


def latest(sessions: Batch, clicks: int) -> Batch:
    """The newest whole sessions that hold about this many clicks."""
    return sessions.split(needed_for(clicks, sessions.lengths[::-1]))[1]


def network_of(pipeline: Pipeline) -> Network | None:
    return pipeline.network.network if pipeline.network else None


def validation_report(ranks: dict[str, Ints]) -> Report:
    rival = next((row for row in ranks if row.startswith("baseline")), "popularity")
    log.info("Validation: %s; %s gets %s", sentence(ranks["model"]), rival, sentence(ranks[rival]))
    return {"examples": len(ranks["model"]), **{name: metrics(each) for name, each in ranks.items()}}


def _check_goals(recipe: Recipe, sessions: Sessions, goals: Sequence[str]) -> None:
    if goals and not (recipe.reranker and recipe.reranker.learns):
        raise RecokitError("a goal needs a reranker that learns, such as the default one")
    for goal in goals:
        if goal not in sessions.event_types:
            has = f"choose from {', '.join(sessions.event_types)}" if sessions.event_types else "it has no event types"
            raise RecokitError(f"no {goal!r} event was read from the log: {has}")


def _trial(recipe: Recipe, history: Batch, held: Batch, checkpoint: Checkpoint | None) -> tuple[Trial, Report]:
    pipeline, network, report = counted(recipe, history), None, {"curve": []}  # type: ignore[var-annotated]
    if recipe.encoder:
        from recokit.training.network.epochs import train_network
        from recokit.training.network.fine_tuning import favour_recent
        from recokit.training.network.search import Search

        if recipe.training.search_minutes and held.examples and is_alone():  # workers' clocks would disagree
            recipe, network, report, *_ = Search(pipeline, history, held, checkpoint).best
            pipeline = replace(pipeline, recipe=recipe)
        else:
            network, report = train_network(pipeline, history, held, checkpoint)
        if recipe.reranker and recipe.reranker.learns and held.examples:
            favour_recent(recipe, network, history, held.examples)
    return Trial(searching_exactly(pipeline, network), history, held), report


def _more_trials(trial: Trial, past: Past) -> list[Trial]:
    trials = [with_items_struck(trial, past)]
    if is_small(trial.held):
        log.info("The log is small, so an earlier stretch of it is held out too, for the reranker to learn from")
        older, held = hold_out(trial.history, EARLIER_SHARE)
        trials.append(_trial(trial.pipeline.recipe, past.adopt(older, held), held, None)[0])
    return [each for each in trials if each]
