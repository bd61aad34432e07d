"""Calls a tower with as little overhead as TensorFlow allows. Nothing is traced or compiled per request."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from recokit.arrays import Floats, Ints
from recokit.backend import silenced, tf
from recokit.network.tower import Tower

SHORT = 8  # clicks; most sessions have no more

Call = Callable[[Ints, Floats], Floats]  # (rows [sessions, clicks], their items) -> [sessions, query and boosts]


class Calls:
    def __init__(self, tower: Tower, max_clicks: int) -> None:
        self._tower, self._max_clicks = tower, max_clicks

    @cached_property
    def any_shape(self) -> Call:
        return self._graph(None, None)

    @cached_property
    def single(self) -> dict[int, Call]:
        """One session, padded to the number of clicks in the key. XLA is three times faster there."""
        try:
            return {
                clicks: self._compiled(clicks) for clicks in sorted({min(SHORT, self._max_clicks), self._max_clicks})
            }
        except tf.errors.OpError:  # the encoder has an operation that XLA lacks
            return {self._max_clicks: self.any_shape}

    def _compiled(self, clicks: int) -> Call:
        call = self._graph(1, clicks)
        with silenced():
            call(np.zeros((1, clicks), np.int32), np.ones((1, clicks, self._tower.width + 1), np.float32))
        return call

    def _graph(self, sessions: int | None, clicks: int | None) -> Call:
        def last(rows: tf.Tensor, items: tf.Tensor) -> tf.Tensor:
            return tf.concat(self._tower.last(rows, items), axis=1)

        graph = tf.function(last, autograph=False, jit_compile=sessions is not None).get_concrete_function(
            tf.TensorSpec([sessions, clicks], tf.int32), tf.TensorSpec([sessions, clicks, self._tower.width + 1])
        )
        # Calling `graph` itself would spend as long checking the arguments as running the network.
        run, weights = graph.inference_fn.call_flat, graph.captured_inputs
        return lambda rows, items: run(tf.constant(rows), tf.constant(items), *weights)[0].numpy()
