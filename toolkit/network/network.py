"""The first stage: item vectors, an encoder and a head. A loaded network answers without importing TensorFlow."""

import logging
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from recokit.contracts import Encoder
from recokit.errors import RecokitError
from recokit.network.groups import gather, groups, scatter
from recokit.network.lite import Lite
from recokit.settings.layers import NetworkConfig
from recokit.support.arrays import Floats, Ints

if TYPE_CHECKING:
    from recokit.network.programs import Graph
    from recokit.network.tower import Tower

PROGRAM = "program.tflite"  # agreed with its layers at every length when it was compiled
FORMAT_1_PROGRAM = "network.tflite"  # was tried at two lengths only


class Weights(NamedTuple):
    vectors: Floats  # [items, width + 1]; the last column is the bias
    inertia: Floats  # [items, 1]: Adagrad's sums, for a later fit to go on from
    layers: list[Floats]  # the tower's

    @classmethod
    def of(cls, arrays: Sequence[Floats]) -> Self:
        vectors, inertia, *layers = arrays
        return cls(vectors, inertia, layers)

    def arrays(self) -> list[Floats]:
        return [self.vectors, self.inertia, *self.layers]


class Encoded(NamedTuple):
    queries: Floats  # [sessions, width + 1]; an empty session's is zero
    boosts: Floats  # [clicks], or none where the head does not copy


class Network:
    """`context` is how many columns of `click_context` it reads."""

    def __init__(
        self, config: NetworkConfig, encoder: Encoder, context: int, weights: Weights, lite: Lite | None = None
    ) -> None:
        self.config, self.encoder, self.context, self.lite = config, encoder, context, lite
        self.vectors, self.inertia, self._layers = weights

    @classmethod
    def untrained(cls, config: NetworkConfig, encoder: Encoder, context: int, vectors: Floats, seed: int) -> Self:
        from recokit.network.tower import Tower

        tower, inertia = Tower(config, encoder, context, seed), np.zeros((len(vectors), 1), np.float32)
        network = cls(
            config, encoder, context, Weights(tower.head.items(vectors).numpy(), inertia, tower.get_weights())
        )
        network.tower = tower
        return network

    @cached_property
    def tower(self) -> "Tower":
        """The Keras layers. Building them imports TensorFlow."""
        from recokit.network.tower import Tower

        tower = Tower(self.config, self.encoder, self.context, seed=0)
        try:
            tower.set_weights(self._layers)
        except ValueError as error:
            raise RecokitError(
                f"the saved weights do not fit {self.encoder!r}: install the version that trained them, or retrain"
            ) from error
        return tower

    def compile(self) -> None:
        """Speed `encode` up until the tower's weights change. It takes a second, so training does without."""
        from recokit.network.programs import compiled

        if self.lite is None and Lite.installed():
            self.lite = compiled(self.tower, self._graph, self.config.max_clicks)
        if self.lite is None:
            self._fall_back()

    def encode(self, vectors: Floats, clicks: Ints, context: Floats, offsets: Ints) -> Encoded:
        """`vectors` are the network's own, and may go on with borrowed ones."""
        program = self.lite or self._graph
        queries = np.zeros((len(offsets) - 1, self.config.width + 1), np.float32)
        boosts = np.zeros(len(clicks) if self.config.head == "cosine" else 0, np.float32)
        for group in groups(offsets):
            scatter(program(*gather(vectors, clicks, context, offsets, group)), offsets, group, queries, boosts)
        if not (np.isfinite(queries).all() and np.isfinite(boosts).all()):
            raise RecokitError(f"{self.encoder!r} gave a number that is not finite: check its layers, and retrain")
        return Encoded(queries, boosts)

    def weights(self) -> Weights:
        return Weights(self.vectors, self.inertia, self._layers)

    def assign(self, weights: Weights) -> None:
        if not all(map(np.array_equal, weights.layers, self._layers)):
            self.tower.set_weights(weights.layers)
            self.lite = None
        self.vectors, self.inertia, self._layers = weights

    def of_rows(self, rows: Ints, added: Floats) -> "Network":
        """A network that trains apart from this one, with these of its items and then the `added` ones."""
        vectors = np.vstack([self.vectors[rows], self.tower.head.items(added).numpy() if len(added) else added])
        weights = Weights(vectors, np.pad(self.inertia[rows], [(0, len(added)), (0, 0)]), self._layers)
        return Network(self.config, self.encoder, self.context, weights, self.lite)

    def save(self, path: Path) -> None:
        np.savez(path, *self.weights().arrays())
        path.with_name(PROGRAM).write_bytes(self.lite.flatbuffer if self.lite else b"")

    @classmethod
    def load(cls, path: Path, config: NetworkConfig, encoder: Encoder, context: int) -> Self:
        with np.load(path) as stored:
            network = cls(config, encoder, context, Weights.of(list(stored.values())))
        checked = path.with_name(PROGRAM).exists()
        flatbuffer = path.with_name(PROGRAM if checked else FORMAT_1_PROGRAM).read_bytes()
        if flatbuffer and Lite.installed():
            lite = Lite(flatbuffer)
            # The tests try the built-in encoders' programs at every length.
            if checked or type(encoder).__module__.startswith("recokit.plugins.") or network._agrees_with(lite):
                network.lite = lite
        if network.lite is None:
            network._fall_back()
        return network

    @cached_property
    def _graph(self) -> "Graph":
        from recokit.network.programs import Graph

        return Graph(self.tower)

    def _agrees_with(self, lite: Lite) -> bool:
        from recokit.network.programs import agrees

        return agrees(lite, self.tower, self._graph, self.config.max_clicks)

    def _fall_back(self) -> None:
        """Say that TensorFlow will answer, and fail now if it cannot."""
        cause = "has no LiteRT program that agrees with its layers" if Lite.installed() else "finds no LiteRT to run on"
        logging.getLogger("recokit").warning("%r %s, so it answers more slowly, on TensorFlow", self.encoder, cause)
        self.encode(self.vectors, np.zeros(1, np.int32), np.zeros((1, self.context), np.float32), np.arange(2))
