"""Fits the listwise reranker's layers. Importing it loads TensorFlow."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from recokit.contracts import Shortlist
from recokit.plugins.rerankers.perceptron import Perceptron, forward
from recokit.support.arrays import NO_ROW, Floats, Ints
from recokit.support.backend import keras, start_xla, tf
from recokit.support.parallel import side_by_side

LISTS_A_STEP = 128
FEWEST_STEPS = 600
WEIGHT_DECAY = 0.05
BLUR = 0.2  # of the logarithm of an item's own counts, so that no item can be recognised by them
LEAST_SPREAD = 0.05  # keeps an input that is nearly always the same from being magnified
SAMPLED_LISTS = 4000  # for the inputs' means and spreads
# Most candidates of a list are hopeless, so a step reads only a few, drawn by their chances. They are drawn anew, by
# the layers as they then are, when these shares of the steps are done.
DRAWN, REDRAWS = 32, (0.0, 0.25)
EVEN_SHARE = 0.1  # of the chance of being drawn is spread over all candidates
DRAWN_AT_ONCE = 512  # lists
ABSENT = -1e4  # the logit of a place that has no candidate


class Drawn(NamedTuple):
    """A few candidates of each list. The first is the one that was clicked."""

    inputs: Floats  # [lists, inputs, DRAWN]
    base: Floats  # [lists, DRAWN]: the first stage's scores, less the log of the chance of being drawn


def trained(
    shortlist: Shortlist, answers: Ints, seed: int, width: int, epochs: int, learning_rate: float
) -> Perceptron:
    start_xla()
    rng = np.random.default_rng(seed)
    reader, mean, spread = _inputs(shortlist.take(rng.permutation(len(answers))[:SAMPLED_LISTS]))
    blurred = {column.name for column in shortlist.columns if column.blurred}
    blur = np.array([BLUR if name in blurred else 0 for name in reader.counts + reader.others], np.float32)[:, None]
    weights, steps = (
        _first_weights([len(mean), width, width // 2, 1], rng),
        max(FEWEST_STEPS, epochs * len(answers) // LISTS_A_STEP),
    )
    adam = keras.optimizers.Adam(
        keras.optimizers.schedules.CosineDecay(learning_rate, steps), weight_decay=WEIGHT_DECAY
    )
    adam.build(weights)

    @tf.function(jit_compile=True, autograph=False)
    def step(inputs: Any, base: Any, noise: Any) -> None:
        flat = tf.reshape(tf.transpose(inputs, [1, 0, 2]), [len(mean), -1]) + blur * noise
        with tf.GradientTape() as tape:
            logits = base + tf.reshape(forward(weights, (flat - mean) / spread, tf.nn.relu), base.shape)
            loss = tf.reduce_mean(tf.reduce_logsumexp(logits, axis=1) - logits[:, 0])
        adam.apply(tape.gradient(loss, weights), weights)

    def layers() -> Perceptron:
        kernel, bias, *rest = (weight.numpy() for weight in weights)
        return reader._replace(weights=[kernel / spread.T, bias - kernel @ (mean / spread), *rest])  # scaling folded in

    order = np.concatenate([rng.permutation(len(answers)) for _ in range(-(-steps * LISTS_A_STEP // len(answers)))])
    for stage in np.split(
        order[: steps * LISTS_A_STEP].reshape(steps, -1), [int(steps * each) for each in REDRAWS[1:]]
    ):
        inputs, base = _drawn(layers(), shortlist, answers, int(rng.integers(2**32)))
        for lists in stage:
            # One draw for all of a candidate's counts, so that their ratios stay exact.
            step(inputs[lists], base[lists], rng.standard_normal((1, base[lists].size), np.float32))
        del inputs
    return layers()


def _inputs(sample: Shortlist) -> tuple[Perceptron, Floats, Floats]:
    """(layers without weights, which read every column that varies; each input's mean and spread, [inputs, 1])"""
    values = sample.features[:, sample.rows != NO_ROW]
    read = [column for column, each in zip(sample.columns, values, strict=True) if column.learnable and np.ptp(each)]
    reader = Perceptron([each.name for each in read if each.count], [each.name for each in read if not each.count], [])
    inputs = reader.with_logarithms(values[sample.places(reader.counts + reader.others)]).astype(np.float64)
    mean, spread = inputs.mean(axis=1, keepdims=True), inputs.std(axis=1, keepdims=True) + LEAST_SPREAD
    return reader, mean.astype(np.float32), spread.astype(np.float32)


def _first_weights(sizes: list[int], rng: np.random.Generator) -> list[Any]:
    weights = []
    for fan_in, fan_out in pairwise(sizes):
        kernel = rng.standard_normal((fan_out, fan_in), np.float32) / np.float32(max(fan_in, 1) ** 0.5)
        weights += [kernel, np.zeros((fan_out, 1), np.float32)]
    weights[-2][:] = 0  # so that training starts from the first stage's own ranking
    return [tf.Variable(each) for each in weights]


def _drawn(layers: Perceptron, shortlist: Shortlist, answers: Ints, seed: int) -> Drawn:
    places, count = shortlist.places(layers.counts + layers.others), min(DRAWN, shortlist.rows.shape[1])
    drawn = Drawn(np.empty((len(answers), len(places), count), np.float32), np.empty((len(answers), count), np.float32))

    def draw(first: int) -> None:
        part = slice(first, first + DRAWN_AT_ONCE)
        lists = shortlist.take(part)
        columns, inclusion = by_priority(
            _chances(layers, lists), answers[part], count, np.random.default_rng([seed, first])
        )
        inputs = np.take_along_axis(lists.features, columns[None], axis=2)[places]
        drawn.inputs[part] = layers.with_logarithms(inputs).swapaxes(0, 1)
        base = np.take_along_axis(np.where(lists.rows == NO_ROW, ABSENT, lists.network), columns, axis=1)
        drawn.base[part] = base - np.log(inclusion)

    list(side_by_side(draw, range(0, len(answers), DRAWN_AT_ONCE)))
    return drawn


def _chances(layers: Perceptron, shortlist: Shortlist) -> Floats:
    present = shortlist.rows != NO_ROW
    logits = np.where(present, layers.score(shortlist), -np.inf)
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    even = present / present.sum(axis=1, keepdims=True)
    return (1 - EVEN_SHARE) * odds / odds.sum(axis=1, keepdims=True) + EVEN_SHARE * even  # type: ignore[no-any-return]


def by_priority(chances: Floats, answers: Ints, count: int, rng: np.random.Generator) -> tuple[Ints, Floats]:
    """(`count` columns of each list, the answer first; the chance that each had of being among them)

    This is priority sampling (Duffield, Lund and Thorup, 2007): a sum over the drawn, each divided by that chance, is
    an unbiased estimate of the sum over all.
    """
    priorities = np.pad(chances / (1 - rng.random(chances.shape)), [(0, 0), (0, 1)])  # the spare column is never drawn
    priorities[np.arange(len(answers)), answers] = np.inf
    order = np.argsort(-priorities, axis=1, kind="stable")
    columns, threshold = order[:, :count], np.take_along_axis(priorities, order[:, count : count + 1], axis=1)
    own = np.take_along_axis(chances, columns, axis=1)
    inclusion = np.divide(own, threshold, out=np.ones_like(own), where=own < threshold)
    inclusion[:, 0] = 1
    return columns, inclusion
