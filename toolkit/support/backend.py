"""TensorFlow and Keras, imported without their start-up chatter."""

import os
import random
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from recokit.errors import RecokitError
from recokit.support.silence import silenced, silenced_at_start


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Keras seeds new layers from `random`. The caller's own random state is put back afterwards."""
    state = random.getstate()
    random.seed(seed)
    try:
        yield
    finally:
        random.setstate(state)


@cache
def start_xla() -> None:
    """XLA announces its first compilation, so spend that on nothing."""
    with silenced():
        tf.function(tf.square, jit_compile=True)(tf.constant(1.0))


os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
try:
    with silenced_at_start():
        import keras
        import tensorflow as tf
except ModuleNotFoundError as error:
    raise RecokitError(
        f"this needs TensorFlow ({error}), which an install for serving alone lacks: install recokit in full"
    ) from error

__all__ = ["keras", "seeded", "start_xla", "tf"]
