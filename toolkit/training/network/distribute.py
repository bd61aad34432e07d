"""Chooses where training runs."""

import os
from functools import cache

from recokit.support.backend import tf


def strategy() -> tf.distribute.Strategy:
    """The caller's strategy scope, else the workers in TF_CONFIG, else every GPU, else the default device."""
    return tf.distribute.get_strategy() if tf.distribute.has_strategy() else _from_environment()


@cache
def _from_environment() -> tf.distribute.Strategy:
    if os.environ.get("TF_CONFIG"):
        return tf.distribute.MultiWorkerMirroredStrategy()
    if len(tf.config.list_logical_devices("GPU")) > 1:
        return tf.distribute.MirroredStrategy()
    return tf.distribute.get_strategy()
