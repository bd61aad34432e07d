"""Runs a tower on ragged sessions, with as little padding and overhead as TensorFlow allows.

One graph takes any shape. XLA is up to three times faster but compiles for each shape, so it runs a few fixed tiles,
and no request ever waits for a new shape.
"""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

from recokit.arrays import Floats, Ints
from recokit.backend import start_xla, tf
from recokit.network.tower import Tower

# (sessions, clicks), where None is the most that the model reads
SINGLES = ((1, 8), (1, None))
TILES = (*SINGLES, (4, 8), (4, 16), (4, None), (16, 3), (16, 8), (32, 2), (32, 5))
TILE_COST, CALL_COST = 25, 100  # starting a tile or a call of the graph costs about as much as this many clicks

Call = Callable[[Ints, Floats], Floats]  # (rows [sessions, clicks], their items) -> [sessions, query and boosts]
Shape = tuple[int, int]


class Calls:
    def __init__(self, tower: Tower, max_clicks: int) -> None:
        self._tower, self._max_clicks = tower, max_clicks
        self._tiles: dict[Shape, Call] = {}
        self._warm = False

    def warm_up(self) -> None:
        self._compile(TILES)
        self._warm = True

    def plan(self, lengths: Ints) -> Iterator[tuple[Ints, Shape, Call]]:
        """Groups of the non-empty sessions, each with the shape to pad it to and the call that takes that."""
        if len(lengths) == 1 and not self._tiles:
            self._compile(SINGLES)
        order, tiled = np.argsort(-lengths, kind="stable"), self._warm or len(lengths) == 1
        ordered, start = lengths[order][: np.count_nonzero(lengths)].tolist(), 0
        while start < len(ordered):
            shape = self._best_tile(ordered, start) if tiled else _best_cut(ordered, start)
            yield (
                order[start : min(len(ordered), start + shape[0])],
                shape,
                self._tiles[shape] if tiled else self._graph,
            )
            start += shape[0]

    def _best_tile(self, lengths: list[int], start: int) -> Shape:
        def use(tile: Shape) -> float:
            return sum(lengths[start : start + tile[0]]) / (TILE_COST + tile[0] * tile[1])

        return max((tile for tile in self._tiles if tile[1] >= lengths[start]), key=use)

    def _compile(self, tiles: tuple[tuple[int, int | None], ...]) -> None:
        start_xla()
        compiled = dict(self._tiles)  # other threads see all of the new tiles or none
        for sessions, clicks in tiles:
            shape = (sessions, min(clicks or self._max_clicks, self._max_clicks))
            if shape not in compiled:
                compiled[shape] = self._trace(*shape)
                try:
                    compiled[shape](np.zeros(shape, np.int32), np.ones((*shape, self._tower.width + 1), np.float32))
                except tf.errors.OpError:  # the encoder has an operation that XLA lacks
                    compiled[shape] = self._graph
        self._tiles = compiled

    @cached_property
    def _graph(self) -> Call:
        return self._trace(None, None)

    def _trace(self, sessions: int | None, clicks: int | None) -> Call:
        def last(rows: tf.Tensor, items: tf.Tensor) -> tf.Tensor:
            return tf.concat(self._tower.last(rows, items), axis=1)

        graph = tf.function(last, autograph=False, jit_compile=sessions is not None).get_concrete_function(
            tf.TensorSpec([sessions, clicks], tf.int32), tf.TensorSpec([sessions, clicks, self._tower.width + 1])
        )
        # Calling `graph` itself would spend as long checking the arguments as running the network.
        return lambda rows, items: graph.inference_fn.call_flat(
            tf.constant(rows), tf.constant(items), *graph.captured_inputs
        )[0].numpy()


def _best_cut(lengths: list[int], start: int) -> Shape:
    """Up to the first session that is half as long, if padding the rest would cost more than another call."""
    longest = lengths[start]
    cut = next((i for i in range(start, len(lengths)) if 2 * lengths[i] <= longest), len(lengths))
    return (cut if (len(lengths) - cut) * longest > 2 * CALL_COST else len(lengths)) - start, longest
