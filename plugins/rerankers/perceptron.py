"""The layers of the listwise reranker. They read features by name."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from recokit.contracts import Shortlist
from recokit.support.arrays import Floats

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
        scores, places = shortlist.network, shortlist.places([*self.counts, *self.others])
        lists = max(1, CANDIDATES_AT_ONCE // scores.shape[1])
        columns = max(1, LARGEST_PRODUCT // max(kernel.size for kernel in self.weights))
        for first in range(0, len(scores), lists):
            inputs = self.with_logarithms(shortlist.features[places, first : first + lists])
            if self.bounds is not None:
                np.maximum(inputs, self.bounds[0, :, :, None], out=inputs)
                np.minimum(inputs, self.bounds[1, :, :, None], out=inputs)
            for start in range(0, scores.shape[1], columns):
                part = inputs[:, :, start : start + columns].swapaxes(0, 1)  # [lists, inputs, candidates]
                scores[first : first + lists, start : start + columns] += forward(self.weights, part, _relu_in_place)[
                    :, 0
                ]
        return scores

    def with_logarithms(self, inputs: Floats) -> Floats:
        """In place, on [inputs, ...]."""
        counts = inputs[: len(self.counts)]
        counts += ZERO_COUNT
        np.log(counts, out=counts)
        return inputs


def forward(weights: list[Any], x: Any, relu: Callable[[Any], Any]) -> Any:
    """[..., inputs, candidates] -> [..., 1, candidates], on NumPy arrays or TensorFlow tensors."""
    for layer in range(0, len(weights), 2):
        x = weights[layer] @ (relu(x) if layer else x)
        x += weights[layer + 1]
    return x


def _relu_in_place(x: Floats) -> Floats:
    return np.maximum(x, 0, out=x)
