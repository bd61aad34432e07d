"""The first stage: item vectors, an encoder and a head."""

from pathlib import Path

import numpy as np

from recokit.arrays import Floats, Ints, Mask, padded, ranges
from recokit.backend import tf
from recokit.contracts import Encoder
from recokit.errors import RecokitError
from recokit.network.calls import Calls
from recokit.network.tower import Tower
from recokit.search import ExactSearch
from recokit.settings import NetworkConfig

CALL_COST = 100  # a call to TensorFlow costs about as much as this many padded clicks


class Network:
    def __init__(self, config: NetworkConfig, encoder: Encoder, vectors: Floats, seed: int) -> None:
        self.config, self.encoder = config, encoder
        self.tower = Tower(config, encoder, seed)
        self.calls = Calls(self.tower, config.max_clicks)
        self.vectors = self.tower.head.items(vectors).numpy()  # [items, width + 1]; the last column is the bias
        self.inertia = np.zeros((len(vectors), 1), np.float32)  # Adagrad's sums, for a later fit to go on from
        self._directions: ExactSearch | None = None

    def encode(self, clicks: Ints, offsets: Ints) -> tuple[Floats, Floats]:
        """(queries [sessions, width + 1], boosts [clicks]). An empty session's query is zero."""
        size, copies = self.config.width + 1, self.tower.head.copies
        if len(offsets) == 2 and len(clicks):
            width, call = next(each for each in self.calls.single.items() if each[0] >= len(clicks))
            rows: Ints = np.full((1, width), -1, np.int32)
            rows[0, : len(clicks)] = clicks
            found = call(rows, self.vectors[rows])
            return found[:, :size], found[0, size : size + len(clicks)]
        lengths = np.diff(offsets)
        queries, boosts = np.zeros((len(lengths), size), np.float32), np.zeros(len(clicks) * copies, np.float32)
        for group in _similar_lengths(lengths):
            rows = padded(clicks, offsets[group], lengths[group], lengths[group[-1]])
            found = self.calls.any_shape(rows, self.vectors[rows])
            queries[group] = found[:, :size]
            if copies:
                boosts[ranges(offsets[group], lengths[group])] = found[:, size:][rows >= 0]
        return queries, boosts

    def neighbours(self, row: int, count: int, allowed: Mask | None) -> tuple[Ints, Floats]:
        """(rows, cosines), each [1, at most count]."""
        if self._directions is None:
            self._directions = ExactSearch(tf.math.l2_normalize(self.vectors[:, :-1], axis=-1).numpy())
        search, allowed = self._directions, None if allowed is None else allowed[: len(self.vectors)]
        count = min(count, len(self.vectors) if allowed is None else int(np.count_nonzero(allowed)))
        rows = search(search.vectors[row : row + 1], count, allowed)
        return rows, search.vectors[rows] @ search.vectors[row]

    def weights(self) -> list[Floats]:
        return [self.vectors, self.inertia, *self.tower.get_weights()]

    def assign(self, weights: list[Floats]) -> None:
        self.tower.set_weights(weights[2:])
        self.vectors, self.inertia, self._directions = weights[0], weights[1], None

    def grow(self, vectors: Floats) -> None:
        """Add rows for new items."""
        inertia = np.pad(self.inertia, [(0, len(vectors)), (0, 0)])
        self.assign([np.vstack([self.vectors, self.tower.head.items(vectors).numpy()]), inertia, *self.weights()[2:]])

    def copy(self) -> "Network":
        twin = Network(self.config, self.encoder, self.vectors[:0], seed=0)
        twin.assign(self.weights())
        return twin

    def save(self, path: Path) -> None:
        np.savez(path, *self.weights())

    @classmethod
    def load(cls, path: Path, config: NetworkConfig, encoder: Encoder) -> "Network":
        network = cls(config, encoder, np.zeros((0, config.width + 1), np.float32), seed=0)
        with np.load(path) as stored:
            try:
                network.assign(list(stored.values()))
            except ValueError as error:
                raise RecokitError(
                    f"the saved weights do not fit {encoder!r}: install the version that trained them, or retrain"
                ) from error
        return network


def _similar_lengths(lengths: Ints) -> list[Ints]:
    """Non-empty sessions, shortest first, cut into groups wherever padding would cost more than another call."""
    order = np.argsort(lengths, kind="stable")
    ordered = lengths[order]
    groups: list[Ints] = []
    start, end = int(np.searchsorted(ordered, 1)), len(order)
    while end > start:
        saved = np.arange(1, end - start + 1) * (ordered[end - 1] - ordered[start:end])
        # Cutting off only the longest few each time keeps the bulk of short sessions unpadded.
        worth = np.flatnonzero((saved > CALL_COST) & (2 * ordered[start:end] <= ordered[end - 1]))
        cut = start + worth[-1] + 1 if len(worth) else start
        groups.append(order[cut:end])
        end = cut
    return groups
