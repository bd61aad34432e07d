"""Cross-entropy of the next click (equation 12).

The softmax runs over the session's own items, which are scored exactly, the target, and all other items. The
objectives differ only in how they measure that last part.
"""

from collections.abc import Callable
from typing import Any

from recokit.network.head import HIDDEN, parts
from recokit.network.tower import Tower
from recokit.support.backend import tf

FLOOR = -60.0  # its exponential is as good as zero, and still a normal float32


def next_click_loss(
    tower: Tower, task: Any, items: tf.Tensor, corrections: tf.Tensor, block: tf.Tensor, context: tf.Tensor
) -> tf.Tensor:
    """Summed over the block's targets. `items` is [gathered, width + 1]; `task` is set for in-batch only."""
    clicked = tf.gather(items, tf.maximum(block, 0))  # [sessions, clicks + 1, width + 1]
    inputs = tf.split(clicked, [-1, 1], axis=1)[0]
    queries, boosts = tower(block[:, :-1], tf.concat([inputs, context], -1) if tower.context else inputs, training=True)
    logits = tf.matmul(queries, clicked, transpose_b=True)  # [sessions, clicks, clicks + 1]
    ago = tf.range(1, tf.shape(block)[1])[:, None] - tf.range(tf.shape(block)[1])  # 0 at each click's target
    is_target = block[:, 1:, None] == block[:, None]
    # Every logit is taken relative to the target's, which keeps the exponentials in range with no pass for a maximum.
    shift = tf.stop_gradient(tf.linalg.diag_part(logits[:, :, 1:]))[..., None]
    if tower.head.copies:
        repeat = tf.reduce_any(is_target & (ago > 0), axis=-1, keepdims=True)
        boosts = tf.pad(boosts, [[0, 0], [0, 0], [0, 1]], constant_values=HIDDEN)
        logits += tf.where(ago == 0, HIDDEN * tf.cast(repeat, tf.float32), boosts)
        exact = ago >= 0
    else:
        exact = ago == 0
    odds = tf.exp(tf.clip_by_value(tf.where(exact, logits - shift, FLOOR), FLOOR, -FLOOR))

    real = tf.where(block[:, 1:] >= 0)  # [targets, 2]
    right, own, queries, shift, targets, scored = (
        tf.gather_nd(tensor, real)
        for tensor in (
            tf.reduce_sum(tf.where(is_target, odds, 0), axis=-1),
            tf.reduce_sum(odds, axis=-1),
            queries,
            shift,
            block[:, 1:],
            tf.where(exact, block[:, None], -1),
        )
    )
    if task is None:
        others = _sampled_odds(queries, shift, items, corrections, scored)
    else:
        others = _in_batch_odds(task, queries, targets, items, corrections, scored)
    return tf.reduce_sum(tf.math.log(own + others) - tf.math.log(right))


def _pairs(scored: tf.Tensor, columns: tf.Tensor) -> tf.Tensor:
    """[n, 2]: (target, column) for each item that is scored exactly, and so must not be counted again."""
    found = tf.where((scored >= 0) & (scored < columns))
    return tf.stack([tf.cast(found[:, 0], tf.int32), tf.gather_nd(scored, found)], axis=1)


def _sampled_odds(
    queries: tf.Tensor, shift: tf.Tensor, items: tf.Tensor, corrections: tf.Tensor, scored: tf.Tensor
) -> tf.Tensor:
    """With log-Q correction. The full softmax is the case where every item is drawn once."""
    count = tf.shape(corrections)[0]
    # The correction joins the bias and the shift takes a column of its own, so one product gives the final logits.
    vectors, biases = parts(tf.split(items, [count, -1])[0])
    negatives = tf.concat([vectors, biases + corrections[:, None], tf.ones([count, 1])], axis=1)
    return _sum_exp(tf.concat([queries, -shift], axis=1), negatives, _pairs(scored, count))


@tf.custom_gradient
def _sum_exp(queries: tf.Tensor, items: tf.Tensor, hidden: tf.Tensor) -> tuple[tf.Tensor, Callable[..., Any]]:
    """The gradient is written out because it reuses `odds`: autodiff would pass over that matrix three more times."""
    logits = tf.matmul(queries, items, transpose_b=True)  # [targets, negatives]
    odds = tf.exp(tf.tensor_scatter_nd_update(logits, hidden, tf.fill(tf.shape(hidden)[:1], FLOOR)))
    pulled = odds @ items  # the items' last column is ones, so its last column is the sum

    def gradient(upstream: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, None]:
        return upstream[:, None] * pulled, tf.matmul(odds, upstream[:, None] * queries, transpose_a=True), None

    return pulled[:, -1], gradient


def _in_batch_odds(
    task: Any, queries: tf.Tensor, targets: tf.Tensor, items: tf.Tensor, corrections: tf.Tensor, scored: tf.Tensor
) -> tf.Tensor:
    count, gathered = tf.shape(targets)[0], tf.shape(items)[0]
    pairs = _pairs(scored, gathered)
    taken = tf.gather(tf.scatter_nd(pairs, tf.ones_like(pairs[:, 0]), [count, gathered]), targets, axis=1)
    correction = tf.gather(corrections, targets)
    loss = task(
        queries,
        tf.gather(items, targets),
        candidate_sampling_probability=tf.exp(-correction) / tf.cast(count, tf.float32),
        score_mask=(taken == 0) | tf.eye(count, dtype=tf.bool),
        compute_metrics=False,
    )
    # The task's loss is log(1 + others / target), with the target corrected too; undo that and keep the gradient.
    target = tf.reduce_sum(queries * tf.gather(items, targets), axis=-1)
    return tf.math.expm1(loss) * tf.exp(correction + target - tf.stop_gradient(target))
