"""The one path from clicks to ranked items, in catalogue rows. Every interface and every evaluation runs it."""

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from recokit.contracts import Batch, Catalogue, Column, Feature, Part, Reranker, Search, Shortlist, Source
from recokit.data.ids import label
from recokit.errors import RecokitError
from recokit.network.source import NetworkSource
from recokit.ranking.blend import blended
from recokit.ranking.goals import Goal
from recokit.ranking.merging import merged
from recokit.ranking.ordering import best_first, softmax
from recokit.settings.recipe import Recipe
from recokit.support.arrays import NO_ROW, Floats, Ints, Mask

NETWORK = "network"  # its name among the parts


@dataclass(frozen=True, eq=False)
class Pipeline:
    recipe: Recipe
    catalogue: Catalogue
    parts: Mapping[str, Part]  # the fitted sources and features, in the order in which they are asked
    reranker: Reranker | None = None
    knows_live: bool = False  # the reranker was fitted on live clicks, cold sessions and new items too
    goals: Mapping[str, Goal] = field(default_factory=dict)

    @property
    def network(self) -> NetworkSource | None:
        return self.parts.get(NETWORK)  # type: ignore[return-value]

    @cached_property
    def columns(self) -> list[Column]:
        columns = [Column(each) if isinstance(each, str) else each for part in self._features for each in part.columns]
        names = [column.name for column in columns]
        if twice := {name for name in names if names.count(name) > 1}:
            raise RecokitError(f"two features are named {min(twice)!r}: give the new one another name")
        return columns

    def shortlist(
        self, batch: Batch, count: int = 1, allowed: Mask | None = None, included: Ints | None = None
    ) -> Shortlist:
        """At least `count` candidates for each session, if that many are allowed, and the `included` rows too."""
        config = self.recipe.shortlist
        count = min(max(count, config.retrieved), len(self.catalogue.offered))
        related = max(config.related, self.recipe.network.max_clicks, count // 2)
        rows = np.zeros((len(batch), 0), np.int32)
        for source in self._sources:
            search = Search(count, allowed, rows, related, config.neighbours, self.reranker is not None)
            proposed = np.ascontiguousarray(source.propose(batch, search), np.int32)
            if proposed.ndim != 2 or len(proposed) != len(batch):
                raise RecokitError(
                    f"{source!r} must propose rows as [{len(batch)} sessions, any], not {proposed.shape}"
                )
            if proposed.size:
                rows = merged(rows, proposed, allowed, batch.row_count)
        if included is not None:
            rows = merged(rows, included, None, batch.row_count)
        if not rows.size:
            rows = np.full((len(batch), 1), NO_ROW, np.int32)
        features = np.concatenate([_described(each, batch, rows) for each in self._features], dtype=np.float32)
        return Shortlist(rows, features, self.columns, batch.cold, batch.lengths == 0)

    def chances(self, shortlist: Shortlist) -> Floats:
        """[sessions, candidates]: the probability of each being next, and ABSENT where there is no candidate."""
        logits = np.array(self.reranker.score(shortlist) if self.reranker else shortlist.network, np.float64)
        clueless = shortlist.empty if self.knows_live else shortlist.cold
        if clueless.any():
            logits[clueless] = shortlist.popular[clueless]
        chances: Floats = softmax(logits, shortlist.rows)
        if np.isnan(chances.sum()):
            shortlist.require_finite()
            raise RecokitError(f"{self.reranker or 'the network'!r} gave a score that is not finite")
        return chances if self.knows_live else blended(chances, shortlist, self.reranker is not None)

    def order(self, shortlist: Shortlist, count: int) -> tuple[Ints, Floats]:
        """(rows, chances) of each list's best `count`, best first, ending in NO_ROW where there are fewer."""
        return best_first(shortlist.rows, self.chances(shortlist), count)  # type: ignore[no-any-return]

    def for_goal(self, goal: str | None) -> Self:
        if goal is None:
            return self
        if not isinstance(goal, str) or label(goal) not in self.goals:
            choices = f"choose from {', '.join(self.goals)}, or " if self.goals else ""
            raise RecokitError(f"the model has no goal {str(goal)[:40]!r}: {choices}train one with --goal")
        counts, reranker = self.goals[label(goal)]
        return replace(self, parts={**self.parts, "goal": counts}, reranker=reranker, knows_live=True)

    def with_catalogue(self, catalogue: Catalogue) -> Self:
        """For a catalogue in which every row of this one's keeps its meaning."""
        parts = {name: copy(part) for name, part in self.parts.items()}
        for part in parts.values():
            part.prepare(catalogue)
        return replace(self, catalogue=catalogue, parts=parts)

    def copy(self) -> Self:
        """A pipeline that can learn live clicks without changing this one."""
        parts = {name: part.copy() for name, part in self.parts.items()}
        return replace(self, catalogue=self.catalogue.copy(), parts=parts)

    @cached_property
    def _sources(self) -> list[Source]:
        return [part for part in self.parts.values() if isinstance(part, Source)]

    @cached_property
    def _features(self) -> list[Feature]:
        return [part for part in self.parts.values() if isinstance(part, Feature) and len(part.columns)]


def _described(feature: Feature, batch: Batch, rows: Ints) -> Floats:
    values, shape = np.asarray(feature.describe(batch, rows)), (len(feature.columns), *rows.shape)
    if values.shape != shape:
        raise RecokitError(f"{feature!r} must describe its columns as {shape}, not {values.shape}")
    return values
