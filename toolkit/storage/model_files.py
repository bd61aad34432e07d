"""The files of one model version: JSON, NumPy arrays and a TensorFlow Lite program, and no pickle."""

import json
from copy import copy
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from recokit.contracts import Reranker, Retriever
from recokit.counts.ring import Counts
from recokit.data.catalogue import Catalogue
from recokit.data.sessions import Reading
from recokit.ranking.pipeline import Pipeline
from recokit.settings.recipe import Recipe
from recokit.support.arrays import Ints
from recokit.training.fitting import Report


@dataclass(frozen=True)
class Trained:
    """All that training leaves behind."""

    pipeline: Pipeline
    report: Report
    reading: Reading
    until: float | None  # time of the last training click
    seen: Ints  # fingerprints of the training sessions

    def write(self, folder: Path) -> None:
        pipeline = self.pipeline
        about = {
            "settings": pipeline.recipe.settings(),
            "reranker_on": pipeline.reranker is not None,
            "reading": self.reading.as_json(),
            "trained_until": self.until,
            "report": self.report,
        }
        (folder / "model.json").write_text(json.dumps(about, indent=1))
        (folder / "ids.json").write_text(json.dumps(pipeline.catalogue.ids))
        np.save(folder / "sessions.npy", self.seen)
        pipeline.counts.save(folder / "counts.npz")
        if pipeline.network:
            pipeline.network.save(folder / "network.npz")
        plugins: list[Retriever | Reranker | None] = [pipeline.retriever, pipeline.reranker]
        for plugin in filter(None, plugins):
            (folder / plugin.kind).mkdir()
            plugin.save(folder / plugin.kind)

    @classmethod
    def read(cls, folder: Path) -> "Trained":
        about = json.loads((folder / "model.json").read_bytes())
        recipe = Recipe.parse(about["settings"])
        catalogue = Catalogue(json.loads((folder / "ids.json").read_bytes()))
        pipeline = Pipeline(recipe, catalogue, Counts.load(folder / "counts.npz"))
        if recipe.encoder and recipe.retriever:
            from recokit.network.network import Network

            pipeline.network = Network.load(folder / "network.npz", recipe.network, recipe.encoder)
            pipeline.retriever = copy(recipe.retriever)
            pipeline.retriever.load(folder / "retriever", pipeline.network.vectors)
        if recipe.reranker and about["reranker_on"]:
            pipeline.reranker = copy(recipe.reranker)
            pipeline.reranker.load(folder / "reranker")
        reading = Reading.from_json(about["reading"])
        return cls(pipeline, about["report"], reading, about["trained_until"], np.load(folder / "sessions.npy"))
