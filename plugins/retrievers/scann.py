"""Google's ScaNN, set to the least work that still finds what exact search finds."""

import json
import logging
import sys
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from recokit.contracts import Config, Retriever
from recokit.network.search import ExactSearch
from recokit.support.arrays import Floats, Ints, Mask
from recokit.support.silence import silenced

log = logging.getLogger("recokit")

FEWEST_FOR_TREE = 10_000  # below this, scoring every item is as fast
# ScaNN restarts any cluster that has less than `min_partition_size` of the sample, so that must be far below the mean.
# Its random start ignores the seed, and would give another index on each run; its k-means++ start does not.
CLUSTERING = {"spherical": True, "random_init": False, "min_partition_size": 2, "training_iterations": 6}
# From this many items the codes outgrow the processor's cache, and reading them is most of a search. Each item then
# goes into a second leaf (SOAR), so that far fewer leaves are read, and gets a shorter code.
CROWDED = 250_000
SPILLING = {"soar_lambda": 4.0, "overretrieve_factor": 1.2, "quantize_centroids": True}
IN_THIS_THREAD = (False, 0)  # `search_batched`'s parallel and batch_size, which take no keywords
FEWEST_QUERIES = 200  # to measure recall on; item vectors make up the number
MOST_OVERSAMPLING = 16  # a mask that needs more is searched exactly


class ScaNNConfig(Config):
    recall: float = Field(0.99, gt=0, le=1)
    """The least recall against exact search, on real session queries."""
    top: int = Field(20, ge=1)
    """Recall is the share of this many best items that a search finds."""


class ScaNN(Retriever):
    """Searches the nearest clusters with 4-bit codes, then scores the best of those exactly.

    A small catalogue is searched exactly, and so is any where ScaNN is not installed.
    `tuning` records the leaves and rescored items that were chosen, and their recall.
    """

    config: ScaNNConfig
    tuning: dict[str, Any]
    _searcher: Any  # None where the search is exact

    def index(self, vectors: Floats, queries: Floats, count: int) -> None:
        self._exact, self._searcher = ExactSearch(vectors), None
        self.tuning = {"count": count, "all_leaves": 0, "recall": 1.0}
        if len(vectors) < FEWEST_FOR_TREE or not _installed():
            return
        leaves = round(3 * len(vectors) ** 0.5)
        self._searcher = _build(vectors, count, leaves)
        self.tuning |= {"all_leaves": leaves, "leaves": leaves, "rescored": len(vectors)}
        stand_ins = np.random.default_rng(0).choice(vectors, max(0, FEWEST_QUERIES - len(queries)))
        queries = np.vstack([stand_ins, queries])
        truth, half = self._exact(queries, min(count, self.config.top)), len(queries) // 2
        self._tune(queries[:half], truth[:half])
        # Other queries check the choice, and widen it if its margin was too thin.
        self.tuning["recall"] = self._widen(["leaves", "rescored"], self.config.recall, queries[half:], truth[half:])
        log.info("ScaNN index: recall %.4f against exact search", self.tuning["recall"])

    def search(self, queries: Floats, count: int, allowed: Mask | None = None) -> Ints:
        if self._searcher is None:
            return self._exact(queries, count, allowed)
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
        if self._searcher is not None:
            self._searcher.serialize(str(folder), True)  # with relative paths, so that the folder may move
        (folder / "tuning.json").write_text(json.dumps(self.tuning))

    def load(self, folder: Path, vectors: Floats) -> None:
        self._exact, self._searcher = ExactSearch(vectors), None
        self.tuning = json.loads((folder / "tuning.json").read_text())
        if self.tuning["all_leaves"] and _installed():
            self._searcher = _extension().ScannNumpy(str(folder), (folder / "scann_assets.pbtxt").read_text())
        else:
            self.tuning |= {"all_leaves": 0, "recall": 1.0}

    def _approximate(self, queries: Floats, count: int) -> Ints:
        """[queries, count], ending in -1 where the searched leaves held too few items."""
        more = max(1.0, count / self.tuning["count"])
        rescored = ceil(self.tuning["rescored"] * more)
        leaves = min(self.tuning["all_leaves"], ceil(self.tuning["leaves"] * more))
        rows, scores = self._searcher.search_batched(queries, count, rescored, leaves, *IN_THIS_THREAD)
        found = np.full((len(queries), count), -1, np.int32)
        found[:, : rows.shape[1]] = np.where(np.isnan(scores), -1, rows.view(np.int32))
        return found

    def _tune(self, queries: Floats, truth: Ints) -> None:
        """Each of the two approximations may cost a share of the misses; the rest is a margin for new queries."""
        misses, count = 1 - self.config.recall, self.tuning["count"]
        self.tuning |= {"leaves": 4, "rescored": max(16 * count, len(self._exact.vectors) // 500)}
        self._widen(["leaves"], 1 - 0.55 * misses, queries, truth)
        self.tuning["rescored"] = count
        self._widen(["rescored"], 1 - 0.7 * misses, queries, truth)

    def _widen(self, knobs: list[str], goal: float, queries: Floats, truth: Ints) -> float:
        """Raise the knobs until the recall reaches the goal, and return it."""
        most = {"leaves": self.tuning["all_leaves"], "rescored": len(self._exact.vectors)}
        while True:
            found = self._approximate(queries, self.tuning["count"])
            recall = float((found[:, :, None] == truth[:, None]).sum() / truth.size)
            if recall >= goal or all(self.tuning[knob] >= most[knob] for knob in knobs):
                return recall
            self.tuning |= {knob: min(most[knob], ceil(1.2 * self.tuning[knob])) for knob in knobs}


def _installed() -> bool:
    if find_spec("scann") is None:
        log.warning("ScaNN is not installed, so the search is exact, which is slower on a large catalogue")
        return False
    return True


def _extension() -> Any:
    """ScaNN's compiled module alone: `import scann` would import TensorFlow wherever that is installed."""
    if "scann_pybind" not in sys.modules:
        package: Any = find_spec("scann")
        spec: Any = PathFinder.find_spec("scann_pybind", [str(Path(package.origin).parent / "scann_ops/cc/python")])
        module = module_from_spec(spec)
        spec.loader.exec_module(module)
        sys.modules["scann_pybind"] = module  # the name under which the package looks for it
    return sys.modules["scann_pybind"]


def _build(vectors: Floats, count: int, leaves: int) -> Any:
    with silenced():
        from scann import scann_ops_pybind

        builder, crowded = scann_ops_pybind.builder(vectors, count, "dot_product"), len(vectors) >= CROWDED
        builder.tree(leaves, leaves, training_sample_size=40 * leaves, **CLUSTERING, **(SPILLING if crowded else {}))
        builder.score_ah(3 if crowded else 2, 0.2, training_sample_size=10_000, training_iterations=5).reorder(count)
        return builder.build().searcher
