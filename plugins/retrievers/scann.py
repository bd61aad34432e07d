"""Google's ScaNN, set to the least work that still finds what exact search finds."""

import json
import logging
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from recokit.arrays import Floats, Ints, Mask
from recokit.backend import silenced
from recokit.contracts import Config, Retriever
from recokit.search import ExactSearch

with silenced():
    from scann import scann_ops_pybind

FEWEST_FOR_TREE = 10_000  # below this, scoring every item is as fast
# ScaNN restarts any cluster that has less than `min_partition_size` of the sample, so that must be far below the mean.
CLUSTERING = {"spherical": True, "min_partition_size": 2, "training_iterations": 6}
MOST_OVERSAMPLING = 16  # a mask that needs more is searched exactly


class ScaNNConfig(Config):
    recall: float = Field(0.99, gt=0, le=1)
    """The least recall against exact search, on real session queries."""
    top: int = Field(20, ge=1)
    """Recall is the share of this many best items that a search finds."""


class ScaNN(Retriever):
    """Searches the nearest clusters with 4-bit codes, then scores the best of those exactly.

    `tuning` records the leaves and rescored items that were chosen, and the recall measured on other queries.
    """

    config: ScaNNConfig
    tuning: dict[str, Any]

    def index(self, vectors: Floats, queries: Floats, count: int) -> None:
        self._exact = ExactSearch(vectors)
        leaves = round(3 * len(vectors) ** 0.5) if len(vectors) >= FEWEST_FOR_TREE else 0
        builder = scann_ops_pybind.builder(vectors, count, "dot_product")
        if leaves:
            builder = builder.tree(leaves, leaves, training_sample_size=40 * leaves, **CLUSTERING)
            builder = builder.score_ah(2, 0.2, training_sample_size=10_000, training_iterations=5).reorder(count)
        else:
            builder = builder.score_brute_force()
        with silenced():
            self._searcher = builder.build()
        self.tuning = {"count": count, "all_leaves": leaves, "leaves": leaves, "rescored": len(vectors)}
        truth = self._exact(queries, min(count, self.config.top))
        half = len(queries) // 2
        if leaves and half:
            self._tune(queries[:half], truth[:half])
        self.tuning["recall"] = self._recall(queries[half:], truth[half:])
        while self.tuning["recall"] < self.config.recall and self.tuning["leaves"] < leaves:  # the margin was too thin
            self.tuning["leaves"] = min(leaves, ceil(1.2 * self.tuning["leaves"]))
            self.tuning["rescored"] = ceil(1.2 * self.tuning["rescored"])
            self.tuning["recall"] = self._recall(queries[half:], truth[half:])
        logging.getLogger("recokit").info("ScaNN index: recall %.4f against exact search", self.tuning["recall"])

    def search(self, queries: Floats, count: int, allowed: Mask | None = None) -> Ints:
        if allowed is None:
            found = self._approximate(queries, count)
        else:
            oversampling = len(allowed) / np.count_nonzero(allowed)
            if oversampling > MOST_OVERSAMPLING:
                return self._exact(queries, count, allowed)
            found = self._approximate(queries, min(len(allowed), ceil(1.5 * oversampling * count)))
            found[~allowed[found]] = -1
            found = np.take_along_axis(found, np.argsort(found < 0, axis=1, kind="stable")[:, :count], axis=1)
        if (short := found[:, -1] < 0).any():
            found[short] = self._exact(queries[short], count, allowed)
        return found

    def save(self, folder: Path) -> None:
        self._searcher.serialize(str(folder), relative_path=True)
        (folder / "tuning.json").write_text(json.dumps(self.tuning))

    def load(self, folder: Path, vectors: Floats) -> None:
        self._exact = ExactSearch(vectors)
        self.tuning = json.loads((folder / "tuning.json").read_text())
        # Not load_searcher, which would unpickle a file if the folder held one.
        with silenced():
            assets = (folder / "scann_assets.pbtxt").read_text()
            self._searcher = scann_ops_pybind.ScannSearcher(
                scann_ops_pybind.scann_pybind.ScannNumpy(str(folder), assets)
            )

    def _approximate(self, queries: Floats, count: int) -> Ints:
        """[queries, count], ending in -1 where the searched leaves held too few items."""
        more, effort = max(1.0, count / self.tuning["count"]), []
        if self.tuning["all_leaves"]:
            leaves = min(self.tuning["all_leaves"], ceil(self.tuning["leaves"] * more))
            effort = [ceil(self.tuning["rescored"] * more), leaves]
        rows, scores = self._searcher.search_batched(queries, count, *effort)
        found = np.full((len(queries), count), -1, np.int32)
        found[:, : rows.shape[1]] = np.where(np.isnan(scores), -1, rows.view(np.int32))
        return found

    def _tune(self, queries: Floats, truth: Ints) -> None:
        """Each of the two approximations may cost a share of the misses; the rest is a margin for new queries."""
        misses, count = 1 - self.config.recall, self.tuning["count"]
        for knob, least, share in (("leaves", 4, 0.55), ("rescored", count, 0.7)):
            most = self.tuning[knob]
            if knob == "leaves":
                self.tuning["rescored"] = 16 * count
            else:
                most = len(self._exact.vectors)
            self.tuning[knob] = least
            while self.tuning[knob] < most and self._recall(queries, truth) < 1 - share * misses:
                self.tuning[knob] = min(most, ceil(1.2 * self.tuning[knob]))

    def _recall(self, queries: Floats, truth: Ints) -> float:
        found = self._approximate(queries, self.tuning["count"])
        return float((found[:, :, None] == truth[:, None]).sum() / truth.size) if truth.size else 1.0
