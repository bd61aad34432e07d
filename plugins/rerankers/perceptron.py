"""The layers of the listwise reranker. They read features by name."""

from itertools import product
from typing import NamedTuple

import numpy as np

from recokit.contracts import Shortlist
from recokit.support.arrays import Floats, Ints
from recokit.support.kernels import kernel

ZERO_COUNT = np.float32(0.1)  # added to every count, so that its logarithm is finite
CANDIDATES_AT_ONCE = 2048  # so that the layers stay in the processor's cache
LARGEST_PRODUCT = 2**18  # multiplications; a larger one wakes OpenBLAS's threads, which then spin and starve ours


class Perceptron(NamedTuple):
    counts: list[str]  # the inputs that it reads as logarithms
    others: list[str]
    weights: list[Floats]  # each layer's kernel, and then its bias
    # [2, inputs, 1]: the lowest and the highest that it was fitted on. Past them it would only guess, as for a brand
    # with no click yet, or for counts that have grown live for weeks. None for a model that did not record them.
    bounds: Floats | None = None

    def score(self, shortlist: Shortlist) -> Floats:
        scores, places = shortlist.network, np.array(shortlist.places([*self.counts, *self.others]), np.int64)
        lists = max(1, CANDIDATES_AT_ONCE // scores.shape[1])
        columns = max(1, LARGEST_PRODUCT // max(layer.size for layer in self.weights))
        for first, start in product(range(0, len(scores), lists), range(0, scores.shape[1], columns)):
            part = slice(first, first + lists), slice(start, start + columns)
            scores[part] += self._forward(self.inputs(shortlist.features[:, *part], places))
        return scores

    def inputs(self, features: Floats, places: Ints) -> Floats:
        """[inputs, lists, candidates]: the `features` at these places, with the counts as logarithms."""
        inputs = np.ascontiguousarray(features[places])
        counts = inputs[: len(self.counts)]
        counts += ZERO_COUNT
        np.log(counts, out=counts)
        if self.bounds is not None:
            _clip(inputs, self.bounds)
        return inputs

    def _forward(self, inputs: Floats) -> Floats:
        """[inputs, lists, candidates] -> [lists, candidates]"""
        *hidden, last, last_bias = self.weights
        x = inputs.swapaxes(0, 1)
        for layer, bias in zip(hidden[::2], hidden[1::2], strict=True):
            x = layer @ x
            _activate(x, bias)
        return (last @ x + last_bias)[:, 0]


@kernel
def _clip(inputs: Floats, bounds: Floats) -> None:
    for place in range(len(inputs)):
        values, lowest, highest = inputs[place].ravel(), bounds[0, place, 0], bounds[1, place, 0]
        for at in range(len(values)):
            values[at] = np.minimum(np.maximum(values[at], lowest), highest)


@kernel
def _activate(x: Floats, bias: Floats) -> None:
    """Add the bias to [lists, units, candidates] and rectify it, in one pass."""
    for each in range(len(x)):
        for unit in range(x.shape[1]):
            values, offset = x[each, unit], bias[unit, 0]
            for at in range(len(values)):
                values[at] = np.maximum(values[at] + offset, np.float32(0))
