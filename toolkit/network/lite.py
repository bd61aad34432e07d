"""Runs a compiled tower on LiteRT, which needs no TensorFlow and starts a call ten times faster than a graph."""

from importlib.util import find_spec
from typing import ClassVar

import numpy as np

from recokit.support.arrays import Floats, Ints
from recokit.support.silence import silenced_at_start


class Lite:
    """From (rows [sessions, clicks], their items) to [sessions, query and boosts], with the weights of one moment.

    TensorFlow 2.20's own interpreter must not run these programs. Its XNNPACK delegate carries state over a change
    of shape, and for some layers gives NaN once many short sessions have been followed by a longer one.
    """

    _announced: ClassVar[bool] = False

    def __init__(self, flatbuffer: bytes) -> None:
        self.flatbuffer = flatbuffer
        if not Lite._announced:  # a process's first interpreter prints a line, and has no setting against it
            with silenced_at_start():
                _Interpreter(flatbuffer)
            Lite._announced = True
        self._idle = [_Interpreter(flatbuffer)]  # each serves one thread at a time

    @staticmethod
    def installed() -> bool:
        return find_spec("ai_edge_litert") is not None

    def __call__(self, rows: Ints, items: Floats) -> Floats:
        try:
            interpreter = self._idle.pop()
        except IndexError:
            interpreter = _Interpreter(self.flatbuffer)
        found = interpreter(rows, items)
        self._idle.append(interpreter)
        return found


class _Interpreter:
    def __init__(self, flatbuffer: bytes) -> None:
        from ai_edge_litert.interpreter import Interpreter

        self._lite = Interpreter(model_content=flatbuffer, num_threads=1)
        self._lite.allocate_tensors()
        rows, items = sorted(self._lite.get_input_details(), key=lambda each: len(each["shape"]))
        self._inputs, self._output = (rows["index"], items["index"]), self._lite.get_output_details()[0]["index"]
        self._one_by_one, self._shape = rows["shape_signature"][0] == 1, (1, 1)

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
