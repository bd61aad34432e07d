"""A small network that corrects the first stage's scores, trained with a softmax over the shortlist."""

import json
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field

from recokit.contracts import Config, Reranker, Shortlist, Tune
from recokit.plugins.rerankers.perceptron import Perceptron
from recokit.support.arrays import Floats, Ints


class ListwiseConfig(Config):
    width: Annotated[int, Tune(16, 96)] = Field(48, ge=2, le=1024)
    """Units in the first of two hidden layers, at the least: more features raise it. The second has half as many."""
    epochs: int = Field(6, ge=1)
    """Passes over the held-out shortlists."""
    learning_rate: Annotated[float, Tune(2e-3, 3e-2, log=True)] = Field(0.01, gt=0, le=1)
    """Adam's peak rate."""


class Listwise(Reranker):
    """Learns from held-out sessions how far to trust the network, the counts and the attributes on this log."""

    config: ListwiseConfig
    learns = True
    drawn = 40

    def score(self, shortlist: Shortlist) -> Floats:
        return self._perceptron.score(shortlist)

    def fit(self, shortlist: Shortlist, answers: Ints, seed: int) -> None:
        from recokit.plugins.rerankers.perceptron_training import trained

        self._perceptron = trained(shortlist, answers, seed, **self.config.model_dump())

    def save(self, folder: Path) -> None:
        counts, others, weights, bounds = self._perceptron
        np.savez(folder / "weights.npz", *weights)
        inputs = {"counts": counts, "others": others, "bounds": None if bounds is None else bounds.tolist()}
        (folder / "inputs.json").write_text(json.dumps(inputs))

    def load(self, folder: Path) -> None:
        with np.load(folder / "weights.npz") as stored:
            inputs = json.loads((folder / "inputs.json").read_bytes())
            bounds = np.array(inputs["bounds"], np.float32) if inputs.get("bounds") else None
            self._perceptron = Perceptron(inputs["counts"], inputs["others"], list(stored.values()), bounds)
