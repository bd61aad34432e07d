"""The first stage: item vectors, an encoder and a head."""

from pathlib import Path

import numpy as np

from recokit.contracts import Encoder
from recokit.errors import RecokitError
from recokit.network.groups import gather, groups, scatter
from recokit.network.programs import Graph, Lite
from recokit.network.search import highest
from recokit.network.tower import Tower
from recokit.settings.layers import NetworkConfig
from recokit.support.arrays import Floats, Ints, Mask, norms


class Network:
    def __init__(self, config: NetworkConfig, encoder: Encoder, vectors: Floats, seed: int) -> None:
        self.config, self.encoder = config, encoder
        self.tower = Tower(config, encoder, seed)
        self.vectors = self.tower.head.items(vectors).numpy()  # [items, width + 1]; the last column is the bias
        self.inertia = np.zeros((len(vectors), 1), np.float32)  # Adagrad's sums, for a later fit to go on from
        self._norms: Floats | None = None
        self.lite: Lite | None = None
        self._graph = Graph(self.tower)

    def compile(self) -> None:
        """Speed `encode` up until the tower's weights change. It takes a second, so training does without."""
        self.lite = self.lite or Lite.compile(self.tower, self.config.max_clicks)

    def encode(self, clicks: Ints, offsets: Ints) -> tuple[Floats, Floats]:
        """(queries [sessions, width + 1], boosts [clicks]). An empty session's query is zero."""
        program = self.lite or self._graph
        queries = np.zeros((len(offsets) - 1, self.config.width + 1), np.float32)
        boosts = np.zeros(len(clicks) * self.tower.head.copies, np.float32)
        for group in groups(offsets):
            scatter(program(*gather(self.vectors, clicks, offsets, group)), offsets, group, queries, boosts)
        return queries, boosts

    def neighbours(self, row: int, count: int, allowed: Mask | None) -> tuple[Ints, Floats]:
        """(rows, cosines), each [1, at most count]."""
        vectors, allowed = self.vectors[:, :-1], None if allowed is None else allowed[: len(self.vectors)]
        if self._norms is None:
            self._norms = norms(vectors)
        cosines = vectors @ (vectors[row] / self._norms[row]) / self._norms
        count = min(count, len(vectors) if allowed is None else int(np.count_nonzero(allowed)))
        rows = highest(cosines[None], count, allowed)
        return rows, cosines[rows]

    def weights(self) -> list[Floats]:
        return [self.vectors, self.inertia, *self.tower.get_weights()]

    def assign(self, weights: list[Floats]) -> None:
        if not all(map(np.array_equal, weights[2:], self.tower.get_weights())):
            self.lite = None
        self.tower.set_weights(weights[2:])
        self.vectors, self.inertia, self._norms = weights[0], weights[1], None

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
        # Compiling holds the interpreter's lock, which would stall a server that is swapping this model in.
        path.with_suffix(".tflite").write_bytes(self.lite.flatbuffer if self.lite else b"")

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
        if flatbuffer := path.with_suffix(".tflite").read_bytes():
            network.lite = Lite(flatbuffer)
        return network
