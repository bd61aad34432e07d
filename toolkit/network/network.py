"""The first stage: item vectors, an encoder and a head."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path

import numpy as np

from recokit.arrays import Floats, Ints, Mask, padded
from recokit.backend import keras, seeded, tf
from recokit.contracts import Encoder
from recokit.errors import RecokitError
from recokit.network.head import CosineHead, DotHead
from recokit.search import ExactSearch
from recokit.settings import NetworkConfig

CALL_COST = 200  # a call to TensorFlow costs about as much as this many padded clicks


def _repeated(rows: tf.Tensor) -> tf.Tensor:
    earlier = tf.range(tf.shape(rows)[1])[:, None] > tf.range(tf.shape(rows)[1])
    return tf.cast(tf.reduce_any((rows[:, :, None] == rows[:, None]) & earlier, axis=-1, keepdims=True), tf.float32)


# What an encoder can ask for in `Encoder.inputs`; each is [sessions, clicks, 1].
CLICK_INPUTS: dict[str, Callable[[tf.Tensor, tf.Tensor], tf.Tensor]] = {
    "repeated": lambda rows, items: _repeated(rows),  # 1 where the session has clicked the item before
    "bias": lambda rows, items: items[..., -1:],  # the item's learned bias, which grows with its popularity
}


class Tower(keras.layers.Layer):
    """From the clicked items to a query and the copy head's boosts, at every click."""

    def __init__(self, config: NetworkConfig, encoder: Encoder, seed: int) -> None:
        super().__init__()
        if unknown := set(encoder.inputs) - set(CLICK_INPUTS):
            raise RecokitError(f"the encoder asks for {sorted(unknown)}; the inputs are {', '.join(CLICK_INPUTS)}")
        self.width, self.wanted = config.width, encoder.inputs
        with seeded(seed):
            self.dropout = keras.layers.Dropout(config.dropout)
            self.encoder = encoder.build(config.width, config.max_clicks)
            cosine = config.head == "cosine"
            self.head = CosineHead(config.width, config.max_clicks, config.scale) if cosine else DotHead()
            self(tf.zeros([1, 1], tf.int32), tf.ones([1, 1, config.width + 1]))

    def build(self, *shapes: object) -> None:
        """The sublayers build themselves in the constructor's call."""

    def call(self, rows: tf.Tensor, items: tf.Tensor, training: bool = False) -> tuple[tf.Tensor, tf.Tensor]:
        vectors = self.dropout(items[..., :-1], training=training)  # [sessions, clicks, width]
        extras = {name: CLICK_INPUTS[name](rows, items) for name in self.wanted}
        states = self.encoder(vectors * self.width**0.5, training=training, **extras)
        if states.shape.rank != 3 or states.shape[-1] != self.width:
            raise RecokitError(f"the encoder must return [sessions, clicks, {self.width}], not {states.shape}")
        return self.head(states, vectors)  # type: ignore[no-any-return]

    def last(self, rows: tf.Tensor, items: tf.Tensor, lengths: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """(query, boosts) at each session's last click."""
        queries, boosts = self(rows, items)
        return tf.gather(queries, lengths - 1, batch_dims=1), tf.gather(boosts, lengths - 1, batch_dims=1)


class Network:
    def __init__(self, config: NetworkConfig, encoder: Encoder, vectors: Floats, seed: int) -> None:
        self.config, self.encoder = config, encoder
        self.tower = Tower(config, encoder, seed)
        self.vectors = self.tower.head.items(vectors).numpy()  # [items, width + 1]; the last column is the bias
        self.inertia = np.zeros((len(vectors), 1), np.float32)  # Adagrad's sums, for a later fit to go on from
        self._directions: ExactSearch | None = None

    def encode(self, clicks: Ints, offsets: Ints) -> tuple[Floats, Floats]:
        """(queries [sessions, width + 1], boosts [clicks]). An empty session's query is zero."""
        lengths = np.diff(offsets).astype(np.int32)
        queries = np.zeros((len(lengths), self.config.width + 1), np.float32)
        boosts = np.zeros(len(clicks) * self.tower.head.copies, np.float32)
        for group in _similar_lengths(lengths):
            size = lengths[group]
            rows = padded(clicks, offsets[group], size, size[-1])
            query, boost = self._last(rows, self.vectors[rows], size)
            queries[group] = query
            if len(boosts):
                real = rows >= 0
                boosts[(offsets[group, None] + np.arange(size[-1]))[real]] = boost[real]
        return queries, boosts

    @cached_property
    def _last(self) -> Callable[[Ints, Floats, Ints], list[Floats]]:
        """Traced once for every shape, so that no request waits for a trace."""
        graph = tf.function(self.tower.last, autograph=False).get_concrete_function(
            tf.TensorSpec([None, None], tf.int32),
            tf.TensorSpec([None, None, self.config.width + 1]),
            tf.TensorSpec([None], tf.int32),
        )
        return lambda *arrays: [result.numpy() for result in graph(*map(tf.constant, arrays))]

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
    groups, start, end = [], int(np.searchsorted(ordered, 1)), len(order)
    while end > start:
        saved = np.arange(1, end - start + 1) * (ordered[end - 1] - ordered[start:end])
        # Cutting off only the longest few each time keeps the bulk of short sessions unpadded.
        worth = np.flatnonzero((saved > CALL_COST) & (2 * ordered[start:end] <= ordered[end - 1]))
        cut = start + worth[-1] + 1 if len(worth) else start
        groups.append(order[cut:end])
        end = cut
    return groups
