"""The files of one model version: JSON, NumPy arrays, Parquet and a LiteRT program, and no pickle."""

import json
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np

from recokit.contracts import Batch, Catalogue, Part, Reranker, Retriever
from recokit.data.attributes.likeness import Use
from recokit.data.reading import Reading
from recokit.errors import RecokitError
from recokit.network.network import Network
from recokit.network.source import NetworkSource
from recokit.ranking.goals import Goal, GoalCounts
from recokit.ranking.pipeline import NETWORK, Pipeline
from recokit.settings.recipe import Recipe
from recokit.storage.migrations import in_this_format
from recokit.support.arrays import Ints

Stored = Part | Retriever | Reranker


@dataclass(frozen=True)
class Trained:
    """All that training leaves behind."""

    pipeline: Pipeline
    history: Batch  # the latest training sessions, for a warm start to go on from
    report: dict[str, Any]
    reading: Reading
    until: float | None  # time of the last training click
    seen: Ints  # fingerprints of the training sessions
    first_clicks: int  # in the log that the model was first trained on

    def write(self, folder: Path) -> None:
        pipeline, catalogue = self.pipeline, self.pipeline.catalogue
        about = {
            "settings": pipeline.recipe.settings(),
            "reranker_on": pipeline.reranker is not None,
            "reranker_knows_live": pipeline.knows_live,
            "features": [column.name for column in pipeline.columns],
            "goals": list(pipeline.goals),
            "event_types": catalogue.event_types,
            "attribute_uses": catalogue.uses,
            "network_context": pipeline.network.network.context if pipeline.network else 0,
            "reading": self.reading.as_json(),
            "trained_until": self.until,
            "first_clicks": self.first_clicks,
            "report": self.report,
        }
        (folder / "model.json").write_text(json.dumps(about, indent=1))
        (folder / "ids.json").write_text(json.dumps(catalogue.ids[: catalogue.trained]))
        np.save(folder / "popularity.npy", catalogue.popularity)
        np.save(folder / "sessions.npy", self.seen)
        np.savez(folder / "history.npz", offsets=self.history.offsets, **self.history.columns)  # type: ignore[arg-type]
        if catalogue.attributes is not None:
            catalogue.attributes.write_parquet(folder / "attributes.parquet")
        if pipeline.network:
            pipeline.network.network.save(folder / "network.npz")
        for place, plugin in _plugins(pipeline):
            (folder / place).mkdir(parents=True)
            plugin.save(folder / place)

    @classmethod
    def read(cls, stored: Path) -> "Trained":
        with in_this_format(stored) as folder:
            about = json.loads((folder / "model.json").read_bytes())
            pipeline = _pipeline(folder, about)
            with np.load(folder / "history.npz") as arrays:
                columns = dict(arrays)
            history, seen = Batch(pipeline.catalogue, columns.pop("offsets"), columns), np.load(folder / "sessions.npy")
        reading = Reading.from_json(about["reading"])
        return cls(pipeline, history, about["report"], reading, about["trained_until"], seen, about["first_clicks"])


def _plugins(pipeline: Pipeline) -> Iterator[tuple[str, Stored]]:
    """Each with its folder."""
    if pipeline.network:
        yield "retriever", pipeline.network.retriever
    if pipeline.reranker:
        yield "reranker", pipeline.reranker
    for name, part in pipeline.parts.items():
        if name != NETWORK:
            yield f"parts/{quote(name, safe='')}", part
    for number, goal in enumerate(pipeline.goals.values()):
        yield f"goals/{number}/counts", goal.counts
        yield f"goals/{number}/reranker", goal.reranker


def _pipeline(folder: Path, about: dict[str, Any]) -> Pipeline:
    recipe, catalogue = Recipe.parse(about["settings"]), _catalogue(folder, about)
    parts: dict[str, Part] = deepcopy(recipe.parts)
    if recipe.encoder and recipe.retriever:
        network = Network.load(folder / "network.npz", recipe.network, recipe.encoder, about["network_context"])
        parts = {NETWORK: NetworkSource(network, deepcopy(recipe.retriever)), **parts}
    goals = {goal: Goal(GoalCounts(goal), deepcopy(recipe.reranker)) for goal in about["goals"]}  # type: ignore[arg-type]
    reranker = deepcopy(recipe.reranker) if about["reranker_on"] else None
    pipeline = Pipeline(recipe, catalogue, parts, reranker, about["reranker_knows_live"], goals)
    for place, plugin in _plugins(pipeline):
        if isinstance(plugin, Retriever):
            plugin.load(folder / place, network.vectors)
        else:
            plugin.load(folder / place)
    pipeline = pipeline.with_catalogue(catalogue)
    lacking = set(about["features"]) - {column.name for column in pipeline.columns}
    if lacking and reranker and reranker.learns:
        raise RecokitError(
            f"the reranker was fitted on the feature {min(lacking)!r}, which no installed plugin gives: "
            "install the version that trained the model, or retrain"
        )
    return pipeline


def _catalogue(folder: Path, about: dict[str, Any]) -> Catalogue:
    attributes = None
    if (folder / "attributes.parquet").exists():
        import polars as pl  # a model without a table does not wait for it

        attributes = pl.read_parquet((folder / "attributes.parquet").read_bytes())
    ids, uses = json.loads((folder / "ids.json").read_bytes()), [Use(*use) for use in about["attribute_uses"]]
    return Catalogue(ids, np.load(folder / "popularity.npy"), about["event_types"], attributes, uses)
