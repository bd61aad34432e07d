"""Builds catalogues and pipelines from training sessions."""

from collections.abc import Sequence
from copy import copy, deepcopy
from dataclasses import dataclass, replace
from typing import Self, TypeVar

import numpy as np
import polars as pl

from recokit.contracts import Batch, Catalogue, Part, Retriever
from recokit.data.attributes.likeness import Use
from recokit.data.attributes.uses import measured_uses
from recokit.data.attributes.values import overlaid
from recokit.data.sessions import Sessions
from recokit.network.network import Network
from recokit.network.search import ExactRetriever
from recokit.network.source import NetworkSource
from recokit.ranking.goals import GoalCounts
from recokit.ranking.pipeline import NETWORK, Pipeline
from recokit.settings.recipe import Recipe
from recokit.support.arrays import Floats

MOST_EVENT_TYPES = 8  # rarer ones count as views
INDEX_QUERIES = 2000

AnyPart = TypeVar("AnyPart", bound=Part)


@dataclass(frozen=True)
class Shop:
    """What is known of the items and events, whichever sessions a model is trained on."""

    event_types: tuple[str, ...]
    table: pl.DataFrame | None
    uses: tuple[Use, ...]

    @classmethod
    def of(cls, sessions: Sessions, table: pl.DataFrame | None, goals: Sequence[str]) -> Self:
        view = next((name for name in sessions.event_types if "view" in name), None)
        types = dict.fromkeys(name for name in (view, *sessions.event_types[:1], *goals, *sessions.event_types) if name)
        table = overlaid(table, logged_attributes(sessions))
        uses = () if table is None else measured_uses(table, sessions)
        return cls(tuple(types)[:MOST_EVENT_TYPES], table, uses)

    def batch(self, sessions: Sessions) -> Batch:
        """With no catalogue yet: every item is a stranger."""
        return Batch.of_sessions(sessions, Catalogue(event_types=self.event_types))

    def adopt(self, batch: Batch, first: Sequence[str] = ()) -> Batch:
        """The sessions in a catalogue of their own, whose rows begin with `first` and go on in order of first click."""
        rows, first_clicks = np.unique(batch["item"], return_index=True)
        ids = list(dict.fromkeys([*first, *batch.ids(rows[np.argsort(first_clicks)].tolist())]))
        batch = batch.on(Catalogue(ids))
        popularity = np.bincount(batch["item"][~batch.repeats], minlength=len(ids)).astype(np.int32)
        return replace(batch, catalogue=Catalogue(ids, popularity, self.event_types, self.table, self.uses))


def logged_attributes(sessions: Sessions) -> pl.DataFrame | None:
    """Of the items that these sessions click. A part of a log still holds the rest, which would give away its end."""
    clicked = [sessions.item_ids[code] for code in np.unique(sessions.items)]
    return None if sessions.attributes is None else sessions.attributes.filter(pl.col("item_id").is_in(clicked))


def counted(recipe: Recipe, history: Batch) -> Pipeline:
    """Every source and feature but the network, and no reranker."""
    return Pipeline(recipe, history.catalogue, {name: fitted(part, history) for name, part in recipe.parts.items()})


def fitted(part: AnyPart, history: Batch) -> AnyPart:
    part = deepcopy(part)
    part.fit(history)
    part.prepare(history.catalogue)
    return part


def goal_counts(goal: str, history: Batch) -> GoalCounts:
    return fitted(GoalCounts(goal), history)


def indexed(pipeline: Pipeline, network: Network | None, history: Batch) -> Pipeline:
    """With the network compiled, and the chosen index built for queries like those of the newest sessions."""
    if network is None or pipeline.recipe.retriever is None:
        return pipeline
    network.compile()
    retriever = copy(pipeline.recipe.retriever)
    pipeline = with_network(pipeline, network, retriever)
    count = min(pipeline.recipe.shortlist.retrieved, len(network.vectors))
    retriever.index(network.vectors, _queries(pipeline, history), count)
    return pipeline


def searching_exactly(pipeline: Pipeline, network: Network | None) -> Pipeline:
    """For a few answers, which would not repay the building of an index."""
    if network is None:
        return pipeline
    retriever = ExactRetriever()
    retriever.index(network.vectors, network.vectors[:0], 1)
    return with_network(pipeline, network, retriever)


def with_network(pipeline: Pipeline, network: Network, retriever: Retriever) -> Pipeline:
    source = NetworkSource(network, retriever)
    source.prepare(pipeline.catalogue)
    others = {name: part for name, part in pipeline.parts.items() if name != NETWORK}
    return replace(pipeline, parts={NETWORK: source, **others})


def _queries(pipeline: Pipeline, history: Batch) -> Floats:
    assert pipeline.network
    rng, newest = np.random.default_rng(pipeline.recipe.seed), np.arange(len(history) // 2, len(history))
    # One prefix a session: prefixes of one session are too alike to count as separate queries.
    drawn = rng.permutation(newest)[:INDEX_QUERIES]
    lasts = history.offsets[drawn] + rng.integers(np.maximum(history.lengths[drawn] - 1, 1))
    return pipeline.network.encode(history.prefixes(lasts, pipeline.recipe.network.max_clicks))[2].queries
