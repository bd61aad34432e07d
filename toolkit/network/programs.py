"""Two ways to run a tower, from (rows [sessions, clicks], their items) to [sessions, query and boosts]."""

import warnings
from contextlib import suppress
from typing import Any

import numpy as np

from recokit.network.tower import Tower
from recokit.support.arrays import Floats, Ints
from recokit.support.backend import keras, silenced, tf

# It stays in the TensorFlow release that ScaNN pins us to.
warnings.filterwarnings("ignore", r"\s*Warning: tf\.lite\.Interpreter is deprecated")


class Graph:
    """Runs any tower, and follows its weights as they change."""

    def __init__(self, tower: Tower) -> None:
        self._function = tf.function(lambda *inputs: _joined(tower, *inputs), _inputs(tower, None), autograph=False)

    def __call__(self, rows: Ints, items: Floats) -> Floats:
        return np.asarray(self._function(tf.constant(rows), tf.constant(items)))


class Lite:
    """TensorFlow Lite starts a call ten times faster than a graph does, but keeps the weights of one moment."""

    def __init__(self, flatbuffer: bytes) -> None:
        self.flatbuffer = flatbuffer
        with silenced():  # a process's first interpreter announces itself
            self._idle = [_Interpreter(flatbuffer)]  # each serves one thread at a time

    @classmethod
    def compile(cls, tower: Tower, max_clicks: int) -> "Lite | None":
        """None for a tower that Lite cannot run."""
        # Lite runs a recurrent layer only if the number of sessions is fixed.
        for sessions in (None, 1):
            graph = _frozen(tower, sessions)
            with silenced(), suppress(Exception):  # the converter's errors have no public class
                lite = cls(tf.lite.TFLiteConverter.from_concrete_functions([graph], tf.Module()).convert())
                if all(lite._agrees(tower, clicks) for clicks in (1, max_clicks)):
                    return lite
        return None

    def __call__(self, rows: Ints, items: Floats) -> Floats:
        try:
            interpreter = self._idle.pop()
        except IndexError:
            interpreter = _Interpreter(self.flatbuffer)
        found = interpreter(rows, items)
        self._idle.append(interpreter)
        return found

    def _agrees(self, tower: Tower, clicks: int) -> bool:
        """The converter mistranslates a few operations without saying so."""
        rng = np.random.default_rng(0)
        rows = rng.integers(4, size=(2, clicks), dtype=np.int32)
        rows[1, clicks // 2 + 1 :] = -1
        items = rng.normal(0, tower.width**-0.5, (4, tower.width + 1)).astype(np.float32)[rows]
        return np.allclose(self(rows, items), _joined(tower, tf.constant(rows), tf.constant(items)), 1e-3, 1e-3)


class _Interpreter:
    def __init__(self, flatbuffer: bytes) -> None:
        self._lite = tf.lite.Interpreter(model_content=flatbuffer, num_threads=1)
        self._lite.allocate_tensors()
        inputs = sorted(self._lite.get_input_details(), key=lambda each: len(each["shape"]))  # rows, then items
        self._inputs, self._output = [each["index"] for each in inputs], self._lite.get_output_details()[0]["index"]
        self._one_by_one, self._shape = inputs[0]["shape_signature"][0] == 1, (1, 1)

    def __call__(self, rows: Ints, items: Floats) -> Floats:
        if self._one_by_one and len(rows) > 1:
            return np.concatenate(list(map(self, rows[:, None], items[:, None])))
        if rows.shape != self._shape:
            for index, values in zip(self._inputs, (rows, items), strict=True):
                self._lite.resize_tensor_input(index, values.shape)
            self._lite.allocate_tensors()
            self._shape = rows.shape
        for index, values in zip(self._inputs, (rows, items), strict=True):
            self._lite.set_tensor(index, values)
        self._lite.invoke()
        return self._lite.get_tensor(self._output)  # type: ignore[no-any-return]


def _joined(tower: Tower, rows: tf.Tensor, items: tf.Tensor) -> tf.Tensor:
    query, boosts = tower.last(rows, items)
    return tf.concat([query, boosts], axis=1) if tower.head.copies else query


def _inputs(tower: Tower, sessions: int | None) -> list[tf.TensorSpec]:
    return [tf.TensorSpec([sessions, None], tf.int32), tf.TensorSpec([sessions, None, tower.width + 1])]


def _frozen(tower: Tower, sessions: int | None) -> Any:
    values = [(variable, variable.numpy()) for variable in tower.variables]

    def frozen(rows: tf.Tensor, items: tf.Tensor) -> tf.Tensor:
        with keras.StatelessScope([(variable, tf.constant(value)) for variable, value in values]):
            return _joined(tower, rows, items)

    return tf.function(frozen, autograph=False).get_concrete_function(*_inputs(tower, sessions))
