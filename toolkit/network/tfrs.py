"""TensorFlow Recommenders, imported without changing what `tf.keras` means in the user's program.

It needs `tf.keras` to be Keras 2, and uses the name at call time too. So its modules are given a view of
TensorFlow in which that holds, and everyone else keeps the real one.
"""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any

import tf_keras

from recokit.network.head import HIDDEN
from recokit.support.backend import tf


class _WithKeras2(ModuleType):
    keras = tf_keras

    def __getattr__(self, name: str) -> Any:
        return getattr(tf, name)


def _import() -> Any:
    sys.modules["tensorflow"] = _WithKeras2("tensorflow")
    try:
        return import_module("tensorflow_recommenders")
    finally:
        sys.modules["tensorflow"] = tf


tfrs = _import()


def retrieval_task() -> Any:
    """In-batch softmax that returns each example's loss."""

    def task(queries: tf.Tensor, candidates: tf.Tensor, score_mask: tf.Tensor, **options: Any) -> tf.Tensor:
        # The mask is applied here because the release that installs on macOS takes none.
        def loss(y_true: tf.Tensor, y_pred: tf.Tensor, sample_weight: None) -> tf.Tensor:
            return tf.nn.softmax_cross_entropy_with_logits(y_true, tf.where(score_mask, y_pred, HIDDEN))

        return tfrs.tasks.Retrieval(loss=loss).call(queries, candidates, **options)

    return tf.function(task)  # it relies on AutoGraph, which the training step does without
