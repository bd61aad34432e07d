"""Fits the listwise reranker's layers. Importing it loads TensorFlow."""

from itertools import pairwise
from typing import Any

import numpy as np

from recokit.contracts import Shortlist
from recokit.plugins.rerankers.perceptron import ZERO_COUNT, Perceptron
from recokit.support.arrays import NO_ROW, Floats, Ints
from recokit.support.backend import keras, start_xla, tf
from recokit.support.parallel import one_ahead

LISTS_A_STEP = 128
FEWEST_STEPS = 600
WEIGHT_DECAY = 0.05
UNITS_AT_ONCE = 16  # that a processor multiplies; a width in between costs as much as the next
BLUR = 0.2  # of the logarithm of an item's own counts, so that no item can be recognised by them
LEAST_SPREAD = 0.05  # keeps an input that is nearly always the same from being magnified
SAMPLED_LISTS = 4000  # for the inputs' means, spreads and bounds
MARGIN = 0.5  # standard deviations that an input may go past those lists' values
ABSENT = -1e4  # the logit of a place that has no candidate


def trained(
    shortlist: Shortlist, answers: Ints, seed: int, width: int, epochs: int, learning_rate: float
) -> Perceptron:
    start_xla()
    rng = np.random.default_rng(seed)
    reader, mean, spread = _inputs(shortlist.take(rng.permutation(len(answers))[:SAMPLED_LISTS]))
    places = shortlist.places(reader.counts + reader.others)
    blur = np.array([[BLUR if shortlist.columns[place].blurred else 0] for place in places], np.float32)
    width = max(width, UNITS_AT_ONCE * -(-len(places) // UNITS_AT_ONCE))
    weights = _first_weights([len(places), width, width // 2, 1], rng)
    steps = max(FEWEST_STEPS, epochs * len(answers) // LISTS_A_STEP)
    adam = keras.optimizers.Adam(
        keras.optimizers.schedules.CosineDecay(learning_rate, steps), weight_decay=WEIGHT_DECAY
    )
    adam.build(weights)

    @tf.function(jit_compile=True, autograph=False)
    def step(features: Any, base: Any, answers: Any, noise: Any) -> None:
        flat = tf.reshape(tf.transpose(tf.gather(features, places, axis=1), [1, 0, 2]), [len(places), -1])
        counts, others = tf.split(flat, [len(reader.counts), len(reader.others)])
        inputs = (tf.concat([tf.math.log(counts + ZERO_COUNT), others], axis=0) + blur * noise - mean) / spread
        with tf.GradientTape() as tape:
            logits = base + tf.reshape(_forward(weights, inputs), base.shape)
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(answers, logits))
        adam.apply(tape.gradient(loss, weights), weights)

    base = shortlist.network - np.log(shortlist.inclusion, dtype=np.float32)
    base, features = np.where(shortlist.rows == NO_ROW, np.float32(ABSENT), base), shortlist.features.swapaxes(0, 1)
    order = np.concatenate([rng.permutation(len(answers)) for _ in range(-(-steps * LISTS_A_STEP // len(answers)))])
    # One draw of noise for all of a candidate's counts, so that their ratios stay exact.
    for arguments in one_ahead(
        (features[lists], base[lists], answers[lists], rng.standard_normal((1, base[lists].size), np.float32))
        for lists in order[: steps * LISTS_A_STEP].reshape(steps, -1)
    ):
        step(*arguments)
    kernel, bias, *rest = (weight.numpy() for weight in weights)
    return reader._replace(weights=[kernel / spread.T, bias - kernel @ (mean / spread), *rest])  # scaling folded in


def _forward(weights: list[Any], x: Any) -> Any:
    """[inputs, candidates] -> [1, candidates]"""
    for layer in range(0, len(weights), 2):
        x = weights[layer] @ (tf.nn.relu(x) if layer else x) + weights[layer + 1]
    return x


def _inputs(sample: Shortlist) -> tuple[Perceptron, Floats, Floats]:
    """(layers without weights, which read every column that varies; each input's mean and spread, [inputs, 1])"""
    values = sample.features[:, sample.rows != NO_ROW]
    read = [column for column, each in zip(sample.columns, values, strict=True) if column.learnable and np.ptp(each)]
    reader = Perceptron(
        [each.name for each in read if each.is_count], [each.name for each in read if not each.is_count], []
    )
    inputs = reader.inputs(values, np.array(sample.places(reader.counts + reader.others), np.int64)).astype(np.float64)
    mean, spread = inputs.mean(axis=1, keepdims=True), inputs.std(axis=1, keepdims=True) + LEAST_SPREAD
    margin = MARGIN * inputs.std(axis=1)
    bounds = np.array([inputs.min(axis=1) - margin, inputs.max(axis=1) + margin], np.float32)[:, :, None]
    return reader._replace(bounds=bounds), mean.astype(np.float32), spread.astype(np.float32)


def _first_weights(sizes: list[int], rng: np.random.Generator) -> list[Any]:
    weights = []
    for fan_in, fan_out in pairwise(sizes):
        kernel = rng.standard_normal((fan_out, fan_in), np.float32) / np.float32(max(fan_in, 1) ** 0.5)
        weights += [kernel, np.zeros((fan_out, 1), np.float32)]
    weights[-2][:] = 0  # so that training starts from the first stage's own ranking
    return [tf.Variable(each) for each in weights]
