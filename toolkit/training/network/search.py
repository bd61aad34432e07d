"""Spends `training.search_minutes` on the larger settings that validation shows this log can use."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from recokit.data.batch import Batch
from recokit.evaluation.metrics import sentence, standing
from recokit.network.network import Network
from recokit.ranking.pipeline import Pipeline
from recokit.settings.layers import Settings, merge
from recokit.settings.recipe import Recipe
from recokit.support.arrays import Ints
from recokit.support.config import Config
from recokit.training.assembly import searching_exactly
from recokit.training.checkpoint import Checkpoint
from recokit.training.network.epochs import train_network
from recokit.training.second_stage import divided, is_small
from recokit.training.validation import held_out_ranks

log = logging.getLogger("recokit")

JUDGED_EXAMPLES = 30_000
MOST_CLICKS = 200
LONG_SHARE = 0.1  # of the examples must have more clicks before them than are read, for more to be tried
MOST_EPOCHS = 64
LIGHT_DROPOUT = 0.15
GROWTH, LEAST_GROWTH = 2, 1.5  # of the epochs, from one run to the next
AFTER_EPOCHS = 5  # the stages after the search take about as long as this many epochs
OVERHEAD = 1.2  # of an epoch, for its validation
CLICKS_COST, DEPTH_COST = 2.5, 1.6  # how many times as long an epoch then takes, roughly


class Candidate(NamedTuple):
    recipe: Recipe
    network: Network
    report: dict[str, Any]
    ranks: Ints
    epoch_seconds: float


class Search:
    """Tries one change at a time, and keeps it if it gains more than a standard error.

    An option that was set to anything but its default is left as it is.
    """

    def __init__(self, pipeline: Pipeline, history: Batch, held: Batch, checkpoint: Checkpoint | None) -> None:
        self._pipeline, self._history, self._held, recipe = pipeline, history, held, pipeline.recipe
        self._deadline = perf_counter() + 60 * recipe.training.search_minutes
        self.best = self._train(_changed(recipe, {"training": {"search_minutes": 0}}), checkpoint)
        for change, epoch_cost in self._changes(recipe):
            tried = _changed(self.best.recipe, change)
            if tried.training.epochs <= self._affordable_epochs(epoch_cost):
                self._try(tried, change)

    def _changes(self, given: Recipe) -> Iterator[tuple[Settings, float]]:
        """(a change to the best so far, the cost of an epoch with it)"""
        history = self._history
        beyond = np.maximum(history.lengths - 1 - given.network.max_clicks, 0).sum()
        if _is_default(given.network, "max_clicks") and beyond > LONG_SHARE * history.examples:
            yield {"network": {"max_clicks": min(MOST_CLICKS, int(history.lengths.max()))}}, CLICKS_COST
        if given.encoder and _is_default(given.encoder.config, "layers"):
            wider = {"expansion": 2} if _is_default(given.encoder.config, "expansion") else {}
            yield {"encoder": {"layers": 2, **wider}}, DEPTH_COST
        if _is_default(given.network, "dropout"):
            yield {"network": {"dropout": LIGHT_DROPOUT}}, 1
        while _is_default(given.training, "epochs"):
            done = self.best.recipe.training.epochs
            # Where only one more run fits, it takes all the time that is left.
            most = min(MOST_EPOCHS, self._affordable_epochs(1))
            epochs = int(GROWTH * done if (GROWTH + GROWTH**2) * done <= most else most)
            if epochs < LEAST_GROWTH * done:
                return
            yield {"training": {"epochs": epochs, "patience": epochs}}, 1
            if self.best.recipe.training.epochs == done:
                return

    def _affordable_epochs(self, epoch_cost: float) -> float:
        seconds = self.best.epoch_seconds * epoch_cost
        epochs = (self._deadline - perf_counter()) / seconds - AFTER_EPOCHS
        networks = 2 if is_small(divided(self._held)[0]) else 1
        return epochs / networks

    def _train(self, recipe: Recipe, checkpoint: Checkpoint | None = None) -> Candidate:
        pipeline = replace(self._pipeline, recipe=recipe)
        network, report = train_network(pipeline, self._history, self._held, checkpoint)
        judged = self._held.sample(JUDGED_EXAMPLES, np.random.default_rng(0))
        speed = float(np.median([epoch["clicks_per_second"] for epoch in report["curve"]]))
        ranks = held_out_ranks(searching_exactly(pipeline, network), judged)
        return Candidate(recipe, network, report, ranks, OVERHEAD * self._history.examples / max(speed, 1))

    def _try(self, recipe: Recipe, change: Settings) -> None:
        words = ", ".join(f"{section}.{name}={value}" for section in change for name, value in change[section].items())
        log.info("Trying %s", words)
        tried = self._train(recipe)
        gains = standing(tried.ranks, self.best.ranks) > 0
        verdict = "kept" if gains else "dropped"
        log.info("%s is %s: %s against %s", words, verdict, sentence(tried.ranks), sentence(self.best.ranks))
        if gains:
            self.best = tried


def _changed(recipe: Recipe, change: Settings) -> Recipe:
    """Plugins that the change does not name stay the objects that they are."""
    settings = merge(recipe.settings(), change)
    return replace(recipe, **{section: getattr(Recipe.parse(settings), section) for section in change})


def _is_default(config: Config, option: str) -> bool:
    fields = type(config).model_fields
    return option in fields and getattr(config, option) == fields[option].default
