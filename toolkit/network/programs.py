"""Turns a tower into a program, from (rows [sessions, clicks], their items) to [sessions, query and boosts]."""

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from recokit.errors import RecokitError
from recokit.network.groups import CLICKS_AT_ONCE
from recokit.network.lite import Lite
from recokit.network.tower import Tower
from recokit.support.arrays import Floats, Ints
from recokit.support.backend import keras, tf
from recokit.support.silence import silenced

TOLERANCE = 1e-3
TRIAL_ITEMS = 6  # so few that a trial's sessions repeat them
TRIAL_BATCHES = 16


class Graph:
    """Runs any tower through TensorFlow, and follows its weights as they change."""

    def __init__(self, tower: Tower) -> None:
        self._function = tf.function(lambda *inputs: _joined(tower, *inputs), _inputs(tower, None), autograph=False)
        self._process = os.getpid()

    def __call__(self, rows: Ints, items: Floats) -> Floats:
        if os.getpid() != self._process:  # the call would wait for ever for threads that the fork left behind
            raise RecokitError("this encoder runs on TensorFlow, which cannot be forked: load the model after the fork")
        return np.asarray(self._function(tf.constant(rows), tf.constant(items)))


def compiled(tower: Tower, graph: Graph, max_clicks: int) -> Lite | None:
    """None for a tower that LiteRT cannot run, or runs wrongly."""
    # LiteRT runs a recurrent layer only if the number of sessions is fixed.
    for sessions in (None, 1):
        frozen = _frozen(tower, sessions)
        with silenced(), suppress(Exception):  # the converter's errors have no public class
            lite = Lite(tf.lite.TFLiteConverter.from_concrete_functions([frozen], tf.Module()).convert())
            if agrees(lite, tower, graph, max_clicks):
                return lite
    return None


def agrees(lite: Lite, tower: Tower, graph: Graph, max_clicks: int) -> bool:
    """The converter mistranslates a few operations without saying so, and a delegate may mishandle a new shape."""
    rng = np.random.default_rng(0)
    table = rng.normal(0, tower.width**-0.5, (TRIAL_ITEMS, tower.columns)).astype(np.float32)
    for sessions, clicks in _trial_shapes(max_clicks, rng):
        rows = rng.integers(TRIAL_ITEMS, size=(sessions, clicks), dtype=np.int32)
        rows[1:][np.arange(clicks) > rng.integers(clicks, size=(sessions - 1, 1))] = -1
        items = table[rows] * (rows >= 0)[..., None]
        if not np.allclose(lite(rows, items), graph(rows, items), TOLERANCE, TOLERANCE):
            return False
    return True


def _trial_shapes(max_clicks: int, rng: np.random.Generator) -> Iterator[tuple[int, int]]:
    """(sessions, clicks): a full batch and then every length in turn, and after that batches in no order."""
    yield CLICKS_AT_ONCE, 1
    for clicks in range(1, max_clicks + 1):
        yield 1, clicks
    for clicks in rng.permutation(np.geomspace(1, max_clicks, TRIAL_BATCHES).round().astype(int)):
        yield int(rng.integers(2, 3 + CLICKS_AT_ONCE // clicks)), clicks
        yield 1, int(rng.integers(1, max_clicks + 1))


def _joined(tower: Tower, rows: tf.Tensor, items: tf.Tensor) -> tf.Tensor:
    query, boosts = tower.last(rows, items)
    return tf.concat([query, boosts], axis=1) if tower.head.copies else query


def _inputs(tower: Tower, sessions: int | None) -> list[tf.TensorSpec]:
    return [tf.TensorSpec([sessions, None], tf.int32), tf.TensorSpec([sessions, None, tower.columns])]


def _frozen(tower: Tower, sessions: int | None) -> Any:
    values = [(variable, variable.numpy()) for variable in tower.variables]

    def frozen(rows: tf.Tensor, items: tf.Tensor) -> tf.Tensor:
        with keras.StatelessScope([(variable, tf.constant(value)) for variable, value in values]):
            return _joined(tower, rows, items)

    return tf.function(frozen, autograph=False).get_concrete_function(*_inputs(tower, sessions))
