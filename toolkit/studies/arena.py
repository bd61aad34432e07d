"""One split and one question, on which every entrant of a comparison is measured."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from recokit.data.ids import label
from recokit.data.sessions import Sessions
from recokit.evaluation.examples import Examples, Question
from recokit.evaluation.metrics import gains
from recokit.evaluation.scoring import examples_of, score
from recokit.ranking.item_table import ItemTable
from recokit.recommender import Recommender
from recokit.settings.layers import create
from recokit.studies.exposure import Assortment, Exposure
from recokit.studies.lists import ItemLists
from recokit.support.arrays import Floats

log = logging.getLogger("recokit")

TIMED_CALLS = 200

Entrant = Mapping[str, Any] | Recommender | ItemLists  # arguments of a model to train, a trained one, or lists


class Run(NamedTuple):
    figures: dict[str, Any]
    shares: dict[str, Floats]  # each example's share of each metric


@dataclass(frozen=True)
class Arena:
    train: Sessions
    test: Sessions
    items: ItemTable | None  # for training
    attributes: pl.DataFrame | None  # all that is known of the items
    question: Question
    ks: list[int]

    @cached_property
    def examples(self) -> Examples:
        return examples_of(self.test, self.question)

    @cached_property
    def assortment(self) -> Assortment:
        return Assortment(self.train, self.attributes)

    def runs(self, name: str, entrant: Entrant, seeds: int) -> list[Run]:
        if isinstance(entrant, ItemLists):
            figures, shares = self._measured(entrant, by_goal=False)
            return [Run(figures | {"train_seconds": None, "latency_ms": None, "curve": []}, shares)]
        models = [entrant] if isinstance(entrant, Recommender) else self._trained(name, entrant, seeds)
        return [self._run(model) for model in models]

    def _trained(self, name: str, settings: Mapping[str, Any], seeds: int) -> Iterator[Recommender]:
        first = settings.get("seed", 0)
        for seed in range(first, first + seeds):
            log.info("Training %s with seed %d", name, seed)
            model = Recommender(**{**settings, "seed": seed})
            reranker = create("reranker", model.settings["reranker"])
            learns = bool(reranker and reranker.learns)
            yield model.fit(self.train, items=self.items, goal=self.question.goal if learns else None)
            if not (learns or model.report["curve"]):  # nothing in it is random
                return

    def _run(self, model: Recommender) -> Run:
        goal = self.question.goal
        figures, shares = self._measured(model, by_goal=goal is not None and label(goal) in model.goals)
        about = {
            "seed": model.settings["seed"],
            "train_seconds": model.report["seconds"],
            "latency_ms": self._latency(model),
            "curve": model.report["curve"],
            "settings": model.settings,
        }
        return Run(figures | about, shares)

    def _measured(self, model: Recommender | ItemLists, by_goal: bool) -> Run:
        exposure = Exposure(self.assortment, len(self.examples.lasts))
        outcome = score(model, self.test, self.ks, by_goal=by_goal, watch=exposure.watch, **self.question._asdict())
        shares = {metric: gain for k, ranks in outcome.ranks_at.items() for metric, gain in gains(ranks, k).items()}
        return Run({**outcome.summary(), **exposure.figures(), "by_goal": by_goal}, shares)

    def _latency(self, model: Recommender) -> float:
        """The median time of one call, in milliseconds."""
        seconds = []
        for session in self.test.split(TIMED_CALLS)[1]:
            started = perf_counter()
            model.recommend(session[:-1], self.ks[-1])
            seconds.append(perf_counter() - started)
        return 1000 * float(np.median(seconds))
