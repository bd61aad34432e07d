"""A small network that corrects the first stage's scores, trained with a softmax over the shortlist."""

from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from recokit.contracts import Config, Reranker, Tune
from recokit.ranking.shortlist import COLUMN, Shortlist
from recokit.support.arrays import Floats, Ints

# Live votes are zero in training, and the last features would let it recognise single items and overfit.
READ = slice(COLUMN["follows"], COLUMN["voters"])
COUNTS = COLUMN["match"] - READ.start  # the inputs before this one are counts, which it reads as logarithms
# An item's counts are exact enough to recognise it by, so training blurs their logarithms.
BLURRED, BLUR = slice(COLUMN["popularity"] - READ.start, COLUMN["repeats"] - READ.start), 0.2
LISTS_A_STEP = 128
LISTS_AT_ONCE = 32  # in serving, so that the layers stay in the processor's cache


class ListwiseConfig(Config):
    width: Annotated[int, Tune(16, 96)] = Field(48, ge=2, le=1024)
    """Units in the first of two hidden layers; the second has half as many."""
    epochs: int = Field(8, ge=1)
    """Passes over the held-out shortlists."""
    learning_rate: Annotated[float, Tune(2e-3, 3e-2, log=True)] = Field(0.01, gt=0, le=1)
    """Adam's peak rate."""


class Listwise(Reranker):
    """Learns from held-out sessions how far to trust the network, the counts and the trends on this log."""

    config: ListwiseConfig
    learns = True

    def score(self, shortlist: Shortlist) -> Floats:
        scores = shortlist.network
        for first in range(0, len(scores), LISTS_AT_ONCE):
            inputs = _inputs(shortlist.features[first : first + LISTS_AT_ONCE])
            scores[first : first + LISTS_AT_ONCE] += _forward(self._weights, inputs, _relu_in_place)[:, 0]
        return scores

    def fit(self, shortlist: Shortlist, answers: Ints, seed: int) -> None:
        from recokit.support.backend import keras, start_xla, tf

        start_xla()
        rng, present, base = np.random.default_rng(seed), shortlist.rows >= 0, shortlist.network
        sample = _inputs(shortlist.features[:: max(1, len(answers) // 2000)])
        mean, spread = sample.mean(axis=(0, 2))[:, None], sample.std(axis=(0, 2))[:, None] + np.float32(0.05)
        spread[np.ptp(sample, axis=(0, 2)) == 0] = np.inf  # what never varied must count for nothing
        sizes = [len(mean), self.config.width, self.config.width // 2, 1]
        weights = []
        for fan_in, fan_out in pairwise(sizes):
            # The last layer starts at zero, so training starts from the network's own ranking.
            kernel = rng.standard_normal((fan_out, fan_in), np.float32) * np.float32((fan_out > 1) / fan_in**0.5)
            weights += [tf.Variable(kernel), tf.Variable(np.zeros((fan_out, 1), np.float32))]
        steps = max(1, len(answers) // LISTS_A_STEP)
        adam = keras.optimizers.Adam(
            keras.optimizers.schedules.CosineDecay(self.config.learning_rate, steps * self.config.epochs),
            weight_decay=0.05,
        )
        adam.build(weights)

        @tf.function(jit_compile=True, autograph=False)
        def step(inputs: Any, base: Any, answers: Any) -> None:
            with tf.GradientTape() as tape:
                flat = tf.reshape(tf.transpose((inputs - mean) / spread, [1, 0, 2]), [len(mean), -1])
                logits = base + tf.reshape(_forward(weights, flat, tf.nn.relu), base.shape)
                loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(answers, logits))
            adam.apply(tape.gradient(loss, weights), weights)

        base = np.where(present, base, np.float32(-1e4))
        for _ in range(self.config.epochs):
            for lists in np.split(rng.permutation(len(answers))[: steps * LISTS_A_STEP], steps):
                inputs = _inputs(shortlist.features[lists])
                inputs[:, BLURRED] += BLUR * rng.standard_normal(inputs[:, BLURRED].shape, np.float32)
                step(inputs, base[lists], answers[lists])
        kernel, bias, *rest = (weight.numpy() for weight in weights)
        self._weights = [kernel / spread.T, bias - kernel @ (mean / spread), *rest]  # with the scaling folded in

    def save(self, folder: Path) -> None:
        np.savez(folder / "weights.npz", *self._weights)

    def load(self, folder: Path) -> None:
        with np.load(folder / "weights.npz") as stored:
            self._weights = list(stored.values())


def _inputs(features: Floats) -> Floats:
    """[lists, features, candidates]"""
    inputs = features[:, READ].copy()
    inputs[:, :COUNTS] += 0.1
    np.log(inputs[:, :COUNTS], out=inputs[:, :COUNTS])
    return inputs


def _relu_in_place(x: Floats) -> Floats:
    return np.maximum(x, 0, out=x)


def _forward(weights: list[Any], x: Any, relu: Any) -> Any:
    """[..., features, candidates] -> [..., 1, candidates], on NumPy arrays or TensorFlow tensors."""
    for layer in range(0, len(weights), 2):
        x = weights[layer] @ (relu(x) if layer else x)
        x += weights[layer + 1]
    return x
